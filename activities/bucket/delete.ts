import { DeleteBucketCommand } from '@aws-sdk/client-s3';
import type { BucketJob, BucketRemoval } from '../../contract/internal.js';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import { parseObjectKey } from '../../contract/stores.js';
import { AwsError, isAws } from '../aws/errors.js';
import { patienceFor } from '../cleanup/remove.js';
import type { Engine } from '../engine.js';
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

async function deleteIfOurs(engine: Engine, job: BucketJob): Promise<BucketRemoval> {
  const { cluster, bucket } = job;
  const aws = await engine.aws.open(cluster);
  const tags = await bucketTags(aws, bucket);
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
    const reason = `it holds objects that the engine did not store for this cluster, such as ${keys[0] ?? ''}`;
    return { ...reported(job, 'left-behind', reason), warnings: [`bucket ${bucket} stays: ${reason}`], isShared: true };
  }
}
