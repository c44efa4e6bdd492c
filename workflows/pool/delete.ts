import { CancellationScope } from '@temporalio/workflow';
import { formatDuration } from '../../contract/core/duration.js';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import type { Planned } from '../../model/compare-and-set.js';
import { reportFor } from '../../model/failure.js';
import type { Lease } from '../../model/record.js';
import { membersLeaving, type Removal } from '../../model/removal.js';
import type { AcceptedRequest, AcceptedRollout } from '../../model/requests.js';
import { entriesOf } from '../batch/delete.js';
import { failedResult } from '../batch/groups.js';
import { Abortable } from '../support/abort.js';
import { claimPool, closePool, endPool, removeMembers, syncMembers } from '../support/activities.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
import { failureIn, throwIfCancelled } from '../support/failures.js';
import { removeGuarded } from '../support/guard.js';
import { withPoolLock } from '../support/locks.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest, startTime, withRememberedHooks } from '../support/request.js';
import { drainMembers } from './steps.js';

/** Returns once the pool's members are terminated and its stored data has been tried. Only the engine gives `fromParent`. */
export function deletePool(input: RequestOf<'deletePool'>, fromParent?: Partial<Pruning>): Promise<CleanupReport> {
  const { rollout: ofPrune, planned, newcomers } = fromParent ?? {};
  const progress = new ProgressTracker({ isChild: fromParent !== undefined });

  async function removeUnderLock(request: AcceptedRequest, lease: Lease, abortable: Abortable): Promise<CleanupReport> {
    const { name, cleanupOptions, rollout } = request;
    const ref = { cluster: request.cluster, name };
    const { ids, warnings, summary } = await syncMembers(ref, lease, cleanupOptions.cleanupMs);
    const detail = `removing ${ids.length} members`;
    if (summary) progress.setPool({ ...summary, detail });
    progress.announce(detail);
    const removal = {
      ...membersLeaving(name, ids, ofPrune ? 'pruned' : 'deleted'),
      force: cleanupOptions.force,
      newcomers,
    };
    return removeGuarded({ cluster: request.cluster, rollout, progress, abortable }, removal, async (drainMs) => {
      await drainMembers(ids, drainMs);
      // Half a delete helps nobody, so a cancel no longer stops it from here on.
      return CancellationScope.nonCancellable(async () => {
        const cluster = await endPool(ref, lease, startTime());
        const members = await removeMembers(ref, lease, ids, cleanupOptions);
        if (summary) progress.setPool({ ...summary, replicas: 0, running: 0, outdated: 0, makeup: [] });
        return reportFor(cluster, [...members, ...(await closePool(ref, lease, cleanupOptions))], warnings);
      });
    });
  }

  async function remove(accepted: AcceptedRequest): Promise<CleanupReport> {
    const request = ofPrune ? { ...accepted, rollout: ofPrune } : await withRememberedHooks(accepted);
    const { cluster, name, cleanupOptions, rollout } = request;
    const abort = { cleanupMs: cleanupOptions.cleanupMs };
    const claim = { requestedAt: startTime(), abort, planned, runsHooks: rollout.hooks !== undefined };
    const abortable = new Abortable(`an earlier delete of pool ${name}`);
    const report = await abortable.run(async () => {
      const lease = await claimPool({ cluster, name }, claim);
      return withPoolLock({ cluster, name }, lease, () => removeUnderLock(request, lease, abortable));
    });
    throwIfCancelled();
    return report;
  }
  return runRequest('deletePool', input, remove, progress);
}

const FAILS_A_PRUNE = ['HookFailed', 'Conflict', 'Aborted', 'Timeout'];

/** What an apply tells the delete of a pool that it prunes. */
export interface Pruning extends Planned, Pick<Removal, 'newcomers'> {
  rollout: AcceptedRollout;
}

/** Deletes a pool for a prune or a cluster's delete. What stays is returned as entries, for the caller to judge. */
export async function removePool(request: AcceptedRequest, name: string, pruning?: Pruning): Promise<CleanupEntry[]> {
  const { force, cleanupMs } = request.cleanupOptions;
  const timeouts = { cleanup: formatDuration(cleanupMs), drain: formatDuration(pruning?.rollout.drainMs ?? 0) };
  const input = { cluster: request.cluster, name, force, timeouts, rollout: { hooks: false as const } };
  const about = {
    workflowId: childId(`delete-pool/${name.slice(0, 150)}`),
    words: `Delete pool ${name} from cluster ${request.cluster.name}`,
    attributes: attributesFor(request, name),
    secondArgument: pruning ?? {},
  };
  try {
    return (await (await startOwnChild<typeof deletePool>('deletePool', input, about)).result()).resources;
  } catch (error) {
    if (pruning && FAILS_A_PRUNE.includes(failureIn(error)?.type ?? '')) throw error;
    return entriesOf(failedResult(name, error, MAX_LIST_BYTES), 'pool');
  }
}
