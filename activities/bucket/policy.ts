import type { S3Bucket } from '../../contract/schemas/cluster.js';

export interface Statement {
  Sid?: string;
  [field: string]: unknown;
}

export interface PolicyInput {
  bucket: S3Bucket;
  account: string;
  partition: string;
  /** False for an endpoint that is plain HTTP, where the statement would deny everything. */
  requireTls: boolean;
}

const SID_PREFIX = 'Millwright';

export function grantsOf(bucket: S3Bucket): { sid: string; prefix: string; profiles: string[] }[] {
  const { controlPlaneIAMInstanceProfile: controlPlane, nodesIAMInstanceProfiles: nodes = [] } = bucket;
  return [
    { sid: 'ControlPlane', prefix: 'control-plane', profiles: controlPlane ? [controlPlane] : [] },
    { sid: 'Nodes', prefix: 'node', profiles: nodes },
  ].filter(({ profiles }) => profiles.length > 0);
}

/** The engine's statements, after any of `existing` that it does not replace. */
export function policyStatements(
  { bucket, account, partition, requireTls }: PolicyInput,
  existing: Statement[] = [],
): Statement[] {
  const bucketArn = `arn:${partition}:s3:::${bucket.name}`;
  // As in CAPA, a profile's role is taken to have the profile's name.
  const ours: Statement[] = grantsOf(bucket).map(({ sid, prefix, profiles }) => ({
    Sid: SID_PREFIX + sid,
    Effect: 'Allow',
    Principal: { AWS: profiles.map((profile) => `arn:${partition}:iam::${account}:role/${profile}`) },
    Action: 's3:GetObject',
    Resource: `${bucketArn}/${prefix}/*`,
  }));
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
  return [...existing.filter(({ Sid }) => !ours.some((statement) => statement.Sid === Sid)), ...ours];
}
