import { CancellationScope } from '@temporalio/workflow';
import type { ClusterMachine } from '../../activities/cluster/inventory.js';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { beginTerminations } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import type { ProgressTracker } from '../support/progress.js';
import { deleteMembers, entriesOf } from './removals.js';

/**
 * Deletes machines side by side. Instances that need nothing done first are told to terminate at once, so that they
 * shut down while their deletes take their locks. Each delete still does, and answers for, all of its own work.
 */
export async function deleteWithHeadStart(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: ClusterMachine[],
): Promise<CleanupEntry[]> {
  const ahead = machines.filter(({ terminable }) => terminable);
  const others = machines.filter(({ terminable }) => !terminable);
  const ids = ahead.flatMap(({ terminable }) => terminable ?? []);

  throwIfCancelled();
  const results = await Promise.all([
    // A cancel must not leave a terminated instance with half a delete.
    CancellationScope.nonCancellable(async () => {
      if (ids.length > 0) await beginTerminations({ cluster: request.cluster }, ids);
      return deleteMembers(progress, request, ahead);
    }),
    deleteMembers(progress, request, others),
  ]);
  return results
    .flat()
    .flatMap(entriesOf)
    .map((entry) =>
      entry.outcome === 'already-gone' && ids.includes(entry.id) ? { ...entry, outcome: 'deleted' } : entry,
    );
}
