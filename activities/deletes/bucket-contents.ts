import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, someOf, uniqueBy } from '../../contract/core/lists.js';
import { failure } from '../../model/failure.js';
import { type ClusterRef, type Incarnation, incarnationsIn } from '../../model/ledger.js';
import type { PoolLedger } from '../../model/pool.js';
import { ofKind, type Resource, type StoredObject } from '../../model/resources.js';
import { parseObjectKey } from '../../model/stored-names.js';
import { listObjects } from '../audits/search.js';
import { AwsError } from '../aws/errors.js';
import { type Engine, openCluster } from '../engine.js';
import { reapIfAbandoned } from '../records/lock.js';
import { retryLimitFor } from '../runtime/remover.js';
import { keepTrying } from '../runtime/waiting.js';
import { knownUse, rememberedCluster, resourcesIn, type Survey, surveyCluster } from '../surveys/survey.js';

export interface BucketContents extends Partial<ClusterRef> {
  buckets: string[];
  objects: { machine?: string; resource: StoredObject }[];
  warnings: string[];
}

/** The cluster's objects: those that a listing shows or, if the bucket cannot be listed, those on record. */
export async function gatherBootstrapObjects(
  engine: Engine,
  { cluster }: ClusterRef,
  cleanupMs: number,
): Promise<BucketContents> {
  const session = await openCluster(engine, { cluster });
  const look = (): Promise<Survey> => surveyCluster(session, { toleratesAwsErrors: true });
  const before = cluster.s3Bucket ? undefined : await look();
  const buckets = before ? knownUse(cluster, before).buckets : [cluster.s3Bucket?.name ?? ''];
  const warnings: string[] = [];
  const limit = retryLimitFor(cluster, 'object', { cleanupMs });
  const listings = await Promise.all(
    buckets.map((bucket) =>
      keepTrying(engine, limit, () => listObjects(session.aws, cluster.name, bucket)).catch((error: unknown) => {
        if (!(error instanceof AwsError)) throw error;
        warnings.push(`bucket ${bucket} could not be listed, so only objects on record were tried: ${error.message}`);
      }),
    ),
  );

  // The survey comes after the listings, so that the owner of every listed object is on record.
  const survey = await look();
  await refuseWhileLaunching(engine, survey, buckets);
  const recorded = uniqueBy(ofKind(resourcesIn(survey), 'object'), ({ key }) => key);
  const objects = buckets.flatMap(
    (bucket, index) => listings[index] ?? recorded.filter((object) => object.bucket === bucket),
  );
  return {
    cluster: rememberedCluster(cluster, survey),
    buckets,
    warnings,
    // Objects that do not fit keep the bucket from being deleted, so the next search finds them.
    objects: firstThatFit(
      objects.map((resource) => ({ machine: parseObjectKey(resource.key)?.machine, resource })),
      MAX_LIST_BYTES,
    ),
  };
}

/** A machine that has not started yet would have nothing to boot from. */
async function refuseWhileLaunching(engine: Engine, { machines, pools }: Survey, buckets: string[]): Promise<void> {
  const isInBucket = (resources: Resource[]): boolean =>
    ofKind(resources, 'object').some(({ bucket }) => buckets.includes(bucket));
  const hasCopy = ({ copies }: PoolLedger): boolean => isInBucket(copies.map(({ resource }) => resource));
  const isLaunching = ({ stage, resources }: Incarnation): boolean => stage === 'making' && isInBucket(resources);
  const names = pools
    .filter(({ state: { members, ledger } }) => members.some(({ state }) => state === 'starting') && hasCopy(ledger))
    .map(({ name }) => name);
  const mayBeLaunching = [
    ...machines.filter(({ record }) => incarnationsIn(record.ledger).some(isLaunching)),
    ...pools.filter(({ record }) => record.queue[0]?.intent === 'create' && hasCopy(record.ledger)),
  ];
  for (const { name, record } of mayBeLaunching) {
    const [holder] = record.queue;
    if (holder && !(await reapIfAbandoned(engine, holder))) names.push(name);
  }
  if (names.length === 0) return;
  throw failure(
    'Conflict',
    `The bucket holds data that ${someOf([...new Set(names)], 5, ', ')} must still boot from. Wait until the launches end, or delete them.`,
  );
}
