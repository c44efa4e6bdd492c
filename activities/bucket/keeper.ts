import { Context } from '@temporalio/activity';
import { WorkflowFailedError } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { isFailureType } from '../../contract/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { BUCKET_MEMO, BUCKET_WORKFLOW, type BucketJob, type BucketRemoval } from '../../model/messages.js';
import { sha256 } from '../../planning/digest.js';
import { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { describeWorkflow } from '../records/store.js';
import { currentWorkflow, explainWait, unlessCancelled } from '../runtime/waiting.js';

function ensureKey({ name, s3Bucket }: Cluster): unknown[] {
  return ['bucket', name, s3Bucket];
}

/** Returns once the cluster's bucket exists and, if the engine made it, is secured. */
export async function ensureBucket(engine: Engine, aws: Aws, cluster: Cluster): Promise<void> {
  const id = sha256(JSON.stringify(ensureKey(cluster)));
  const job: BucketJob = { action: 'ensure', id, cluster, bucket: cluster.s3Bucket?.name ?? '' };
  const slow = setTimeout(() => void explainWait(engine, `waiting for AWS to set up bucket ${job.bucket}`), 3000);
  try {
    await unlessCancelled(aws.lookups.get(ensureKey(cluster), () => runJob(engine, aws, job)));
  } finally {
    clearTimeout(slow);
  }
}

export function forgetBucket(aws: Aws, cluster: Cluster): void {
  aws.lookups.forget(ensureKey(cluster));
}

/** Removes the bucket if the engine made it for this cluster and it is empty. */
export async function removeBucket(
  engine: Engine,
  { cluster }: { cluster: Cluster },
  bucket: string,
  cleanupMs: number,
): Promise<BucketRemoval> {
  const aws = await engine.aws.open(cluster);
  const job: BucketJob = { action: 'remove', id: currentWorkflow().runId, cluster, bucket, cleanupMs };
  const removal = await unlessCancelled(runJob(engine, aws, job));
  forgetBucket(aws, cluster);
  return removal;
}

/** One workflow id for each bucket lets one job touch it at a time. An identical job that is running is shared. */
async function runJob({ temporal }: Engine, aws: Aws, job: BucketJob): Promise<BucketRemoval> {
  const workflowId = `millwright/bucket/${aws.account}/${job.bucket}`;
  const { taskQueue } = Context.current().info;
  for (;;) {
    const makingFor = (await describeWorkflow(temporal, workflowId))?.memo?.[BUCKET_MEMO] as string | undefined;
    const run = await temporal.workflow.start(BUCKET_WORKFLOW, {
      workflowId,
      workflowIdConflictPolicy: 'USE_EXISTING',
      taskQueue,
      args: [{ ...job, makingFor }],
      memo: { job: job.id, ...(makingFor && { [BUCKET_MEMO]: makingFor }) },
      staticSummary: `${job.action === 'ensure' ? 'Set up' : 'Remove'} bucket ${job.bucket}`,
    });
    const handle = temporal.workflow.getHandle(workflowId, run.firstExecutionRunId);
    const isOurs = (await handle.describe()).memo?.job === job.id;
    try {
      const removal = (await handle.result()) as BucketRemoval;
      if (isOurs) return removal;
    } catch (error) {
      if (!(error instanceof WorkflowFailedError)) throw error;
      if (isOurs && error.cause instanceof ApplicationFailure) throw fromKeeper(error.cause);
    }
  }
}

function fromKeeper(cause: ApplicationFailure): Error {
  if (isFailureType(cause.type)) return cause;
  return new AwsError('s3:CreateBucket', 'Unavailable', cause.message);
}
