import { Context } from '@temporalio/activity';
import { CancelledFailure } from '@temporalio/common';
import { oldBucketMaker } from '../../compat/0.1.0/activities.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { asFailure, failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { BucketCleanup, BucketRef } from '../../model/messages.js';
import { leftBehind } from '../../model/reports.js';
import { isTransient } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { withLock, write } from '../records/lock.js';
import { toTemporalFailure } from '../runtime/failures.js';
import { explainWait, NotYet } from '../runtime/waiting.js';
import { deleteBucket } from './delete.js';
import { createBucket, inspectBucket, secureBucket } from './setup.js';

/** A bucket whose lock this activity holds. */
interface LockedBucket {
  engine: Engine;
  aws: Aws;
  ref: BucketRef;
  /** Notes in the lock's record which cluster is making the bucket, since a new bucket has no tags to say so. */
  noteMaker: (cluster: string | undefined) => Promise<void>;
}

const SLOW_MS = 3000;
const UNDO_WITHIN_MS = 10_000;

function ensureKey({ name, s3Bucket }: Cluster): unknown[] {
  return ['bucket', name, s3Bucket];
}

/** Returns once the cluster's bucket exists and, if the engine made it, is secured. Many uploads share one check. */
export async function ensureBucket(engine: Engine, aws: Aws, cluster: Cluster): Promise<void> {
  const bucket = cluster.s3Bucket?.name ?? '';
  const slow = setTimeout(() => void explainWait(engine, `waiting for AWS to set up bucket ${bucket}`), SLOW_MS);
  try {
    await aws.lookups.get(ensureKey(cluster), () => withBucketLock(engine, aws, { cluster, bucket }, setUp));
  } catch (error) {
    if (error instanceof CancelledFailure && !Context.current().cancellationSignal.aborted)
      throw new NotYet('another upload was cancelled', 0);
    if (!isTransient(error)) throw error;
    // Temporal must do the retry: `createBucket` reads the attempt number to know that an earlier try may have acted.
    await explainWait(engine, error);
    throw toTemporalFailure(error);
  } finally {
    clearTimeout(slow);
  }
}

/** Makes the next `ensureBucket` ask AWS again. */
export function forgetBucket(aws: Aws, cluster: Cluster): void {
  aws.lookups.forget(ensureKey(cluster));
}

/** Removes the bucket if the engine made it for this cluster and it is empty. */
export async function removeBucket(
  engine: Engine,
  { cluster }: ClusterRef,
  bucket: string,
  cleanupMs: number,
): Promise<BucketCleanup> {
  const aws = await engine.aws.open(cluster);
  const cleanup = await withBucketLock(engine, aws, { cluster, bucket, cleanupMs }, remove);
  forgetBucket(aws, cluster);
  return cleanup;
}

async function withBucketLock<T>(
  engine: Engine,
  aws: Aws,
  ref: BucketRef,
  work: (bucket: LockedBucket) => Promise<T>,
): Promise<T> {
  const address = {
    kind: 'lock' as const,
    id: `millwright/bucket/${aws.account}/${ref.bucket}`,
    cluster: ref.cluster.name,
    name: `bucket ${ref.bucket}`,
  };
  const inherited = await oldBucketMaker(engine, address.id);
  return withLock(engine, address, 'clean', async (held) => {
    async function noteMaker(note: string | undefined): Promise<void> {
      held.ledger = { revision: held.ledger.revision + 1, note };
      await write(engine, address, held);
    }
    if (inherited) await noteMaker(inherited);
    return work({ engine, aws, ref: { ...ref, makingFor: held.ledger.note }, noteMaker });
  });
}

async function setUp(locked: LockedBucket): Promise<void> {
  const { engine, aws, ref, noteMaker } = locked;
  const status = await inspectBucket(engine, ref);
  if (status === 'usable') return;
  await amendCluster({ engine, aws, cluster: ref.cluster }, { enrol: { buckets: [ref.bucket], requestedAt: 0 } });
  const making = { ...ref, makingFor: ref.cluster.name };
  try {
    if (status === 'absent') await noteMaker(making.makingFor);
    if (status === 'unfinished' || (await createBucket(engine, making))) await secureBucket(engine, making);
  } catch (error) {
    const refusal = asFailure(toTemporalFailure(error));
    if (!refusal || (status !== 'absent' && !ref.makingFor)) throw error;
    // A new bucket that cannot be secured is removed again, unless its name turned out to be another account's.
    const undo = { ...locked, ref: { ...making, cleanupMs: UNDO_WITHIN_MS } };
    const isAnothers = refusal.details.awsCode === 'BucketAlreadyExists';
    if (isAnothers) await removeFromRecords(undo);
    const resources = isAnothers ? [] : (await remove(undo)).entries;
    throw failure(refusal.type, refusal.message, { ...refusal.details, cleanup: { resources, warnings: [] } });
  }
  await noteMaker(undefined);
}

async function remove(locked: LockedBucket): Promise<BucketCleanup> {
  const cleanup = await deleteBucket(locked.engine, locked.ref);
  if (cleanup.isSpared === true || leftBehind(cleanup.entries).length === 0) await removeFromRecords(locked);
  return cleanup;
}

async function removeFromRecords({ engine, aws, ref, noteMaker }: LockedBucket): Promise<void> {
  if (ref.makingFor === ref.cluster.name) await noteMaker(undefined);
  await amendCluster({ engine, aws, cluster: ref.cluster }, { strike: { buckets: [ref.bucket] } });
}
