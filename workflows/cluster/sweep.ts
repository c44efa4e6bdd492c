import { inGroupsOf } from '../../contract/core/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { DeleteBootstrapBucketRequest } from '../../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport, ResultOf } from '../../contract/schemas/results.js';
import { reportFor } from '../../model/failure.js';
import type { BucketCleanup } from '../../model/messages.js';
import type { Removable } from '../../model/removal.js';
import { leftBehind } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { resourceIds } from '../../model/resources.js';
import { gatherBootstrapObjects, ownBuckets, removeBucket, removeInBulk } from '../support/activities.js';
import { runRequest } from '../support/request.js';

const MOST_SEARCHES = 5;

/** Removes the cluster's objects, and then the bucket if the engine made it. Machines stay. */
export function deleteBootstrapBucket(input: DeleteBootstrapBucketRequest): Promise<ResultOf<'deleteBootstrapBucket'>> {
  return runRequest('deleteBootstrapBucket', input, async (request) => {
    const ref = { cluster: request.cluster };
    if (request.dryRun) {
      const { buckets, objects, warnings } = await gatherBootstrapObjects(ref, request.cleanupOptions.cleanupMs);
      const wouldDelete = [
        ...objects.map(({ machine, resource }) => ({
          kind: 'object' as const,
          id: resourceIds(resource).join(),
          machine,
        })),
        ...(await ownBuckets(ref, buckets)).map((id) => ({ kind: 'bucket' as const, id })),
      ];
      return { resources: [], warnings, wouldDelete };
    }

    const cleanup = new ClusterCleanup(request);
    // A create can store an object after the search. The next search finds it, or refuses while it is needed.
    for (let searches = 0; searches < MOST_SEARCHES; searches++) {
      const { cluster, buckets, objects, warnings } = await gatherBootstrapObjects(
        ref,
        request.cleanupOptions.cleanupMs,
      );
      cleanup.remembered = cluster;
      cleanup.warnings.push(...warnings);
      await cleanup.remove(objects);
      const isObjectStuck = leftBehind(cleanup.entries).some(({ kind }) => kind === 'object');
      const outcomes = await cleanup.removeBuckets(buckets);
      if (isObjectStuck || !outcomes.some(({ isNotEmpty }) => isNotEmpty)) break;
    }
    return cleanup.reportOrFail();
  });
}

const RESOURCES_IN_ONE_ACTIVITY = 200;

/** Removes what a search has found. Returns one list of entries for each resource. */
export async function removeFound(
  { cluster, cleanupOptions }: Pick<AcceptedRequest, 'cluster' | 'cleanupOptions'>,
  found: { machine?: string; resource: Removable }[],
): Promise<CleanupEntry[][]> {
  const all = found.map(({ resource }) => resource);
  const parts = inGroupsOf(RESOURCES_IN_ONE_ACTIVITY, all);
  const removed = await Promise.all(parts.map((resources) => removeInBulk({ cluster }, resources, cleanupOptions)));
  return removed.flat().map((entries, index) => entries.map((entry) => ({ ...entry, machine: found[index]?.machine })));
}

/** Gathers the outcomes of a cleanup of a whole cluster, or of its bucket. */
export class ClusterCleanup {
  readonly entries: CleanupEntry[] = [];
  readonly warnings: string[] = [];
  /** The cluster as the records remember it, if the request gave only its name. */
  remembered?: Cluster;
  holdsKeys = false;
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

  async removeBuckets(buckets: string[]): Promise<BucketCleanup[]> {
    const outcomes: BucketCleanup[] = [];
    for (const bucket of buckets) {
      const outcome = await removeBucket({ cluster: this.cluster }, bucket, this.request.cleanupOptions.cleanupMs);
      this.entries.push(...outcome.entries);
      this.warnings.push(...outcome.warnings);
      if (outcome.isSpared) this.sparedBuckets.push(bucket);
      outcomes.push(outcome);
    }
    return outcomes;
  }

  reportOrFail(): CleanupReport {
    const isSpared = ({ kind, id }: CleanupEntry): boolean => kind === 'bucket' && this.sparedBuckets.includes(id);
    return reportFor(this.cluster, this.entries, this.warnings, isSpared);
  }
}
