import { CancellationScope, uuid4 } from '@temporalio/workflow';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { acceptRequest } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { inspectAccount, probeStores } from './activities.js';
import { withTrialLaunch } from './trial-launch.js';

/** Says what would stop this request in this account. Checks that fail are its result, and not a failure. */
export function checkAccount(input: RequestOf<'checkAccount'>): Promise<ResultOf<'checkAccount'>> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('checkAccount', input);
    progress.identify(request);
    const throwaway = { cluster: request.cluster, name: `millwright-doctor-${uuid4().slice(0, 8)}` };

    progress.announce('looking at the account');
    const { account, checks, probes, trial } = await inspectAccount(throwaway);
    if (probes?.stores.length) {
      progress.announce('writing a probe to each store');
      checks.push(...(await CancellationScope.nonCancellable(() => probeStores(throwaway, probes))));
      throwIfCancelled();
    }
    return { account, checks: input.launch ? await withTrialLaunch(checks, trial, progress) : checks };
  });
}
