import { Context } from '@temporalio/activity';
import { CancelledFailure } from '@temporalio/common';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { asFailure, failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { BUCKET_MEMO, type BucketCleanup, type BucketRef } from '../../model/messages.js';
import { recordWorkflow } from '../../model/record.js';
import { leftBehind } from '../../model/reports.js';
import { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { withLock, write } from '../records/lock.js';
import { describeWorkflow } from '../runtime/executions.js';
import { toTemporalFailure } from '../runtime/failures.js';
import { explainWait, NotYet, pause } from '../runtime/waiting.js';
import { deleteBucket } from './delete.js';
import { createBucket, inspectBucket, secureBucket } from './setup.js';

type Note = (makingFor: string | undefined) => Promise<void>;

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
    await aws.lookups.get(ensureKey(cluster), () =>
      withBucket(engine, aws, { cluster, bucket }, (ref, note) => setUp(engine, aws, ref, note)),
    );
  } catch (error) {
    if (error instanceof CancelledFailure && !Context.current().cancellationSignal.aborted)
      throw new NotYet('another upload was cancelled', 0);
    if (!(error instanceof AwsError && error.mayPass)) throw error;
    // The steps go by the activity's attempt to know that an earlier try may have acted.
    await explainWait(engine, error);
    throw toTemporalFailure(error);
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
  { cluster }: ClusterRef,
  bucket: string,
  cleanupMs: number,
): Promise<BucketCleanup> {
  const aws = await engine.aws.open(cluster);
  const cleanup = await withBucket(engine, aws, { cluster, bucket, cleanupMs }, (ref, note) =>
    remove(engine, aws, ref, note),
  );
  forgetBucket(aws, cluster);
  return cleanup;
}

async function withBucket<T>(
  engine: Engine,
  aws: Aws,
  ref: BucketRef,
  work: (ref: BucketRef, note: Note) => Promise<T>,
): Promise<T> {
  const address = {
    kind: 'lock' as const,
    id: `millwright/bucket/${aws.account}/${ref.bucket}`,
    cluster: ref.cluster.name,
    name: `bucket ${ref.bucket}`,
  };
  const inherited = await firstReleaseNote(engine, address.id);
  return withLock(engine, address, 'clean', async (held) => {
    const note: Note = async (makingFor) => {
      held.ledger = await write(engine, address, {
        ...held,
        ledger: { revision: held.ledger.revision + 1, note: makingFor },
      });
    };
    if (inherited) await note(inherited);
    return work({ ...ref, makingFor: held.ledger.note }, note);
  });
}

/** 0.1.0 ran each step on a bucket as a workflow of this id, and kept its note in that one's memo. */
async function firstReleaseNote({ temporal }: Engine, id: string): Promise<string | undefined> {
  for (;;) {
    const last = await describeWorkflow(temporal, id);
    if (last?.type === recordWorkflow('lock') || last?.status.name !== 'RUNNING')
      return last?.memo?.[BUCKET_MEMO] as string | undefined;
    await pause(250);
  }
}

async function setUp(engine: Engine, aws: Aws, ref: BucketRef, note: Note): Promise<void> {
  const status = await inspectBucket(engine, ref);
  if (status === 'usable') return;
  await amendCluster({ engine, aws, cluster: ref.cluster }, { enrol: { buckets: [ref.bucket], requestedAt: 0 } });
  const making = { ...ref, makingFor: ref.cluster.name };
  try {
    if (status === 'absent') await note(making.makingFor);
    if (status === 'unfinished' || (await createBucket(engine, making))) await secureBucket(engine, making);
  } catch (error) {
    const refusal = asFailure(toTemporalFailure(error));
    if (!refusal || (status !== 'absent' && !ref.makingFor)) throw error;
    // A bucket that cannot be secured is not kept.
    const isAnothers = refusal.details.awsCode === 'BucketAlreadyExists';
    if (isAnothers) await forgetMaking(engine, aws, making, note);
    const { entries = [] } = isAnothers
      ? {}
      : await remove(engine, aws, { ...making, cleanupMs: UNDO_WITHIN_MS }, note);
    throw failure(refusal.type, refusal.message, { ...refusal.details, cleanup: { resources: entries, warnings: [] } });
  }
  await note(undefined);
}

async function remove(engine: Engine, aws: Aws, ref: BucketRef, note: Note): Promise<BucketCleanup> {
  const cleanup = await deleteBucket(engine, ref);
  if (cleanup.isSpared === true || leftBehind(cleanup.entries).length === 0) await forgetMaking(engine, aws, ref, note);
  return cleanup;
}

async function forgetMaking(
  engine: Engine,
  aws: Aws,
  { cluster, bucket, makingFor }: BucketRef,
  note: Note,
): Promise<void> {
  if (makingFor === cluster.name) await note(undefined);
  await amendCluster({ engine, aws, cluster }, { strike: { buckets: [bucket] } });
}
