import { CancellationScope } from '@temporalio/workflow';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { ClusterMachine } from '../../model/inventory.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { entriesOf, removeMachines } from '../batch/delete.js';
import { GROUP_SIZE } from '../batch/groups.js';
import { beginTerminations, closeRecords, finishTerminations } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import type { ProgressTracker } from '../support/progress.js';
import { startTime } from '../support/request.js';

/** Deletes a cluster's machines side by side: in bulk where they have only an instance and stored data, and else singly. */
export async function removeClusterMachines(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: ClusterMachine[],
): Promise<CleanupEntry[]> {
  const plain = machines.filter(({ terminable }) => terminable);
  const others = machines.filter(({ terminable }) => !terminable);
  throwIfCancelled();
  const entries = await Promise.all([
    // A cancel must not leave a terminated instance with half a delete.
    CancellationScope.nonCancellable(() => removePlain(progress, request, plain)),
    removeSingly(progress, request, others),
  ]);
  return entries.flat();
}

export async function removeSingly(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: Pick<ClusterMachine, 'name'>[],
): Promise<CleanupEntry[]> {
  return (await removeMachines(progress, request, machines)).flatMap((result) => entriesOf(result));
}

async function removePlain(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: ClusterMachine[],
): Promise<CleanupEntry[]> {
  if (machines.length === 0) return [];
  const ids = machines.flatMap(({ terminable }) => terminable ?? []);
  const agreed = new Set(await beginTerminations({ cluster: request.cluster }, ids));
  const deadline = Date.now() + request.cleanupOptions.cleanupMs;
  const ending = machines.filter(({ terminable = '' }) => agreed.has(terminable));
  const refused = machines.filter(({ terminable = '' }) => !agreed.has(terminable));

  /** Machines that the bulk delete could not finish are deleted singly, in the time that is left. */
  async function finishEnding(): Promise<CleanupEntry[]> {
    const parts = await Promise.all(inGroupsOf(GROUP_SIZE, ending).map((some) => finish(progress, request, some)));
    const rest = parts.flatMap(({ unfinished }) => unfinished);
    const cleanupOptions = { ...request.cleanupOptions, cleanupMs: Math.max(0, deadline - Date.now()) };
    const ofRest = await removeSingly(progress, { ...request, cleanupOptions }, rest);
    return [...parts.flatMap(({ entries }) => entries), ...ofRest];
  }

  const entries = await Promise.all([finishEnding(), removeSingly(progress, request, refused)]);
  // An instance that a machine's own delete found terminated was terminated by this workflow.
  const told = new Set(ids);
  return entries
    .flat()
    .map((entry) =>
      entry.outcome === 'already-gone' && told.has(entry.id) ? { ...entry, outcome: 'deleted' } : entry,
    );
}

/** Two activities for up to a hundred machines, where a workflow for each would cost eight more billed actions a machine. */
async function finish(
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
