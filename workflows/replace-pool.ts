import { workflowInfo } from '@temporalio/workflow';
import type { RequestOf } from '../contract/schemas/requests.js';
import type { ResultOf } from '../contract/schemas/results.js';
import { acceptRequest } from './support/activities.js';
import { changePool } from './pool/converge.js';
import { ProgressTracker } from './support/progress.js';
import { markRelease } from './support/release.js';

/** Rolls a pool even if nothing differs: onto new bootstrap data, and the newest image of its lookup. */
export function replacePool(input: RequestOf<'replacePool'>): Promise<ResultOf<'replacePool'>> {
  markRelease();
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('replacePool', input);
    progress.identify(request);
    const { workflowId, runId } = workflowInfo();
    return changePool(progress, request, 'roll', { renewal: { workflowId, runId } });
  });
}
