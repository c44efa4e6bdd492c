import { workflowInfo } from '@temporalio/workflow';
import type { RequestOf } from '../contract/schemas/requests.js';
import type { ResultOf } from '../contract/schemas/results.js';
import { acceptRequest, rememberHooks } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Has the cluster remember its hooks, or with `false` forget them. */
export function setHooks(input: RequestOf<'setHooks'>): Promise<ResultOf<'setHooks'>> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('setHooks', input);
    progress.identify(request);
    return rememberHooks({ cluster: request.cluster }, workflowInfo().startTime.getTime());
  });
}
