import type { S3Bucket } from '../../contract/schemas/cluster.js';

export interface Statement {
  Sid?: string;
  Principal?: '*' | { AWS?: string | string[] };
  [field: string]: unknown;
}

interface PolicyInput {
  bucket: S3Bucket;
  account: string;
  partition: string;
  /** False for an endpoint that is plain HTTP, where the statement would deny everything. */
  requireTls: boolean;
  /** Each profile's role, where it is known. */
  roleArns?: Map<string, string | undefined>;
}

const SID_PREFIX = 'Millwright';

interface Readers {
  sid: string;
  prefix: string;
  profiles: string[];
}

/** The instance profiles that may read each prefix. Buckets store a digest of this, so its shape is fixed. */
function readersOf(bucket: S3Bucket): Readers[] {
  // A presigned URL reads with its signer's permissions, so the instances need none, and their roles need not exist.
  const profiles: Partial<S3Bucket> = bucket.presignedURLDuration ? {} : bucket;
  const { controlPlaneIAMInstanceProfile: controlPlane, nodesIAMInstanceProfiles: nodes = [] } = profiles;
  return [
    { sid: 'ControlPlane', prefix: 'control-plane', profiles: controlPlane ? [controlPlane] : [] },
    { sid: 'Nodes', prefix: 'node', profiles: nodes },
  ];
}

export function grantsOf(bucket: S3Bucket): Readers[] {
  return readersOf(bucket).filter(({ profiles }) => profiles.length > 0);
}

/** Leaves out deleted roles. A policy shows each as a bare id, which S3 refuses when the policy is written back. */
function granteesOf({ Principal = '*' }: Statement = {}): string[] {
  return Principal === '*' ? [] : [Principal.AWS ?? []].flat().filter((grantee) => grantee.startsWith('arn:'));
}

/** Returns `existing` with the engine's statements added. Roles that an earlier request let read keep that right. */
export function policyStatements(
  { bucket, account, partition, requireTls, roleArns }: PolicyInput,
  existing: Statement[] = [],
): Statement[] {
  const bucketArn = `arn:${partition}:s3:::${bucket.name}`;
  // As in CAPA, a role that is not known is taken to have its profile's name.
  const roleOf = (profile: string): string =>
    roleArns?.get(profile) ?? `arn:${partition}:iam::${account}:role/${profile}`;
  const granted = (sid: string): string[] => granteesOf(existing.find(({ Sid }) => Sid === SID_PREFIX + sid));
  const ours: Statement[] = [];
  const readers = readersOf(bucket);
  for (const { sid, prefix, profiles } of readers) {
    const roles = [...new Set([...granted(sid), ...profiles.map(roleOf)])];
    if (roles.length === 0) continue;
    ours.push({
      Sid: SID_PREFIX + sid,
      Effect: 'Allow',
      Principal: { AWS: roles },
      Action: 's3:GetObject',
      Resource: `${bucketArn}/${prefix}/*`,
    });
  }
  if (requireTls) {
    ours.push({
      Sid: `${SID_PREFIX}TlsOnly`,
      Effect: 'Deny',
      Principal: '*',
      Action: 's3:*',
      Resource: [bucketArn, `${bucketArn}/*`],
      Condition: { Bool: { 'aws:SecureTransport': 'false' } },
    });
  }
  const rewritten = [...readers.map(({ sid }) => SID_PREFIX + sid), ...ours.map(({ Sid }) => Sid)];
  return [...existing.filter(({ Sid }) => !rewritten.includes(Sid)), ...ours];
}
