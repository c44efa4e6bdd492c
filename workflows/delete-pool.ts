import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import type { RequestOf } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import { reportFor } from '../model/failure.js';
import type { Lease } from '../model/record.js';
import { membersLeaving } from '../model/removal.js';
import { courseOfDelete, removeGuarded } from './cluster/guard.js';
import { withPoolLock } from './pool/lock.js';
import { drainMembers } from './pool/members.js';
import type { Pruning } from './pool/remove.js';
import { Abortable } from './support/abort.js';
import { acceptRequest, closePool, endPool, findMembers, removeMembers } from './support/activities.js';
import { throwIfCancelled } from './support/failures.js';
import { withRememberedHooks } from './support/hooks.js';
import { ProgressTracker } from './support/progress.js';
import { isMarked, markRelease } from './support/release.js';

/** Returns once the pool's members are terminated and its stored data has been tried. Only the engine gives `fromParent`. */
export function deletePool(input: RequestOf<'deletePool'>, fromParent?: Partial<Pruning>): Promise<CleanupReport> {
  markRelease();
  const { rollout: ofPrune, planned, newcomers } = fromParent ?? {};
  const progress = new ProgressTracker({ isChild: isMarked() && fromParent !== undefined });
  return progress.track(async () => {
    const accepted = await acceptRequest('deletePool', input);
    progress.identify(accepted);
    const request = ofPrune ? { ...accepted, rollout: ofPrune } : await withRememberedHooks(accepted);
    const { name, removal, rollout } = request;
    const ref = { cluster: request.cluster, name };
    const requestedAt = workflowInfo().startTime.getTime();

    async function removeAll(lease: Lease): Promise<CleanupReport> {
      const { ids, warnings, summary } = await findMembers(ref, lease, removal.cleanupMs);
      const detail = `removing ${ids.length} members`;
      if (summary) progress.setPool({ ...summary, detail });
      progress.announce(detail);
      const leaving = { ...membersLeaving(name, ids, ofPrune ? 'pruned' : 'deleted'), force: removal.force, newcomers };
      return removeGuarded(courseOfDelete(request, progress), leaving, async (drainMs) => {
        await drainMembers(ids, drainMs);
        // Half a delete helps nobody, so one that has begun goes to its end.
        return CancellationScope.nonCancellable(async () => {
          const cluster = await endPool(ref, lease, requestedAt);
          const members = await removeMembers(ref, lease, ids, removal);
          if (summary) progress.setPool({ ...summary, replicas: 0, running: 0, outdated: 0, makeup: [] });
          return reportFor(cluster, [...members, ...(await closePool(ref, lease, removal))], warnings);
        });
      });
    }

    const claim = {
      requestedAt,
      abort: { cleanupMs: removal.cleanupMs },
      planned,
      runsHooks: rollout.hooks !== undefined,
    };
    const report = await new Abortable(`an earlier delete of pool ${name}`).run(() =>
      withPoolLock(ref, claim, removeAll),
    );
    throwIfCancelled();
    return report;
  });
}
