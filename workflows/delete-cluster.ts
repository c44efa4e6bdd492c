import type { DeleteClusterRequest } from '../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport } from '../contract/schemas/results.js';
import type { Comparison, KnownUse } from '../model/inventory.js';
import type { AcceptedRequest } from '../model/requests.js';
import { ClusterCleanup, entriesOf, removeMachines } from './cluster/cleanup.js';
import { removeTerminatingEarly } from './cluster/terminate-early.js';
import { removePool } from './pool/remove.js';
import { acceptRequest, compareWithRecords, findClusterMachines, stopCreates } from './support/activities.js';
import { throwIfCancelled } from './support/failures.js';
import { ProgressTracker } from './support/progress.js';
import { isFirstRelease } from './support/release.js';

/** Removes all that the engine made for a cluster: its machines and pools, whatever has outlived one, and its buckets. */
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

/** Behind the fence, only searches that lag can show more. */
const MOST_ROUNDS = 10;

/** Raises the fence, and deletes every machine and pool. It looks again after each round, since a search can lag. */
async function deleteAllMachines(
  progress: ProgressTracker,
  request: AcceptedRequest,
  cleanup: ClusterCleanup,
): Promise<KnownUse> {
  const { cluster, removal } = request;
  const tried = { machines: new Set<string>(), pools: new Set<string>() };
  let used: KnownUse = { kinds: [], buckets: [] };
  for (let round = 0; round < MOST_ROUNDS; round++) {
    if (round === 0 || isFirstRelease()) await stopCreates({ cluster }, { cleanupMs: removal.cleanupMs });
    const found = await findClusterMachines({ cluster }, round > 0);
    cleanup.remembered ??= found.cluster;
    used = {
      kinds: [...new Set([...used.kinds, ...found.kinds])],
      buckets: [...new Set([...used.buckets, ...found.buckets])],
    };
    const machines = found.machines.filter(({ name }) => !tried.machines.has(name) && tried.machines.add(name));
    const pools = (found.pools ?? []).filter((name) => !tried.pools.has(name) && tried.pools.add(name));
    if (machines.length + pools.length === 0) break;
    const removed = await Promise.all([
      removeTerminatingEarly(progress, request, machines),
      ...pools.map((name) => removePool(request, name)),
    ]);
    cleanup.entries.push(...removed.flat());
    throwIfCancelled();
  }
  return used;
}

/** An instance that only this search shows is deleted too, and the search is then made again. */
async function searchForRemains(
  progress: ProgressTracker,
  request: AcceptedRequest,
  cleanup: ClusterCleanup,
  used: KnownUse,
): Promise<Comparison> {
  const search = (): Promise<Comparison> =>
    compareWithRecords({ cluster: cleanup.cluster }, request.removal.cleanupMs, used);
  progress.announce('Searching for what has outlived its machine');
  const comparison = await search();
  const names = new Set(straysIn(comparison.discrepancies).flatMap(({ machine }) => machine ?? []));
  if (names.size === 0) return comparison;
  const machines = [...names].map((name) => ({ name }));
  cleanup.entries.push(...(await removeMachines(progress, request, machines)).flatMap((result) => entriesOf(result)));
  return search();
}

function straysIn(discrepancies: Comparison['discrepancies']): CleanupEntry[] {
  const reason = 'EC2 showed it only after the last delete';
  return discrepancies.flatMap(({ finding: { kind, id, machine } }) =>
    kind === 'unrecorded-instance' ? [{ kind: 'instance', id, machine, outcome: 'left-behind', reason }] : [],
  );
}
