import type { CompleteBootstrapRequest } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import { joinReports, removeMachines } from './cluster/cleanup.js';
import { removeBootedData } from './machine/data.js';
import { acceptRequest } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';
import { markRelease } from './support/release.js';

/** Removes the stored bootstrap data of one machine, or of many. The machines stay. */
export function completeBootstrap(input: CompleteBootstrapRequest): Promise<CleanupReport> {
  markRelease();
  const isForMany = Array.isArray((input as Partial<CompleteBootstrapRequest> | undefined)?.names);
  const progress = new ProgressTracker(isForMany ? {} : { of: input });
  return progress.track(async () => {
    const request = await acceptRequest('completeBootstrap', input);
    progress.identify(request);
    if (!request.names) return removeBootedData(request, progress);
    return joinReports(
      await removeMachines(
        progress,
        request,
        request.names.map((name) => ({ name, only: 'data' })),
      ),
    );
  });
}
