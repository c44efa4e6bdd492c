import type { RequestOf } from '../contract/schemas/requests.js';
import type { ResultOf } from '../contract/schemas/results.js';
import { converge } from './pool/converge.js';
import { acceptRequest, describeMachines } from './support/activities.js';
import { withRememberedHooks } from './support/hooks.js';
import { ProgressTracker } from './support/progress.js';
import { markRelease } from './support/release.js';

/** Returns once the pool has that many members, and they run. */
export function scalePool(input: RequestOf<'scalePool'>): Promise<ResultOf<'scalePool'>> {
  markRelease();
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('scalePool', input);
    progress.identify(request);
    const { cluster, name, replicas } = request;
    const { summary, warnings } = await converge(progress, await withRememberedHooks(request), name, 'scale', {
      replicas,
    });
    const listed = await describeMachines({ cluster }, undefined, { pool: name });
    return { machines: listed.machines, warnings: [...warnings, ...(listed.warnings ?? [])], pools: [summary] };
  });
}
