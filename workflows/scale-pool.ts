import type { RequestOf } from '../contract/schemas/requests.js';
import type { ResultOf } from '../contract/schemas/results.js';
import { changePool } from './pool/converge.js';
import { acceptRequest } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';
import { markRelease } from './support/release.js';

/** Returns once the pool has that many members, and they run. */
export function scalePool(input: RequestOf<'scalePool'>): Promise<ResultOf<'scalePool'>> {
  markRelease();
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('scalePool', input);
    progress.identify(request);
    return changePool(progress, request, 'scale', { replicas: request.replicas });
  });
}
