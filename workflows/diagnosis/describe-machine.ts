import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { acceptRequest } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';
import { diagnoseMachine } from './activities.js';

/** One machine's health as AWS sees it, and what that suggests. */
export function describeMachine(input: RequestOf<'describeMachine'>): Promise<ResultOf<'describeMachine'>> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('describeMachine', input);
    progress.identify(request);
    return diagnoseMachine({ cluster: request.cluster, name: request.name }, input.console === true);
  });
}
