import type { ListMachinesRequest } from '../contract/schemas/requests.js';
import type { Machine, MachineList, ResultOf } from '../contract/schemas/results.js';
import { acceptRequest, describeMachines } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** The cluster's machines, by name, as EC2 has them now. */
export function listMachines(input: ListMachinesRequest): Promise<ResultOf<'listMachines'>> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('listMachines', input);
    progress.identify(request);
    const listed: MachineList | Machine[] = await describeMachines({ cluster: request.cluster }, request.names);
    // 0.1.0 recorded the machines alone.
    return Array.isArray(listed) ? { machines: listed } : listed;
  });
}
