import type { ListMachinesRequest } from '../contract/schemas/requests.js';
import type { MachineList } from '../contract/schemas/results.js';
import { ProgressBoard } from './cluster/board.js';
import { acceptRequest, describeMachines } from './support/activities.js';

/** The cluster's machines, by name, as EC2 has them now. */
export function listMachines(input: ListMachinesRequest): Promise<MachineList> {
  const board = new ProgressBoard();
  return board.track(async () => {
    const request = await acceptRequest('listMachines', input);
    board.identify(request);
    return { machines: await describeMachines({ cluster: request.cluster }, request.names) };
  });
}
