import { CancellationScope, isCancellation, TemporalFailure, workflowInfo } from '@temporalio/workflow';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import type { CleanupReport } from '../../contract/schemas/results.js';
import { toError } from '../../model/failure.js';
import type { EarlierWork } from '../../model/migration.js';
import { describeLeftBehind, fitReport, latestOutcomes, leftBehind } from '../../model/reports.js';
import { findLive, relayParentCancel, takeOverRequest } from '../support/activities.js';
import { failureIn, throwIfCancelled, withNote } from '../support/failures.js';
import { runAfterDelete } from '../support/guard.js';
import type { ProgressTracker } from '../support/progress.js';
import { withRememberedHooks } from '../support/request.js';
import { undoEarlierWork } from './undo.js';

/**
 * Runs a moved request again. Its activities look up what the earlier run had decided and made, and go on from there.
 * Unless it succeeds, it then undoes what that run had left half made, which this one may never have reached.
 */
export async function carryOn(
  workflow: () => Promise<unknown>,
  progress: ProgressTracker,
  newTracker: () => ProgressTracker,
): Promise<unknown> {
  const { parent } = workflowInfo();
  if (parent) relayParentCancel(parent).catch(() => undefined);
  const earlier = await CancellationScope.nonCancellable(() => takeOverRequest());
  const { ending } = earlier;
  try {
    throwIfCancelled();
    if (ending && 'failure' in ending) throw toError(ending.failure);
    // The check of an account makes a new trial machine, so the earlier one goes however this run ends.
    if (workflowInfo().workflowType === 'checkAccount') await undoEarlierWork(earlier, progress);
    const result = ending?.result ?? (await workflow());
    await reportEndings(earlier, progress);
    return withEarlierRemovals(result, earlier);
  } catch (error) {
    if (!(error instanceof TemporalFailure)) throw error;
    const rollback = newTracker();
    return rollback.track(async () => {
      const noted = await rollBack(earlier, rollback, error);
      await reportEndings(earlier, rollback);
      throw noted;
    });
  }
}

function withEarlierRemovals(result: unknown, { removed = [] }: EarlierWork): unknown {
  const { resources, warnings = [] } = result as Partial<CleanupReport>;
  if (!resources || removed.length === 0) return result;
  return fitReport({ resources: latestOutcomes([...removed, ...resources]), warnings }, MAX_LIST_BYTES);
}

/** Returns the error, with the outcome of the rollback added. */
async function rollBack(earlier: EarlierWork, progress: ProgressTracker, error: unknown): Promise<unknown> {
  const resources = await undoEarlierWork(earlier, progress, error);
  const left = leftBehind(resources);
  const noted = withNote(error, left.length > 0 ? `The rollback left ${describeLeftBehind(left)}.` : '');
  const cause = isCancellation(noted) ? undefined : failureIn(noted);
  if (!cause || resources.length === 0) return noted;
  const { cleanup = { resources: [], warnings: [] } } = cause.details;
  cleanup.resources.push(...resources);
  return toError({ ...cause, details: { ...cause.details, cleanup } });
}

/** Makes the calls of `afterDelete` that the earlier run still owed. As ever, a failure of theirs stops nothing. */
async function reportEndings({ request, unreported = [] }: EarlierWork, progress: ProgressTracker): Promise<void> {
  if (unreported.length === 0) return;
  await CancellationScope.nonCancellable(async () => {
    const { cluster, rollout } = await withRememberedHooks(request);
    const ids = unreported.map(({ instanceId }) => instanceId);
    const live = await findLive({ cluster }, ids).catch(() => ids);
    const ended = unreported.filter(({ instanceId }) => !live.includes(instanceId));
    await runAfterDelete({ cluster, rollout, progress }, ended);
  });
}
