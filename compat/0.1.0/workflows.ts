import { type ActivityOptions, setHandler, sleep, upsertMemo } from '@temporalio/workflow';
import { failure } from '../../model/failure.js';
import { BUCKET_MEMO, type BucketCleanup, type BucketRef } from '../../model/messages.js';
import { leftBehind } from '../../model/reports.js';
import { activity, writes } from '../../workflows/support/activities.js';
import { waitingSignal } from '../../workflows/support/children.js';
import { causeOf, failureIn } from '../../workflows/support/failures.js';

// Replayed. The workflows that only 0.1.0 started, for those of them that are still open.

/** These give up in an outage, so that the workflow does not outlive the creates that wait for it. */
const bucketSteps: ActivityOptions = { ...writes, retry: { ...writes.retry, maximumAttempts: 5 } };

const inspectBucket = activity('inspectBucket', bucketSteps, 'See whether the bucket exists');
const createBucket = activity('createBucket', bucketSteps, 'Create the bucket');
const secureBucket = activity('secureBucket', bucketSteps, 'Tag, encrypt and restrict the bucket');
const deleteBucket = activity('deleteBucket', writes, 'Delete the bucket');

interface BucketTask extends BucketRef {
  action: 'ensure' | 'remove';
}

/** Makes or removes a bucket. `activities/bucket/lifecycle.ts` does that today. */
export async function bucketKeeper(task: BucketTask): Promise<BucketCleanup> {
  setHandler(waitingSignal, () => undefined);
  try {
    if (task.action === 'remove') return await remove(task);
    await ensure(task);
    return { entries: [], warnings: [] };
  } catch (error) {
    throw causeOf(error);
  }
}

/** Until its tags are on, only this memo says that a bucket is the engine's. The next task inherits it. */
function noteMaking(cluster: string | null): void {
  upsertMemo({ [BUCKET_MEMO]: cluster });
}

async function ensure(task: BucketTask): Promise<void> {
  const status = await inspectBucket(task);
  if (status === 'usable') return;
  if (status === 'absent') await make({ ...task, makingFor: task.cluster.name });
  else await secureBucket(task);
  noteMaking(null);
}

async function make(task: BucketTask): Promise<void> {
  noteMaking(task.cluster.name);
  try {
    if (await createBucket(task)) await secureBucket(task);
  } catch (error) {
    const refusal = failureIn(error);
    if (!refusal) throw error;
    // A bucket that cannot be secured is not kept.
    const isAnothers = refusal.details.awsCode === 'BucketAlreadyExists';
    if (isAnothers) noteMaking(null);
    const { entries } = isAnothers ? { entries: [] } : await remove({ ...task, cleanupMs: 10_000 });
    throw failure(refusal.type, refusal.message, { ...refusal.details, cleanup: { resources: entries, warnings: [] } });
  }
}

async function remove(task: BucketTask): Promise<BucketCleanup> {
  const cleanup = await deleteBucket(task);
  if (task.makingFor === task.cluster.name && leftBehind(cleanup.entries).length === 0) noteMaking(null);
  return cleanup;
}

/** Reserves an instance's id for the machine that adopted it. */
export async function adoptionLock(lagWindowMs: number): Promise<void> {
  await sleep(lagWindowMs, { summary: 'Until the tags can be read' });
}
