import { CancellationScope } from '@temporalio/workflow';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { ClusterMachine } from '../../model/inventory.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { beginTerminations } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { entriesOf, removeMachines } from './cleanup.js';

/**
 * Deletes machines side by side. Instances that need nothing done first are told to terminate at once, so that they
 * shut down while their deletes take their locks. Each delete still does, and answers for, all the rest of its work.
 */
export async function removeTerminatingEarly(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: ClusterMachine[],
): Promise<CleanupEntry[]> {
  const early = machines.filter(({ terminable }) => terminable);
  const others = machines.filter(({ terminable }) => !terminable);
  const ids = early.flatMap(({ terminable }) => terminable ?? []);

  throwIfCancelled();
  const results = await Promise.all([
    // A cancel must not leave a terminated instance with half a delete.
    CancellationScope.nonCancellable(async () => {
      const agreed = new Set(ids.length > 0 ? await beginTerminations({ cluster: request.cluster }, ids) : []);
      return removeMachines(
        progress,
        request,
        early.map(({ terminable = '', ...machine }) => ({
          ...machine,
          terminating: agreed.has(terminable) ? [terminable] : [],
        })),
      );
    }),
    removeMachines(progress, request, others),
  ]);
  const told = new Set(ids);
  return results
    .flat()
    .flatMap((result) => entriesOf(result))
    .map((entry) =>
      entry.outcome === 'already-gone' && told.has(entry.id) ? { ...entry, outcome: 'deleted' } : entry,
    );
}
