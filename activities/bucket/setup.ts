import { GetInstanceProfileCommand } from '@aws-sdk/client-iam';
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
import { RequestError } from '../../contract/core/failures.js';
import type { S3Bucket } from '../../contract/schemas/cluster.js';
import { descriptiveTags, type Tags } from '../../contract/core/ec2.js';
import { toError } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { BucketRef } from '../../model/messages.js';
import { TAG } from '../../model/tags.js';
import { sha256 } from '../../planning/digest.js';
import { endpointOf } from '../aws/clients.js';
import { AwsError, failureFor, ignoring, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { fromTagList, portableTags, toTagList } from '../aws/tags.js';
import type { Engine } from '../engine.js';
import { blaming } from '../runtime/failures.js';
import { isFirstAttempt, keepTrying, NotYet, readPromptly } from '../runtime/waiting.js';
import { ownBucket } from '../stores/s3.js';
import { grantsOf, policyStatements, type Statement } from './policy.js';

/** `unfinished`: the engine made the bucket and has yet to secure it. `usable`: secured, or not the engine's to change. */
type BucketStatus = 'absent' | 'unfinished' | 'usable';

/** Returns `undefined` if there is no such bucket. */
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
export function makerOf(tags: Tags, { makingFor }: Pick<BucketRef, 'makingFor'>): string | undefined {
  return tags[TAG.cluster] ?? makingFor;
}

function grantsDigest(bucket: S3Bucket): string {
  return sha256(JSON.stringify(grantsOf(bucket))).slice(0, 16);
}

export async function inspectBucket(engine: Engine, ref: BucketRef): Promise<BucketStatus> {
  const { cluster, bucket } = ref;
  const aws = await engine.aws.open(cluster);
  let tags: Tags | undefined;
  try {
    tags = await bucketTags(aws, bucket);
  } catch (error) {
    // A role that may not read tags cannot have made the bucket. The upload will show whether the role can use it.
    if (isAws(error, 'denied') && !ref.makingFor) return 'usable';
    if (!isAws(error, 'PermanentRedirect')) throw error;
    throw RequestError.at('cluster.s3Bucket.name', `bucket ${bucket} is not in ${cluster.region}`);
  }
  if (!tags) return 'absent';
  if (makerOf(tags, ref) !== cluster.name) return 'usable';
  const wanted = cluster.s3Bucket ?? { name: bucket };
  const needsGrants = grantsOf(wanted).length > 0 && tags[TAG.grants] !== grantsDigest(wanted);
  return !tags[TAG.grants] || needsGrants ? 'unfinished' : 'usable';
}

/** Returns false if someone else in the account has made the bucket since it was found absent. */
export async function createBucket(engine: Engine, { cluster, bucket }: BucketRef): Promise<boolean> {
  const aws = await engine.aws.open(cluster);
  const LocationConstraint = aws.region as BucketLocationConstraint;
  const where = aws.region === 'us-east-1' ? {} : { CreateBucketConfiguration: { LocationConstraint } };
  try {
    await aws.clients.s3.send(new CreateBucketCommand({ Bucket: bucket, ...where }));
    return true;
  } catch (error) {
    if (isAws(error, 'BucketAlreadyOwnedByYou')) return !isFirstAttempt();
    if (!isAws(error, 'BucketAlreadyExists')) return blaming('cluster.s3Bucket.name')(error);
    const message = `${bucket} is taken by another account, and bucket names are global: choose another`;
    throw new RequestError([{ path: 'cluster.s3Bucket.name', message }], error.code);
  }
}

/** The cluster's tag goes on first, to mark the bucket as the engine's. The grants' tag marks it finished. */
export async function secureBucket(engine: Engine, { cluster, bucket: name }: BucketRef): Promise<void> {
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
      // A new bucket is already private and encrypted, and some organisations deny these calls, so a denial is
      // harmless. With a KMS key, each upload names the key itself.
      await s3
        .send(new PutPublicAccessBlockCommand({ ...target, PublicAccessBlockConfiguration: BLOCK_ALL }))
        .catch(ignoring('denied'));
      await s3
        .send(new PutBucketEncryptionCommand({ ...target, ServerSideEncryptionConfiguration: encryption(bucket) }))
        .catch(ignoring('denied'));
    }
    await putPolicy(engine, aws, bucket);
    await putTags({ ...tags, [TAG.grants]: grantsDigest(bucket) });
  } catch (error) {
    // S3 can take a moment to know a new bucket.
    if (isAws(error, 'NoSuchBucket')) throw new AwsError(error.action, 'Unavailable', error.awsMessage);
    throw error instanceof AwsError && !error.isTransient ? toError(failureFor(error, 'cluster.s3Bucket')) : error;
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
  const { s3, offline } = aws.clients;
  const endpoint = await endpointOf(new GetBucketPolicyCommand(target), (command) => offline.s3.send(command));
  const current = await s3.send(new GetBucketPolicyCommand(target)).catch(ignoring('NoSuchBucketPolicy'));
  const policy = JSON.parse(current?.Policy ?? '{}') as { Statement?: Statement | Statement[] };
  const existing = [policy.Statement ?? []].flat();
  const input = { bucket, account: aws.account, partition: aws.partition, requireTls: endpoint.startsWith('https:') };

  // S3 calls a policy malformed until it knows a role that was made moments ago.
  const giveUpAt = Date.now() + engine.settings.iamWaitMs;
  await keepTrying(engine, { deadline: Infinity, maxErrors: 1 }, async () => {
    const roleArns = new Map<string, string | undefined>();
    for (const profile of grantsOf(bucket).flatMap(({ profiles }) => profiles))
      roleArns.set(profile, await roleOf(aws, profile));
    const statements = policyStatements({ ...input, roleArns }, existing);
    if (statements.length === 0) return;
    const Policy = JSON.stringify({ Version: '2012-10-17', Statement: statements });
    await s3.send(new PutBucketPolicyCommand({ ...target, Policy })).catch((error: unknown) => {
      throw isAws(error, 'MalformedPolicy') && Date.now() < giveUpAt ? new NotYet(error.message) : error;
    });
  });
}

/** Returns the ARN of the profile's role, or `undefined` if IAM does not give it. */
async function roleOf(aws: Aws, profile: string): Promise<string | undefined> {
  try {
    const command = new GetInstanceProfileCommand({ InstanceProfileName: profile.split('/').at(-1) });
    return (await aws.clients.iam.send(command)).InstanceProfile?.Roles?.[0]?.Arn;
  } catch (error) {
    // IAM can be out of reach for good: a private network has no route to it, and it refuses some session tokens.
    if (error instanceof AwsError && !(error.isTransient && isFirstAttempt()) && !isAws(error, 'throttled'))
      return undefined;
    throw error;
  }
}

/** Returns the buckets whose tags say that the engine made them for this cluster. */
export function ownBuckets(engine: Engine, ref: ClusterRef, buckets: string[]): Promise<string[]> {
  return readPromptly(engine, ref, async ({ aws }) => {
    const tags = await Promise.all(
      buckets.map((bucket) => bucketTags(aws, bucket).catch(ignoring('denied', 'PermanentRedirect'))),
    );
    return buckets.filter((_, index) => tags[index]?.[TAG.cluster] === ref.cluster.name);
  });
}
