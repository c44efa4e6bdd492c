import type { DeleteMachineRequest } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import { reportOrFail } from './machine/cleanup.js';
import { removeMachine } from './machine/delete.js';
import { acceptRequest } from './support/activities.js';
import { throwIfCancelled } from './support/failures.js';
import { ProgressTracker } from './support/progress.js';

/** Returns once the machine's instance is terminated and all else that was made for it has been tried. */
export function deleteMachine(input: DeleteMachineRequest): Promise<CleanupReport> {
  const progress = new ProgressTracker({ of: input });
  return progress.track(async () => {
    const request = await acceptRequest('deleteMachine', input);
    progress.identify(request);
    const report = reportOrFail(await removeMachine(request, progress));
    throwIfCancelled();
    return report;
  });
}
