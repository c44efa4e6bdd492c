import type { RequestOf } from '../contract/schemas/requests.js';
import type { MachineList } from '../contract/schemas/results.js';
import { acceptRequest, waitForHealth } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Returns once the machines run, pass their status checks, and are healthy in their balancers. */
export function awaitHealthy(input: RequestOf<'awaitHealthy'>): Promise<MachineList> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('awaitHealthy', input);
    progress.identify(request);
    return waitForHealth({ cluster: request.cluster }, request.names, Date.now() + request.rollout.healthyMs);
  });
}
