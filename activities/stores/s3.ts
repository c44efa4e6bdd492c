import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectVersionsCommand,
  type ListObjectVersionsOutput,
  PutObjectCommand,
} from '@aws-sdk/client-s3';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import type { StoredObject } from '../../model/resources.js';
import { ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Remover } from '../runtime/remover.js';
import { tryEach } from './chunk-store.js';

/** Names the bucket and its expected owner in a call, so that S3 refuses a bucket of another account. */
export function ownBucket(aws: Aws, Bucket: string): { Bucket: string; ExpectedBucketOwner: string } {
  return { Bucket, ExpectedBucketOwner: aws.account };
}

export async function putObject(
  aws: Aws,
  { bucket, key }: StoredObject,
  data: Buffer,
  kmsKeyId?: string,
): Promise<void> {
  const command = new PutObjectCommand({
    ...ownBucket(aws, bucket),
    Key: key,
    Body: data,
    // In a versioned bucket, each retry would otherwise add a version.
    IfNoneMatch: '*',
    ...(kmsKeyId && { ServerSideEncryption: 'aws:kms', SSEKMSKeyId: kmsKeyId }),
  });
  await aws.clients.s3.send(command).catch(ignoring('PreconditionFailed'));
}

/** The URL expires with the credentials that sign it, which can be before `durationMs` is over. */
export async function presign(aws: Aws, { bucket, key }: StoredObject, durationMs: number): Promise<string> {
  await aws.credentialsLasting(durationMs);
  const command = new GetObjectCommand({ Bucket: bucket, Key: key });
  return getSignedUrl(aws.clients.offline.s3, command, { expiresIn: Math.ceil(durationMs / 1000) });
}

interface ObjectVersion {
  key: string;
  versionId?: string;
  isMarker: boolean;
}

interface NamedBucket {
  Bucket: string;
  ExpectedBucketOwner?: string;
}

/** Every version and delete marker under the prefix. */
export function listVersions(aws: Aws, bucket: string, prefix: string): Promise<ObjectVersion[]> {
  return versionsIn(aws, ownBucket(aws, bucket), prefix);
}

/** The SDK has no paginator for this call. */
async function versionsIn(aws: Aws, bucket: NamedBucket, Prefix: string): Promise<ObjectVersion[]> {
  const versions: ObjectVersion[] = [];
  let page: ListObjectVersionsOutput = {};
  do {
    const from = { KeyMarker: page.NextKeyMarker, VersionIdMarker: page.NextVersionIdMarker };
    page = await aws.clients.s3.send(new ListObjectVersionsCommand({ ...bucket, Prefix, ...from }));
    const { Versions = [], DeleteMarkers = [] } = page;
    for (const { Key = '', VersionId } of Versions) versions.push({ key: Key, versionId: VersionId, isMarker: false });
    for (const { Key = '', VersionId } of DeleteMarkers)
      versions.push({ key: Key, versionId: VersionId, isMarker: true });
  } while (page.IsTruncated);
  return versions;
}

/** Deletes every version of the object. Only a versioned bucket is listed, so others need no permission to list. */
export async function deleteAllVersions(
  aws: Aws,
  object: NamedBucket & { Key: string },
): Promise<'deleted' | 'already-gone'> {
  const { DeleteMarker, VersionId: markerId } = await aws.clients.s3.send(new DeleteObjectCommand(object));
  if (!DeleteMarker && !markerId) return 'deleted';
  const { Key, ...bucket } = object;
  const versions = (await versionsIn(aws, bucket, Key)).filter(({ key }) => key === Key);
  await tryEach(versions, async ({ versionId: VersionId }) => {
    await aws.clients.s3.send(new DeleteObjectCommand({ ...object, VersionId })).catch(ignoring('not-found'));
  });
  return versions.some(({ isMarker }) => !isMarker) ? 'deleted' : 'already-gone';
}

export const objectRemover: Remover<StoredObject> =
  ({ aws }, { bucket, key }) =>
  () =>
    deleteAllVersions(aws, { ...ownBucket(aws, bucket), Key: key });
