import type { DeleteClusterRequest } from '../../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import type { Comparison, KnownUse } from '../../model/inventory.js';
import { latestOutcomes, leftBehind, leftBehindEntry } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { removePool } from '../pool/delete.js';
import { compareWithRecords, fenceAndListMachines, removeKeys, stopCreates } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest } from '../support/request.js';
import { removeClusterMachines, removeSingly } from './bulk-delete.js';
import { ClusterCleanup } from './sweep.js';

/** Removes all that the engine made for a cluster: its machines and pools, whatever has outlived one, and its buckets. */
export function deleteCluster(input: DeleteClusterRequest): Promise<CleanupReport> {
  return runRequest('deleteCluster', input, async (request, progress) => {
    const cleanup = new ClusterCleanup(request);

    const used = await deleteAllMachines(progress, request, cleanup);
    const { discrepancies, unsearched, warnings } = await searchForRemains(progress, request, cleanup, used);
    await cleanup.remove(
      discrepancies.flatMap(({ finding, removable }) =>
        removable ? [{ machine: finding.machine, resource: removable }] : [],
      ),
    );
    cleanup.entries.push(...unrecordedInstancesIn(discrepancies), ...unsearched);
    cleanup.warnings.push(...warnings);

    await cleanup.removeBuckets(used.buckets);
    if (cleanup.holdsKeys || cleanup.cluster.kubernetes) await removeUnneededKeys(request, cleanup);
    const { snapshots, name } = cleanup.cluster;
    if (snapshots)
      cleanup.warnings.push(
        `the snapshots of ${name} stay in ${snapshots.s3Uri}. They hold its Secrets, so delete them once they are not needed`,
      );
    return cleanup.reportOrFail();
  });
}

/** An instance that has survived may still be a master, and nobody could reach its cluster without the keys. */
async function removeUnneededKeys({ cleanupOptions }: AcceptedRequest, cleanup: ClusterCleanup): Promise<void> {
  const left = leftBehind(latestOutcomes(cleanup.entries));
  if (left.some(({ kind }) => ['instance', 'launch', 'machine', 'pool'].includes(kind))) return;
  const { resources, warnings } = await removeKeys({ cluster: cleanup.cluster }, cleanupOptions.cleanupMs);
  cleanup.entries.push(...resources);
  cleanup.warnings.push(...warnings);
}

/** Once the fence is up, a later round can find only what a lagging search missed. */
const MOST_ROUNDS = 10;

/** Raises the fence, and deletes every machine and pool. It looks again after each round, since a search can lag. */
async function deleteAllMachines(
  progress: ProgressTracker,
  request: AcceptedRequest,
  cleanup: ClusterCleanup,
): Promise<KnownUse> {
  const { cluster, cleanupOptions } = request;
  const tried = { machines: new Set<string>(), pools: new Set<string>() };
  let used: KnownUse = { kinds: [], buckets: [] };
  await stopCreates({ cluster }, { cleanupMs: cleanupOptions.cleanupMs });
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const found = await fenceAndListMachines({ cluster }, round > 0);
    cleanup.remembered ??= found.cluster;
    cleanup.holdsKeys = found.holdsKeys;
    used = {
      kinds: [...new Set([...used.kinds, ...found.kinds])],
      buckets: [...new Set([...used.buckets, ...found.buckets])],
    };
    const machines = found.machines.filter(({ name }) => !tried.machines.has(name) && tried.machines.add(name));
    const pools = found.pools.filter((name) => !tried.pools.has(name) && tried.pools.add(name));
    if (machines.length + pools.length === 0) break;
    const removed = await Promise.all([
      removeClusterMachines(progress, request, machines),
      ...pools.map((name) => removePool(request, name)),
    ]);
    cleanup.entries.push(...removed.flat());
    throwIfCancelled();
  }
  return used;
}

/** Searches for resources that have outlived their machines. An instance that it finds is deleted, and it searches again. */
async function searchForRemains(
  progress: ProgressTracker,
  request: AcceptedRequest,
  cleanup: ClusterCleanup,
  used: KnownUse,
): Promise<Comparison> {
  const search = (): Promise<Comparison> =>
    compareWithRecords({ cluster: cleanup.cluster }, request.cleanupOptions.cleanupMs, used);
  progress.announce('Searching for what has outlived its machine');
  const comparison = await search();
  const names = new Set(unrecordedInstancesIn(comparison.discrepancies).flatMap(({ machine }) => machine ?? []));
  if (names.size === 0) return comparison;
  const machines = [...names].map((name) => ({ name }));
  cleanup.entries.push(...(await removeSingly(progress, request, machines)));
  return search();
}

function unrecordedInstancesIn(discrepancies: Comparison['discrepancies']): CleanupEntry[] {
  const reason = 'EC2 showed it only after the last delete';
  return discrepancies.flatMap(({ finding: { kind, id, machine } }) =>
    kind === 'unrecorded-instance' ? [leftBehindEntry('instance', id, reason, machine)] : [],
  );
}
