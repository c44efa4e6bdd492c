import type { RequestOf } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import type { Removal } from '../model/removal.js';
import { deleteAll } from './cluster/cleanup.js';
import { courseOfDelete, removeGuarded } from './cluster/guard.js';
import { shrinkingFirst } from './pool/shrink.js';
import { acceptRequest } from './support/activities.js';
import { withRememberedHooks } from './support/hooks.js';
import { ProgressTracker } from './support/progress.js';
import { markRelease } from './support/release.js';

/** Deletes machines side by side, each as `deleteMachine` would. */
export function deleteMachines(input: RequestOf<'deleteMachines'>): Promise<CleanupReport> {
  markRelease();
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const accepted = await acceptRequest('deleteMachines', input);
    progress.identify(accepted);
    const request = await withRememberedHooks(accepted);
    const leaving = (request.names ?? []).map((name) => ({ name }));
    const removal: Removal = { reason: 'deleted', leaving, force: request.removal.force };
    return removeGuarded(courseOfDelete(request, progress), removal, (drainMs) =>
      shrinkingFirst(request, request.names ?? [], () => deleteAll(progress, request, leaving, drainMs)),
    );
  });
}
