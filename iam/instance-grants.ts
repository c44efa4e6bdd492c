import type { S3Bucket } from '../contract/schemas/cluster.js';
import type { Role } from '../contract/schemas/requests.js';
import { ROLE_TAG } from '../contract/tags.js';
import type { Grant } from './documents.js';
import type { IamFeature } from './features.js';
import { FOR_READING, keyGrants } from './key-grants.js';
import type { Scope } from './scope.js';

/** What a booting machine needs to read its bootstrap data, and no data of the other role's. */
export function instanceGrants(scope: Scope, role: Role, bucket?: S3Bucket): Partial<Record<IamFeature, Grant[]>> {
  const { objects, secrets, parameters } = scope;
  const { presignedURLDuration, kmsKeyId } = bucket ?? {};
  // A secret's name does not tell its role, but every release has tagged it with that.
  const when = { StringEquals: { [`aws:ResourceTag/${ROLE_TAG}`]: role } };
  return {
    'secrets-manager': [
      {
        sid: 'Secrets',
        actions: ['secretsmanager:DeleteSecret', 'secretsmanager:GetSecretValue'],
        on: [secrets],
        when,
      },
    ],
    'ssm-parameter-store': [
      { sid: 'Parameters', actions: ['ssm:DeleteParameter', 'ssm:GetParameter'], on: [parameters], when },
    ],
    // A presigned URL reads with the permissions of its signer.
    ...(!presignedURLDuration && {
      s3: [{ sid: 'Objects', actions: ['s3:GetObject'], on: [role === 'node' ? objects.node : objects.controlPlane] }],
      kms: kmsKeyId ? keyGrants(scope, FOR_READING, [kmsKeyId]) : [],
    }),
  };
}
