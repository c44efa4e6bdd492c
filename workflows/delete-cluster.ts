import { workflowInfo } from '@temporalio/workflow';
import type { KnownUse } from '../activities/cluster/inventory.js';
import type { Order } from '../activities/requests/accept.js';
import type { DeleteClusterRequest } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import { ProgressBoard } from './cluster/board.js';
import { ClusterCleanup, deleteMembers, entriesOf, removeFound } from './cluster/removals.js';
import { acceptRequest, compareWithRecords, findClusterMachines, stopCreates } from './support/activities.js';
import { throwIfCancelled } from './support/failures.js';

/** Removes all that the engine made for a cluster: its machines, whatever has outlived one, and its buckets. */
export function deleteCluster(request: DeleteClusterRequest): Promise<CleanupReport> {
  const board = new ProgressBoard();
  return board.track(async () => {
    const order = await acceptRequest('deleteCluster', request);
    const { cluster, removal } = order;
    const cleanup = new ClusterCleanup(order);
    board.identify(order);

    await stopCreates({ cluster }, { startedBefore: workflowInfo().startTime.getTime(), cleanupMs: removal.cleanupMs });
    const used = await deleteAllMachines(board, order, cleanup);

    board.announce('Searching for what has outlived its machine');
    const { discrepancies, unsearched, warnings } = await compareWithRecords({ cluster }, removal.cleanupMs, used);
    const found = discrepancies.flatMap(({ finding, removable }) =>
      removable ? [{ machine: finding.machine, resource: removable }] : [],
    );
    cleanup.entries.push(...(await removeFound(order, found)).flat(), ...unsearched);
    cleanup.warnings.push(...warnings);

    await cleanup.removeBuckets(used.buckets);
    return cleanup.reportOrFail();
  });
}

/** Looks again after each round: a search can lag, and another create can begin. */
async function deleteAllMachines(board: ProgressBoard, order: Order, cleanup: ClusterCleanup): Promise<KnownUse> {
  const tried = new Set<string>();
  let used: KnownUse = { kinds: [], buckets: [] };
  for (;;) {
    const { machines, kinds, buckets } = await findClusterMachines({ cluster: order.cluster }, tried.size > 0);
    used = { kinds: [...new Set([...used.kinds, ...kinds])], buckets: [...new Set([...used.buckets, ...buckets])] };
    const members = machines.filter(({ name }) => !tried.has(name));
    if (members.length === 0) return used;
    for (const { name } of members) tried.add(name);
    cleanup.entries.push(...(await deleteMembers(board, order, members)).flatMap(entriesOf));
    throwIfCancelled();
  }
}
