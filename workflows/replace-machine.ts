import { workflowInfo } from '@temporalio/workflow';
import type { RequestOf } from '../contract/schemas/requests.js';
import type { Machine } from '../contract/schemas/results.js';
import { provision } from './machine/create.js';
import { replace } from './machine/replace.js';
import { acceptReplacement, reviewReplacement } from './support/activities.js';
import { withRememberedHooks } from './support/hooks.js';
import { ProgressTracker } from './support/progress.js';
import { markRelease, predatesGuard } from './support/release.js';

/** Gives a machine a new instance, even if nothing in its request differs. */
export function replaceMachine(input: RequestOf<'replaceMachine'>): Promise<Machine> {
  markRelease();
  const progress = new ProgressTracker({ of: input });
  return progress.track(async () => {
    const accepted = await acceptReplacement(input);
    progress.identify(accepted);
    const { rollout, ...request } = await withRememberedHooks(accepted);
    const requestedAt = workflowInfo().startTime.getTime();
    const { remake } = predatesGuard() ? {} : await reviewReplacement(request, rollout);
    if (remake) return (await provision(request, { requestedAt, rollout, ...remake }, progress)).machine;
    return replace({ request, rollout, requestedAt, progress });
  });
}
