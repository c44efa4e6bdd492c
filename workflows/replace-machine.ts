import { workflowInfo } from '@temporalio/workflow';
import type { RequestOf } from '../contract/schemas/requests.js';
import type { Machine } from '../contract/schemas/results.js';
import { replace } from './machine/replace.js';
import { acceptReplacement } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Gives a machine a new instance, even if nothing in its request differs. */
export function replaceMachine(input: RequestOf<'replaceMachine'>): Promise<Machine> {
  const progress = new ProgressTracker({ of: input });
  return progress.track(async () => {
    const { rollout, ...request } = await acceptReplacement(input);
    progress.identify(request);
    return replace({ request, rollout, requestedAt: workflowInfo().startTime.getTime(), progress });
  });
}
