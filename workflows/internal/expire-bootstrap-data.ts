import type { CleanupReport } from '../../contract/schemas/results.js';
import type { MachineRef } from '../../model/ledger.js';
import { removeExpiredData } from '../machine/data.js';
import { ProgressTracker } from '../support/progress.js';

/** Started by a machine's record when the data's ttl is over. */
export function expireBootstrapData(
  input: MachineRef & { searchable: boolean; release?: number },
): Promise<CleanupReport> {
  const progress = new ProgressTracker({ of: input });
  progress.identify(input);
  return progress.track(() => removeExpiredData(input, progress));
}
