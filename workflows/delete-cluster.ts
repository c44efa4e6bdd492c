import { workflowInfo } from '@temporalio/workflow';
import type { Comparison } from '../activities/cluster/audit.js';
import type { KnownUse } from '../activities/cluster/inventory.js';
import type { DeleteClusterRequest } from '../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport } from '../contract/schemas/results.js';
import type { AcceptedRequest } from '../model/requests.js';
import { deleteWithHeadStart } from './cluster/head-start.js';
import { ClusterCleanup, deleteMembers, entriesOf } from './cluster/removals.js';
import { acceptRequest, compareWithRecords, findClusterMachines, stopCreates } from './support/activities.js';
import { throwIfCancelled } from './support/failures.js';
import { ProgressTracker } from './support/progress.js';

/** Removes all that the engine made for a cluster: its machines, whatever has outlived one, and its buckets. */
export function deleteCluster(input: DeleteClusterRequest): Promise<CleanupReport> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('deleteCluster', input);
    const cleanup = new ClusterCleanup(request);
    progress.identify(request);

    const used = await deleteAllMachines(progress, request, cleanup);
    const { discrepancies, unsearched, warnings } = await searchForRemains(progress, request, cleanup, used);
    await cleanup.remove(
      discrepancies.flatMap(({ finding, removable }) =>
        removable ? [{ machine: finding.machine, resource: removable }] : [],
      ),
    );
    cleanup.entries.push(...straysIn(discrepancies), ...unsearched);
    cleanup.warnings.push(...warnings);

    await cleanup.removeBuckets(used.buckets);
    return cleanup.reportOrFail();
  });
}

/** Looks again after each round: a search can lag, and another create can begin. */
async function deleteAllMachines(
  progress: ProgressTracker,
  request: AcceptedRequest,
  cleanup: ClusterCleanup,
): Promise<KnownUse> {
  const { cluster, removal } = request;
  const tried = new Set<string>();
  let used: KnownUse = { kinds: [], buckets: [] };
  for (;;) {
    await stopCreates({ cluster }, { startedBefore: workflowInfo().startTime.getTime(), cleanupMs: removal.cleanupMs });
    const { machines, kinds, buckets } = await findClusterMachines({ cluster }, tried.size > 0);
    used = { kinds: [...new Set([...used.kinds, ...kinds])], buckets: [...new Set([...used.buckets, ...buckets])] };
    const members = machines.filter(({ name }) => !tried.has(name));
    if (members.length === 0) return used;
    for (const { name } of members) tried.add(name);
    cleanup.entries.push(...(await deleteWithHeadStart(progress, request, members)));
    throwIfCancelled();
  }
}

/** An instance that only this search shows is deleted too, and the search is then made again. */
async function searchForRemains(
  progress: ProgressTracker,
  request: AcceptedRequest,
  cleanup: ClusterCleanup,
  used: KnownUse,
): Promise<Comparison> {
  const search = (): Promise<Comparison> =>
    compareWithRecords({ cluster: request.cluster }, request.removal.cleanupMs, used);
  progress.announce('Searching for what has outlived its machine');
  const comparison = await search();
  const names = new Set(straysIn(comparison.discrepancies).flatMap(({ machine }) => machine ?? []));
  if (names.size === 0) return comparison;
  const members = [...names].map((name) => ({ name }));
  cleanup.entries.push(...(await deleteMembers(progress, request, members)).flatMap(entriesOf));
  return search();
}

function straysIn(discrepancies: Comparison['discrepancies']): CleanupEntry[] {
  const reason = 'EC2 showed it only after the last delete';
  return discrepancies.flatMap(({ finding: { kind, id, machine } }) =>
    kind === 'unrecorded-instance' ? [{ kind: 'instance', id, machine, outcome: 'left-behind', reason }] : [],
  );
}
