import { CancellationScope, isCancellation, TemporalFailure, workflowInfo } from '@temporalio/workflow';
import { toError } from '../../model/failure.js';
import { describeLeftBehind, leftBehind } from '../../model/reports.js';
import { takeOverRequest } from '../support/activities.js';
import { failureIn, throwIfCancelled, withNote } from '../support/failures.js';
import type { ProgressTracker } from '../support/progress.js';
import { undoEarlierWork } from './undo.js';

/**
 * Runs a moved request again. Its activities look up what the earlier run had decided and made, and go on from there.
 * Unless it succeeds, it then undoes what that run had left half made, which this one may never have reached.
 */
export async function carryOn(workflow: () => Promise<unknown>, newTracker: () => ProgressTracker): Promise<unknown> {
  const earlier = await CancellationScope.nonCancellable(() => takeOverRequest());
  const { ending } = earlier;
  try {
    throwIfCancelled();
    if (ending && 'failure' in ending) throw toError(ending.failure);
    // The check of an account makes a new trial machine, so the earlier one goes however this run ends.
    if (workflowInfo().workflowType === 'checkAccount') await undoEarlierWork(earlier, newTracker());
    return ending?.result ?? (await workflow());
  } catch (error) {
    if (!(error instanceof TemporalFailure)) throw error;
    const progress = newTracker();
    return progress.track(async () => {
      const resources = await undoEarlierWork(earlier, progress, error);
      const left = leftBehind(resources);
      const noted = withNote(error, left.length > 0 ? `The rollback left ${describeLeftBehind(left)}.` : '');
      const cause = isCancellation(noted) ? undefined : failureIn(noted);
      if (!cause || resources.length === 0) throw noted;
      const { cleanup = { resources: [], warnings: [] } } = cause.details;
      cleanup.resources.push(...resources);
      throw toError({ ...cause, details: { ...cause.details, cleanup } });
    });
  }
}
