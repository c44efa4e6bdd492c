import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { acceptRequest, activity, reads } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';

const diagnoseMachine = activity('diagnoseMachine', reads, ({ name }) => `Ask AWS how ${name} is`);

/** Reports one machine's health as AWS sees it, with hints at the cause of any trouble. */
export function describeMachine(input: RequestOf<'describeMachine'>): Promise<ResultOf<'describeMachine'>> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('describeMachine', input);
    progress.identify(request);
    return diagnoseMachine({ cluster: request.cluster, name: request.name }, input.console === true);
  });
}
