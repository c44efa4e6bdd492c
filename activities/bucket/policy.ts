import type { S3Bucket } from '../../contract/schemas/cluster.js';

export interface Statement {
  Sid?: string;
  Principal?: '*' | { AWS?: string | string[] };
  [field: string]: unknown;
}

export interface PolicyInput {
  bucket: S3Bucket;
  account: string;
  partition: string;
  /** False for an endpoint that is plain HTTP, where the statement would deny everything. */
  requireTls: boolean;
  /** Each profile's role, where it is known. */
  roleArns?: Map<string, string | undefined>;
}

const SID_PREFIX = 'Millwright';
const CONTROL_PLANE = { sid: 'ControlPlane', prefix: 'control-plane' };
const NODES = { sid: 'Nodes', prefix: 'node' };
const READERS = [CONTROL_PLANE, NODES];

/** A digest of this is stored on buckets, so its shape is fixed. */
export function grantsOf(bucket: S3Bucket): { sid: string; prefix: string; profiles: string[] }[] {
  // A presigned URL reads as its signer, and the roles need not exist yet.
  if (bucket.presignedURLDuration) return [];
  const { controlPlaneIAMInstanceProfile: controlPlane, nodesIAMInstanceProfiles: nodes = [] } = bucket;
  return [
    { ...CONTROL_PLANE, profiles: controlPlane ? [controlPlane] : [] },
    { ...NODES, profiles: nodes },
  ].filter(({ profiles }) => profiles.length > 0);
}

/** A role that has been deleted shows as its bare id, which S3 would refuse to take back. */
function granteesOf({ Principal = '*' }: Statement = {}): string[] {
  return Principal === '*' ? [] : [Principal.AWS ?? []].flat().filter((grantee) => grantee.startsWith('arn:'));
}

/** `existing`, with the engine's statements added. Whoever an earlier caller let read keeps that right. */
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
  const wanted = grantsOf(bucket);
  for (const { sid, prefix } of READERS) {
    const profiles = wanted.find((grant) => grant.sid === sid)?.profiles ?? [];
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
  const rewritten = [...READERS.map(({ sid }) => SID_PREFIX + sid), ...ours.map(({ Sid }) => Sid)];
  return [...existing.filter(({ Sid }) => !rewritten.includes(Sid)), ...ours];
}
