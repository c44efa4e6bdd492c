import type { ListMachinesRequest } from '../contract/schemas/requests.js';
import type { MachineList } from '../contract/schemas/results.js';
import { ProgressBoard } from './cluster/board.js';
import { acceptRequest, describeMachines } from './support/activities.js';

/** The cluster's machines, by name, as EC2 has them now. */
export function listMachines(request: ListMachinesRequest): Promise<MachineList> {
  const board = new ProgressBoard();
  return board.track(async () => {
    const order = await acceptRequest('listMachines', request);
    board.identify(order);
    return { machines: await describeMachines({ cluster: order.cluster }, order.names) };
  });
}
