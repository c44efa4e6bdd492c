import { MAX_LIST_BYTES } from '../../contract/limits.js';
import { firstThatFit, someOf, uniqueBy } from '../../contract/lists.js';
import { failure } from '../../model/failure.js';
import { type ClusterRef, incarnationsIn } from '../../model/ledger.js';
import { ofKind, type Resource, type StoredObject } from '../../model/resources.js';
import { parseObjectKey } from '../../model/stored-names.js';
import { AwsError } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { hasVanished } from '../records/lock.js';
import { retryLimitFor } from '../runtime/remover.js';
import { keepTrying } from '../runtime/waiting.js';
import { knownUse, remembered } from './delete.js';
import { listObjects } from './search.js';
import { type Survey, surveyCluster } from './survey.js';

export interface BucketContents extends Partial<ClusterRef> {
  buckets: string[];
  objects: { machine?: string; resource: StoredObject }[];
  warnings: string[];
}

/** The cluster's objects: those that a listing shows or, if the bucket cannot be listed, those on record. */
export async function findBootstrapObjects(
  engine: Engine,
  { cluster }: ClusterRef,
  cleanupMs: number,
): Promise<BucketContents> {
  const aws = await engine.aws.open(cluster);
  const look = (): Promise<Survey> => surveyCluster(engine, aws, cluster, { toleratesAwsErrors: true });
  const before = cluster.s3Bucket ? undefined : await look();
  const buckets = before ? knownUse(cluster, before).buckets : [cluster.s3Bucket?.name ?? ''];
  const warnings: string[] = [];
  const limit = retryLimitFor(cluster, 'object', { cleanupMs });
  const listings = await Promise.all(
    buckets.map((bucket) =>
      keepTrying(engine, limit, () => listObjects(aws, cluster.name, bucket)).catch((error: unknown) => {
        if (!(error instanceof AwsError)) throw error;
        warnings.push(`bucket ${bucket} could not be listed, so only objects on record were tried: ${error.message}`);
      }),
    ),
  );

  // After the listings, so that whoever stored a listed object is on record.
  const survey = await look();
  await refuseWhileLaunching(engine, survey, buckets);
  const copies = survey.pools.flatMap(({ state }) => state.ledger.copies.map(({ resource }) => resource));
  const recorded = uniqueBy(
    ofKind([...survey.machines.flatMap(({ resources }) => resources), ...copies], 'object'),
    ({ key }) => key,
  );
  const objects = buckets.flatMap(
    (bucket, index) => listings[index] ?? recorded.filter((object) => object.bucket === bucket),
  );
  return {
    cluster: remembered(cluster, survey),
    buckets,
    warnings,
    // Any more keep the bucket from being deleted, which fails this run and leaves them to the next.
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
  const launching = [
    ...machines.filter(({ record }) =>
      incarnationsIn(record.ledger).some(({ stage, resources }) => stage === 'making' && isInBucket(resources)),
    ),
    ...pools.filter(
      ({ record }) =>
        record.queue[0]?.intent === 'create' && isInBucket(record.ledger.copies.map(({ resource }) => resource)),
    ),
  ];
  const names = pools
    .filter(
      ({ state }) =>
        state.members.some(({ isStarting }) => isStarting) &&
        isInBucket(state.ledger.copies.map(({ resource }) => resource)),
    )
    .map(({ name }) => name);
  for (const {
    name,
    record: {
      queue: [holder],
    },
  } of launching)
    if (holder && !(await hasVanished(engine, holder))) names.push(name);
  if (names.length === 0) return;
  throw failure(
    'Conflict',
    `The bucket holds data that ${someOf([...new Set(names)], 5, ', ')} must still boot from. Wait until the launches end, or delete them.`,
  );
}
