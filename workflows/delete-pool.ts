import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import type { RequestOf } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import { reportFor } from '../model/failure.js';
import { membersLeaving } from '../model/removal.js';
import type { AcceptedRollout } from '../model/requests.js';
import { courseOfDelete, removeGuarded } from './cluster/guard.js';
import { withPoolLock } from './pool/lock.js';
import { drainMembers } from './pool/members.js';
import { acceptRequest, closePool, endPool, findMembers, removeMembers } from './support/activities.js';
import { throwIfCancelled } from './support/failures.js';
import { withRememberedHooks } from './support/hooks.js';
import { ProgressTracker } from './support/progress.js';
import { markRelease } from './support/release.js';

/** Returns once the pool's members are terminated and its stored data has been tried. An apply gives `pruning`. */
export function deletePool(
  input: RequestOf<'deletePool'>,
  pruning?: { rollout: AcceptedRollout },
): Promise<CleanupReport> {
  markRelease();
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const accepted = await acceptRequest('deletePool', input);
    progress.identify(accepted);
    const request = pruning ? { ...accepted, ...pruning } : await withRememberedHooks(accepted);
    const { name, removal } = request;
    const ref = { cluster: request.cluster, name };
    const requestedAt = workflowInfo().startTime.getTime();
    const report = await withPoolLock(ref, { requestedAt, abort: { cleanupMs: removal.cleanupMs } }, async (lease) => {
      const { ids, warnings } = await findMembers(ref, lease, removal.cleanupMs);
      progress.announce(`removing ${ids.length} members`);
      const leaving = { ...membersLeaving(name, ids, pruning ? 'pruned' : 'deleted'), force: removal.force };
      return removeGuarded(courseOfDelete(request, progress), leaving, async (drainMs) => {
        await drainMembers(ids, drainMs);
        // Half a delete helps nobody, so one that has begun goes to its end.
        return CancellationScope.nonCancellable(async () => {
          const cluster = await endPool(ref, lease, requestedAt);
          const members = await removeMembers(ref, lease, ids, removal);
          return reportFor(cluster, [...members, ...(await closePool(ref, lease, removal))], warnings);
        });
      });
    });
    throwIfCancelled();
    return report;
  });
}
