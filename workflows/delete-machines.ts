import type { RequestOf } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import { joinReports, removeMachines } from './cluster/cleanup.js';
import { acceptRequest } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Deletes machines side by side, each as `deleteMachine` would. */
export function deleteMachines(input: RequestOf<'deleteMachines'>): Promise<CleanupReport> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('deleteMachines', input);
    progress.identify(request);
    return joinReports(
      await removeMachines(
        progress,
        request,
        (request.names ?? []).map((name) => ({ name })),
      ),
    );
  });
}
