import { DeleteBucketCommand } from '@aws-sdk/client-s3';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { Tags } from '../../contract/core/ec2.js';
import type { BucketCleanup, BucketRef } from '../../model/messages.js';
import { parseObjectKey } from '../../model/stored-names.js';
import { AwsError, isAws } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { retryLimitFor } from '../runtime/remover.js';
import { keepTrying } from '../runtime/waiting.js';
import { listVersions, ownBucket } from '../stores/s3.js';
import { bucketTags, makerOf } from './setup.js';

/** Deletes the bucket if the engine made it for this cluster. An AWS error is reported in the result, and not thrown. */
export async function deleteBucket(engine: Engine, ref: BucketRef): Promise<BucketCleanup> {
  const limit = retryLimitFor(ref.cluster, 'bucket', { cleanupMs: ref.cleanupMs ?? 0 });
  try {
    return await keepTrying(engine, limit, () => deleteIfOurs(engine, ref));
  } catch (error) {
    if (isAws(error, 'not-found')) return reported(ref, 'already-gone');
    if (!(error instanceof AwsError)) throw error;
    engine.telemetry.leftBehind('bucket');
    return { ...reported(ref, 'left-behind', error.message, error.code), isNotEmpty: isAws(error, 'BucketNotEmpty') };
  }
}

function reported(
  { bucket }: BucketRef,
  outcome: CleanupEntry['outcome'],
  reason?: string,
  awsCode?: string,
): BucketCleanup {
  return { entries: [{ kind: 'bucket', id: bucket, outcome, ...(reason && { reason, awsCode }) }], warnings: [] };
}

function keptOnPurpose(ref: BucketRef, reason: string): BucketCleanup {
  return {
    ...reported(ref, 'left-behind', reason),
    warnings: [`bucket ${ref.bucket} stays: ${reason}`],
    isSpared: true,
  };
}

async function deleteIfOurs(engine: Engine, ref: BucketRef): Promise<BucketCleanup> {
  const { cluster, bucket } = ref;
  const aws = await engine.aws.open(cluster);
  let tags: Tags | undefined;
  try {
    tags = await bucketTags(aws, bucket);
  } catch (error) {
    // A create treats a bucket whose tags it cannot read as someone else's, so a delete does too.
    if (ref.makingFor || !isAws(error, 'denied', 'PermanentRedirect')) throw error;
    return keptOnPurpose(ref, `its tags cannot be read, so it is not known to be the engine's: ${error.message}`);
  }
  if (!tags) return reported(ref, 'already-gone');
  if (makerOf(tags, ref) !== cluster.name) {
    return { entries: [], warnings: [`bucket ${bucket} stays: the engine did not make it for this cluster`] };
  }
  try {
    await aws.clients.s3.send(new DeleteBucketCommand(ownBucket(aws, bucket)));
    return reported(ref, 'deleted');
  } catch (error) {
    if (!isAws(error, 'BucketNotEmpty')) throw error;
    const keys = (await listVersions(aws, bucket, '')).map(({ key }) => key);
    if (keys.length === 0 || keys.some((key) => parseObjectKey(key)?.cluster === cluster.name)) throw error;
    return keptOnPurpose(
      ref,
      `it holds objects that the engine did not store for this cluster, such as ${keys[0] ?? ''}`,
    );
  }
}
