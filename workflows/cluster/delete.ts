import { CancellationScope } from '@temporalio/workflow';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { DeleteClusterRequest } from '../../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import type { ClusterMachine, Comparison, KnownUse } from '../../model/inventory.js';
import { leftBehindEntry } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { entriesOf, removeMachines } from '../batch/delete.js';
import { GROUP_SIZE } from '../batch/groups.js';
import { removePool } from '../pool/delete.js';
import {
  beginTerminations,
  closeRecords,
  compareWithRecords,
  fenceAndListMachines,
  finishTerminations,
  stopCreates,
} from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest, startTime } from '../support/request.js';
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
    return cleanup.reportOrFail();
  });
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
    used = {
      kinds: [...new Set([...used.kinds, ...found.kinds])],
      buckets: [...new Set([...used.buckets, ...found.buckets])],
    };
    const machines = found.machines.filter(({ name }) => !tried.machines.has(name) && tried.machines.add(name));
    const pools = found.pools.filter((name) => !tried.pools.has(name) && tried.pools.add(name));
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
  cleanup.entries.push(...(await removeMachines(progress, request, machines)).flatMap((result) => entriesOf(result)));
  return search();
}

function unrecordedInstancesIn(discrepancies: Comparison['discrepancies']): CleanupEntry[] {
  const reason = 'EC2 showed it only after the last delete';
  return discrepancies.flatMap(({ finding: { kind, id, machine } }) =>
    kind === 'unrecorded-instance' ? [leftBehindEntry('instance', id, reason, machine)] : [],
  );
}

/**
 * Deletes machines side by side. Instances that need nothing done first are told to terminate at once. The plain ones among
 * those machines are then finished in bulk, and every other machine gets a delete of its own.
 */
async function removeTerminatingEarly(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: ClusterMachine[],
): Promise<CleanupEntry[]> {
  const early = machines.filter(({ terminable }) => terminable);
  const others = machines.filter(({ terminable }) => !terminable);
  const ids = early.flatMap(({ terminable }) => terminable ?? []);
  let agreed = new Set<string>();

  async function removeEach(some: ClusterMachine[], cleanupOptions = request.cleanupOptions): Promise<CleanupEntry[]> {
    const toRemove = some.map(({ name, isOnRecord, terminable = '' }) => ({
      name,
      isOnRecord,
      terminating: agreed.has(terminable) ? [terminable] : [],
    }));
    return (await removeMachines(progress, { ...request, cleanupOptions }, toRemove)).flatMap((result) =>
      entriesOf(result),
    );
  }

  /** What the bulk leaves goes to one set of groups, which share their limits, and gets the time that is left. */
  async function removePlain(plain: ClusterMachine[]): Promise<CleanupEntry[]> {
    const deadline = Date.now() + request.cleanupOptions.cleanupMs;
    const parts = await Promise.all(
      inGroupsOf(GROUP_SIZE, plain).map((some) => removeInOneGo(progress, request, some)),
    );
    const rest = parts.flatMap(({ unfinished }) => unfinished);
    const cleanupOptions = { ...request.cleanupOptions, cleanupMs: Math.max(0, deadline - Date.now()) };
    return [...parts.flatMap(({ entries }) => entries), ...(await removeEach(rest, cleanupOptions))];
  }

  async function removeEarly(): Promise<CleanupEntry[]> {
    if (ids.length > 0) agreed = new Set(await beginTerminations({ cluster: request.cluster }, ids));
    const plain = new Set(early.filter(({ isPlain, terminable = '' }) => isPlain && agreed.has(terminable)));
    return (
      await Promise.all([removeEach(early.filter((machine) => !plain.has(machine))), removePlain([...plain])])
    ).flat();
  }

  throwIfCancelled();
  // A cancel must not leave a terminated instance with half a delete.
  const entries = await Promise.all([CancellationScope.nonCancellable(removeEarly), removeEach(others)]);
  // An instance that a machine's own delete found terminated was terminated by this workflow.
  const told = new Set(ids);
  return entries
    .flat()
    .map((entry) =>
      entry.outcome === 'already-gone' && told.has(entry.id) ? { ...entry, outcome: 'deleted' } : entry,
    );
}

/** Two activities for up to a hundred machines, where a workflow for each would cost eight more billed actions a machine. */
async function removeInOneGo(
  progress: ProgressTracker,
  { cluster, cleanupOptions }: AcceptedRequest,
  machines: ClusterMachine[],
): Promise<{ entries: CleanupEntry[]; unfinished: ClusterMachine[] }> {
  progress.set(machines.map(({ name }) => ({ name, phase: 'deleting' })));
  const finished = await finishTerminations({ cluster }, machines, cleanupOptions.cleanupMs);
  const gone = finished.flatMap(({ name, revision }) => (revision === undefined ? [] : [{ name, revision }]));
  const closed = await closeRecords({ cluster }, gone, startTime());
  progress.set(closed.map((name) => ({ name, phase: 'deleted' })));
  return {
    entries: finished.flatMap(({ entries }) => entries),
    unfinished: machines.filter(({ name }) => !closed.includes(name)),
  };
}
