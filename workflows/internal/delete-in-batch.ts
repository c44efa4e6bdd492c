import type { CleanupReport } from '../../contract/schemas/results.js';
import { condenseChunks } from '../../model/reports.js';
import { reportOrFail } from '../machine/cleanup.js';
import { removeBootedData } from '../machine/data.js';
import { type MachineToRemove, removeMachine, removePart, type SharedCleanup } from '../machine/delete.js';
import { ProgressTracker } from '../support/progress.js';
import { markRelease } from '../support/release.js';

/** One machine of a cleanup of many. */
export function deleteInBatch(request: MachineToRemove & SharedCleanup): Promise<CleanupReport> {
  // The marker is a billed action, which a plain delete does not need.
  if (request.only === 'data') markRelease();
  const progress = new ProgressTracker({ of: request, isChild: true });
  progress.identify(request);
  return progress.track(async () => {
    if (request.only === 'data') return condensed(await removeBootedData(request, progress));
    const cleanup = await (request.only ? removePart(request, progress) : removeMachine(request, progress));
    return reportOrFail({ ...cleanup, report: condensed(cleanup.report) });
  });
}

function condensed({ resources, warnings }: CleanupReport): CleanupReport {
  return { resources: condenseChunks(resources), warnings };
}
