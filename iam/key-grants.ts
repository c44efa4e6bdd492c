import type { Grant } from './documents.js';
import { distinct, type Scope } from './scope.js';

/** What an AWS service does with a KMS key on the role's behalf. The role may not use the key directly. */
interface KeyUse {
  sid: string;
  service: string;
  actions: string[];
}

export const FOR_DISKS: KeyUse = {
  sid: 'DiskKeys',
  service: 'ec2',
  actions: ['kms:CreateGrant', 'kms:Decrypt', 'kms:DescribeKey', 'kms:GenerateDataKey*', 'kms:ReEncrypt*'],
};
const FOR_BUCKET: KeyUse = { sid: 'BucketKey', service: 's3', actions: ['kms:Decrypt', 'kms:GenerateDataKey'] };
export const FOR_SNAPSHOTS: KeyUse = { ...FOR_BUCKET, sid: 'SnapshotKey' };
export const FOR_READING: KeyUse = { sid: 'ObjectKey', service: 's3', actions: ['kms:Decrypt'] };

/** Grants the keys that the request names, or every key if it names none. */
export function namedKeyGrants(scope: Scope): Grant[] {
  const bucket = distinct([scope.cluster.s3Bucket?.kmsKeyId]);
  const disks = scope.diskKeys;
  return [
    ...(bucket.length > 0 || disks.length === 0 ? keyGrants(scope, FOR_BUCKET, bucket) : []),
    ...(disks.length > 0 || bucket.length === 0 ? keyGrants(scope, FOR_DISKS, disks) : []),
  ];
}

export function keyGrants({ arn, region }: Scope, { sid, service, actions }: KeyUse, keys: string[]): Grant[] {
  const anyKey = [arn('kms', 'key/*')];
  const when = { StringLike: { 'kms:ViaService': `${service}.${region}.amazonaws.com*` } };
  if (keys.length === 0) {
    const note = `${sid}: ${service.toUpperCase()} may use any KMS key for this role, if the key's own policy allows.`;
    return [{ sid, actions, on: anyKey, when, note }];
  }

  // An alias in `Resource` grants nothing on its key, so aliases go in a condition.
  const aliases = keys.flatMap((key) => /alias\/.+/.exec(key) ?? []);
  const byAlias = { ...when, 'ForAnyValue:StringEquals': { 'kms:ResourceAliases': aliases } };
  const ids = keys
    .filter((key) => !key.includes('alias/'))
    .map((key) => (key.startsWith('arn:') ? key : arn('kms', `key/${key}`)));
  return [
    ...(ids.length > 0 ? [{ sid, actions, on: ids, when }] : []),
    ...(aliases.length > 0 ? [{ sid: `${sid}ByAlias`, actions, on: anyKey, when: byAlias }] : []),
  ];
}
