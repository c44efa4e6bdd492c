import type { S3Params } from './call.js';

const VERBS: Record<string, string> = { GET: 'Get', PUT: 'Put', DELETE: 'Delete', HEAD: 'Head', POST: 'Post' };

const SUBRESOURCES = [
  'acl',
  'encryption',
  'lifecycle',
  'location',
  'ownershipControls',
  'policy',
  'tagging',
  'versioning',
];

/** S3 does not send the operation's name. It is the verb, the noun and the subresource, but for these. */
const IRREGULAR: Record<string, string> = {
  PutBucket: 'CreateBucket',
  GetBucket: 'ListObjects',
  PutBucketLifecycle: 'PutBucketLifecycleConfiguration',
  GetBucketLifecycle: 'GetBucketLifecycleConfiguration',
};

export function s3Action(method: string, { bucket, key, query, headers }: S3Params): string {
  if (!bucket) return 'ListBuckets';
  if ('delete' in query) return 'DeleteObjects';
  if ('versions' in query) return 'ListObjectVersions';
  if ('list-type' in query) return 'ListObjectsV2';
  if ('publicAccessBlock' in query) return `${VERBS[method] ?? method}PublicAccessBlock`;
  if ('x-amz-copy-source' in headers) return 'CopyObject';

  const subresource = SUBRESOURCES.find((name) => name in query) ?? '';
  const action = `${VERBS[method] ?? method}${key ? 'Object' : 'Bucket'}${subresource.replace(/^./, (first) => first.toUpperCase())}`;
  return IRREGULAR[action] ?? action;
}
