import { setHandler, upsertMemo } from '@temporalio/workflow';
import { failure } from '../model/failure.js';
import { BUCKET_MEMO, type BucketJob, type BucketRemoval } from '../model/messages.js';
import { leftBehind } from '../model/reports.js';
import { createBucket, deleteBucket, inspectBucket, secureBucket } from './support/activities.js';
import { causeOf, failureIn } from './support/failures.js';
import { waitingSignal } from './support/messages.js';

/** Makes or removes a bucket. Its id is the bucket's, so that one job touches the bucket at a time. */
export async function bucketKeeper(job: BucketJob): Promise<BucketRemoval> {
  setHandler(waitingSignal, () => undefined);
  try {
    if (job.action === 'remove') return await remove(job);
    await ensure(job);
    return { entries: [], warnings: [] };
  } catch (error) {
    throw causeOf(error);
  }
}

/** Until its tags are on, only this memo says that a bucket is the engine's. The next job inherits it. */
function noteMaking(cluster: string | null): void {
  upsertMemo({ [BUCKET_MEMO]: cluster });
}

async function ensure(job: BucketJob): Promise<void> {
  const status = await inspectBucket(job);
  if (status === 'usable') return;
  if (status === 'absent') await make({ ...job, makingFor: job.cluster.name });
  else await secureBucket(job);
  noteMaking(null);
}

async function make(job: BucketJob): Promise<void> {
  noteMaking(job.cluster.name);
  try {
    if (await createBucket(job)) await secureBucket(job);
  } catch (error) {
    const refusal = failureIn(error);
    if (!refusal) throw error;
    // A bucket that cannot be secured is not kept.
    const isAnothers = refusal.details.awsCode === 'BucketAlreadyExists';
    if (isAnothers) noteMaking(null);
    const { entries } = isAnothers ? { entries: [] } : await remove({ ...job, cleanupMs: 10_000 });
    throw failure(refusal.type, refusal.message, { ...refusal.details, cleanup: { resources: entries, warnings: [] } });
  }
}

async function remove(job: BucketJob): Promise<BucketRemoval> {
  const removal = await deleteBucket(job);
  if (job.makingFor === job.cluster.name && leftBehind(removal.entries).length === 0) noteMaking(null);
  return removal;
}
