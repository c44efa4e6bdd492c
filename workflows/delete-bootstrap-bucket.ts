import type { DeleteBootstrapBucketRequest } from '../contract/schemas/requests.js';
import type { ResultOf } from '../contract/schemas/results.js';
import { resourceIds } from '../model/resources.js';
import { ClusterCleanup } from './cluster/cleanup.js';
import { acceptRequest, findBootstrapObjects, ownBuckets } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Removes the cluster's objects, and then the bucket if the engine made it. Machines stay. */
export function deleteBootstrapBucket(input: DeleteBootstrapBucketRequest): Promise<ResultOf<'deleteBootstrapBucket'>> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('deleteBootstrapBucket', input);
    const cleanup = new ClusterCleanup(request);
    progress.identify(request);

    const { cluster, buckets, objects, warnings } = await findBootstrapObjects(
      { cluster: request.cluster },
      request.removal.cleanupMs,
    );
    if (request.dryRun) {
      const wouldDelete = [
        ...objects.map(({ machine, resource }) => ({ kind: 'object', id: resourceIds(resource).join(), machine })),
        ...(await ownBuckets({ cluster: request.cluster }, buckets)).map((id) => ({ kind: 'bucket', id })),
      ];
      return { resources: [], warnings, wouldDelete };
    }

    cleanup.remembered = cluster;
    cleanup.warnings.push(...warnings);
    await cleanup.remove(objects);
    await cleanup.removeBuckets(buckets);
    return cleanup.reportOrFail();
  });
}
