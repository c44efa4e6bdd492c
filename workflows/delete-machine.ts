import type { DeleteMachineRequest } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import type { Removal } from '../model/removal.js';
import { courseOfDelete, removeGuarded } from './cluster/guard.js';
import { reportOrFail } from './machine/cleanup.js';
import { removeMachine } from './machine/delete.js';
import { shrinkingFirst } from './pool/shrink.js';
import { acceptRequest } from './support/activities.js';
import { throwIfCancelled } from './support/failures.js';
import { withRememberedHooks } from './support/hooks.js';
import { ProgressTracker } from './support/progress.js';
import { markRelease } from './support/release.js';

/** Returns once the machine's instance is terminated and all else that was made for it has been tried. */
export function deleteMachine(input: DeleteMachineRequest): Promise<CleanupReport> {
  markRelease();
  const progress = new ProgressTracker({ of: input });
  return progress.track(async () => {
    const accepted = await acceptRequest('deleteMachine', input);
    progress.identify(accepted);
    const request = await withRememberedHooks(accepted);
    const removal: Removal = { reason: 'deleted', leaving: [{ name: request.name }], force: request.removal.force };
    const report = await removeGuarded(courseOfDelete(request, progress), removal, (drainMs) =>
      shrinkingFirst(request, [request.name], async () =>
        reportOrFail(await removeMachine({ ...request, removal: { ...request.removal, drainMs } }, progress)),
      ),
    );
    throwIfCancelled();
    return report;
  });
}
