import type { Desired } from '../contract/schemas/requests.js';
import type { Plan } from '../contract/schemas/results.js';
import { acceptRequest, planChanges } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Says what `applyCluster` would do with the same request. It writes nothing. */
export function planCluster(input: Desired): Promise<Plan> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('planCluster', input);
    progress.identify(request);
    const { steps, ...plan } = await planChanges({ cluster: request.cluster }, false);
    return plan;
  });
}
