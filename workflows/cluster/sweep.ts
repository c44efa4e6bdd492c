import { inGroupsOf } from '../../contract/core/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { DeleteBootstrapBucketRequest } from '../../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport, ResultOf } from '../../contract/schemas/results.js';
import { reportFor } from '../../model/failure.js';
import type { Removable } from '../../model/removal.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { resourceIds } from '../../model/resources.js';
import { findBootstrapObjects, ownBuckets, removeBucket, removeInBulk } from '../support/activities.js';
import { runRequest } from '../support/request.js';

/** Removes the cluster's objects, and then the bucket if the engine made it. Machines stay. */
export function deleteBootstrapBucket(input: DeleteBootstrapBucketRequest): Promise<ResultOf<'deleteBootstrapBucket'>> {
  return runRequest('deleteBootstrapBucket', input, async (request) => {
    const cleanup = new ClusterCleanup(request);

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

const RESOURCES_IN_ONE_ACTIVITY = 200;

/** Removes what a search has found. Returns one list of entries for each resource. */
export async function removeFound(
  { cluster, removal }: Pick<AcceptedRequest, 'cluster' | 'removal'>,
  found: { machine?: string; resource: Removable }[],
): Promise<CleanupEntry[][]> {
  const all = found.map(({ resource }) => resource);
  const parts = inGroupsOf(RESOURCES_IN_ONE_ACTIVITY, all);
  const removed = await Promise.all(parts.map((resources) => removeInBulk({ cluster }, resources, removal)));
  return removed.flat().map((entries, index) => entries.map((entry) => ({ ...entry, machine: found[index]?.machine })));
}

/** Gathers the outcomes of a cleanup of a whole cluster, or of its bucket. */
export class ClusterCleanup {
  readonly entries: CleanupEntry[] = [];
  readonly warnings: string[] = [];
  /** The cluster as the records remember it, if the request gave only its name. */
  remembered?: Cluster;
  private readonly sparedBuckets: string[] = [];

  constructor(private readonly request: AcceptedRequest) {}

  get cluster(): Cluster {
    return this.remembered ?? this.request.cluster;
  }

  /** A search lags, and may still show what was removed a moment ago. That is not tried again. */
  async remove(found: { machine?: string; resource: Removable }[]): Promise<void> {
    const gone = new Set(this.entries.filter(({ outcome }) => outcome !== 'left-behind').map(({ id }) => id));
    const remaining = found.filter(({ resource }) => !resourceIds(resource).every((id) => gone.has(id)));
    this.entries.push(...(await removeFound({ ...this.request, cluster: this.cluster }, remaining)).flat());
  }

  async removeBuckets(buckets: string[]): Promise<void> {
    const { cleanupMs } = this.request.removal;
    for (const bucket of buckets) {
      const { entries, warnings, isSpared } = await removeBucket({ cluster: this.cluster }, bucket, cleanupMs);
      this.entries.push(...entries);
      this.warnings.push(...warnings);
      if (isSpared) this.sparedBuckets.push(bucket);
    }
  }

  reportOrFail(): CleanupReport {
    const isSpared = ({ kind, id }: CleanupEntry): boolean => kind === 'bucket' && this.sparedBuckets.includes(id);
    return reportFor(this.cluster, this.entries, this.warnings, isSpared);
  }
}
