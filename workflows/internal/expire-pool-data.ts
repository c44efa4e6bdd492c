import type { CleanupReport } from '../../contract/schemas/results.js';
import { reportFor } from '../../model/failure.js';
import type { PoolRef } from '../../model/pool.js';
import { removeExpiredCopies } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';

/** Started by a pool's record when its data's ttl is over. The next launch stores the data again. */
export function expirePoolData(input: PoolRef): Promise<CleanupReport> {
  const { cluster, name } = input;
  const progress = new ProgressTracker();
  progress.identify(input);
  return progress.track(async () => reportFor(cluster, await removeExpiredCopies({ cluster, name })));
}
