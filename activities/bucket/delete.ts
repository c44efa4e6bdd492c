import { DeleteBucketCommand } from '@aws-sdk/client-s3';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { Tags } from '../../contract/tags.js';
import type { BucketJob, BucketRemoval } from '../../model/messages.js';
import { parseObjectKey } from '../../model/stored-names.js';
import { AwsError, isAws } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { patienceFor } from '../runtime/remover.js';
import { keepTrying } from '../runtime/waiting.js';
import { listVersions, ownBucket } from '../stores/s3.js';
import { bucketTags, makerOf } from './setup.js';

export async function deleteBucket(engine: Engine, job: BucketJob): Promise<BucketRemoval> {
  const patience = patienceFor(job.cluster, 'bucket', { cleanupMs: job.cleanupMs ?? 0 });
  try {
    return await keepTrying(engine, patience, () => deleteIfOurs(engine, job));
  } catch (error) {
    if (isAws(error, 'not-found')) return reported(job, 'already-gone');
    if (!(error instanceof AwsError)) throw error;
    engine.telemetry.leftBehind('bucket');
    return reported(job, 'left-behind', error.message);
  }
}

function reported({ bucket }: BucketJob, outcome: CleanupEntry['outcome'], reason?: string): BucketRemoval {
  return { entries: [{ kind: 'bucket', id: bucket, outcome, ...(reason && { reason }) }], warnings: [] };
}

function spared(job: BucketJob, reason: string): BucketRemoval {
  return {
    ...reported(job, 'left-behind', reason),
    warnings: [`bucket ${job.bucket} stays: ${reason}`],
    isSpared: true,
  };
}

async function deleteIfOurs(engine: Engine, job: BucketJob): Promise<BucketRemoval> {
  const { cluster, bucket } = job;
  const aws = await engine.aws.open(cluster);
  let tags: Tags | undefined;
  try {
    tags = await bucketTags(aws, bucket);
  } catch (error) {
    // A create takes such a bucket for someone else's, and so does this.
    if (job.makingFor || !isAws(error, 'denied', 'PermanentRedirect')) throw error;
    return spared(job, `its tags cannot be read, so it is not known to be the engine's: ${error.message}`);
  }
  if (!tags) return reported(job, 'already-gone');
  if (makerOf(tags, job) !== cluster.name) {
    return { entries: [], warnings: [`bucket ${bucket} stays: the engine did not make it for this cluster`] };
  }
  try {
    await aws.clients.s3.send(new DeleteBucketCommand(ownBucket(aws, bucket)));
    return reported(job, 'deleted');
  } catch (error) {
    if (!isAws(error, 'BucketNotEmpty')) throw error;
    const keys = (await listVersions(aws, bucket, '')).map(({ key }) => key);
    if (keys.length === 0 || keys.some((key) => parseObjectKey(key)?.cluster === cluster.name)) throw error;
    return spared(job, `it holds objects that the engine did not store for this cluster, such as ${keys[0] ?? ''}`);
  }
}
