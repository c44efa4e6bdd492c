import {
  type BucketLocationConstraint,
  CreateBucketCommand,
  GetBucketPolicyCommand,
  GetBucketTaggingCommand,
  PutBucketEncryptionCommand,
  PutBucketPolicyCommand,
  PutBucketTaggingCommand,
  PutPublicAccessBlockCommand,
} from '@aws-sdk/client-s3';
import { RequestError } from '../../contract/failures.js';
import type { S3Bucket } from '../../contract/schemas/cluster.js';
import { descriptiveTags, type Tags } from '../../contract/tags.js';
import { toError } from '../../model/failure.js';
import type { BucketJob } from '../../model/messages.js';
import { TAG } from '../../model/tags.js';
import { sha256 } from '../../planning/digest.js';
import { endpointOf } from '../aws/endpoints.js';
import { AwsError, ignoring, isAws, failureFor } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { fromTagList, portableTags, toTagList } from '../aws/tags.js';
import type { Engine } from '../engine.js';
import { blaming } from '../runtime/failures.js';
import { isFirstAttempt, keepTrying, NotYet } from '../runtime/waiting.js';
import { ownBucket } from '../stores/s3.js';
import { grantsOf, policyStatements, type Statement } from './policy.js';

/** `unfinished` is the engine's own, and needs securing. `usable` is secured, or is not the engine's to change. */
export type BucketStatus = 'absent' | 'unfinished' | 'usable';

/** `undefined` if there is no such bucket. */
export async function bucketTags(aws: Aws, bucket: string): Promise<Tags | undefined> {
  try {
    return fromTagList((await aws.clients.s3.send(new GetBucketTaggingCommand(ownBucket(aws, bucket)))).TagSet);
  } catch (error) {
    if (isAws(error, 'NoSuchTagSet')) return {};
    if (isAws(error, 'not-found')) return undefined;
    throw error;
  }
}

/** The cluster for which the engine made the bucket, if it did. */
export function makerOf(tags: Tags, { makingFor }: Pick<BucketJob, 'makingFor'>): string | undefined {
  return tags[TAG.cluster] ?? makingFor;
}

function grantsDigest(bucket: S3Bucket): string {
  return sha256(JSON.stringify(grantsOf(bucket))).slice(0, 16);
}

export async function inspectBucket(engine: Engine, job: BucketJob): Promise<BucketStatus> {
  const { cluster, bucket } = job;
  const aws = await engine.aws.open(cluster);
  let tags: Tags | undefined;
  try {
    tags = await bucketTags(aws, bucket);
  } catch (error) {
    // A role that may only add and remove objects cannot have made the bucket. The upload shows if it can use it.
    if (isAws(error, 'denied') && !job.makingFor) return 'usable';
    if (!isAws(error, 'PermanentRedirect')) throw error;
    throw RequestError.at('cluster.s3Bucket.name', `bucket ${bucket} is not in ${cluster.region}`);
  }
  if (!tags) return 'absent';
  if (makerOf(tags, job) !== cluster.name) return 'usable';
  const wanted = cluster.s3Bucket ?? { name: bucket };
  const needsGrants = grantsOf(wanted).length > 0 && tags[TAG.grants] !== grantsDigest(wanted);
  return !tags[TAG.grants] || needsGrants ? 'unfinished' : 'usable';
}

/** False if someone else in the account made it after it was found absent. */
export async function createBucket(engine: Engine, { cluster, bucket }: BucketJob): Promise<boolean> {
  const aws = await engine.aws.open(cluster);
  const LocationConstraint = aws.region as BucketLocationConstraint;
  const where = aws.region === 'us-east-1' ? {} : { CreateBucketConfiguration: { LocationConstraint } };
  try {
    await aws.clients.s3.send(new CreateBucketCommand({ Bucket: bucket, ...where }));
    return true;
  } catch (error) {
    if (isAws(error, 'BucketAlreadyOwnedByYou')) return !isFirstAttempt();
    return blaming('cluster.s3Bucket.name')(error);
  }
}

/** Tags the bucket first, so that it is known as the engine's, and notes its grants last, to mark it finished. */
export async function secureBucket(engine: Engine, { cluster, bucket: name }: BucketJob): Promise<void> {
  const aws = await engine.aws.open(cluster);
  const { s3 } = aws.clients;
  const bucket = cluster.s3Bucket ?? { name };
  const target = ownBucket(aws, name);
  try {
    const tags = {
      ...portableTags(descriptiveTags(cluster)),
      ...(await bucketTags(aws, name)),
      [TAG.cluster]: cluster.name,
    };
    const putTags = (all: Tags): Promise<unknown> =>
      s3.send(new PutBucketTaggingCommand({ ...target, Tagging: { TagSet: toTagList(all) } }));
    if (!(TAG.grants in tags)) {
      await putTags(tags);
      await s3.send(new PutPublicAccessBlockCommand({ ...target, PublicAccessBlockConfiguration: BLOCK_ALL }));
      await s3.send(
        new PutBucketEncryptionCommand({ ...target, ServerSideEncryptionConfiguration: encryption(bucket) }),
      );
    }
    await putPolicy(engine, aws, bucket);
    await putTags({ ...tags, [TAG.grants]: grantsDigest(bucket) });
  } catch (error) {
    // S3 can take a moment to know a new bucket.
    if (isAws(error, 'NoSuchBucket')) throw new AwsError(error.action, 'Unavailable', error.awsMessage);
    throw error instanceof AwsError && !error.mayPass ? toError(failureFor(error, 'cluster.s3Bucket')) : error;
  }
}

const BLOCK_ALL = {
  BlockPublicAcls: true,
  IgnorePublicAcls: true,
  BlockPublicPolicy: true,
  RestrictPublicBuckets: true,
};

function encryption({ kmsKeyId }: S3Bucket): PutBucketEncryptionCommand['input']['ServerSideEncryptionConfiguration'] {
  const byDefault = kmsKeyId
    ? { SSEAlgorithm: 'aws:kms' as const, KMSMasterKeyID: kmsKeyId }
    : { SSEAlgorithm: 'AES256' as const };
  return { Rules: [{ ApplyServerSideEncryptionByDefault: byDefault }] };
}

async function putPolicy(engine: Engine, aws: Aws, bucket: S3Bucket): Promise<void> {
  const target = ownBucket(aws, bucket.name);
  const endpoint = await endpointOf(new GetBucketPolicyCommand(target), (command) =>
    aws.clients.offline.s3.send(command),
  );
  const current = await aws.clients.s3.send(new GetBucketPolicyCommand(target)).catch(ignoring('NoSuchBucketPolicy'));
  const existing = [
    (JSON.parse(current?.Policy ?? '{}') as { Statement?: Statement | Statement[] }).Statement ?? [],
  ].flat();
  const { account, partition } = aws;
  const statements = policyStatements(
    { bucket, account, partition, requireTls: endpoint.startsWith('https:') },
    existing,
  );
  if (statements.length === 0) return;

  const Policy = JSON.stringify({ Version: '2012-10-17', Statement: statements });
  // S3 calls a policy malformed until it knows a role that was made moments ago.
  const giveUpAt = Date.now() + engine.settings.iamWaitMs;
  await keepTrying(engine, { deadline: Infinity, maxErrors: 1 }, () =>
    aws.clients.s3.send(new PutBucketPolicyCommand({ ...target, Policy })).catch((error: unknown) => {
      throw isAws(error, 'MalformedPolicy') && Date.now() < giveUpAt ? new NotYet(error.message) : error;
    }),
  );
}
