import type { DeleteBootstrapBucketRequest } from '../contract/schemas/requests.js';
import type { CleanupReport } from '../contract/schemas/results.js';
import { ClusterCleanup } from './cluster/cleanup.js';
import { acceptRequest, findBootstrapObjects } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Removes the cluster's objects, and then the bucket if the engine made it. Machines stay. */
export function deleteBootstrapBucket(input: DeleteBootstrapBucketRequest): Promise<CleanupReport> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('deleteBootstrapBucket', input);
    const cleanup = new ClusterCleanup(request);
    progress.identify(request);

    const { cluster, buckets, objects, warnings } = await findBootstrapObjects(
      { cluster: request.cluster },
      request.removal.cleanupMs,
    );
    cleanup.remembered = cluster;
    cleanup.warnings.push(...warnings);
    await cleanup.remove(objects);
    await cleanup.removeBuckets(buckets);
    return cleanup.reportOrFail();
  });
}
