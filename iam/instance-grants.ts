import type { S3Bucket } from '../contract/schemas/cluster.js';
import type { Grant } from './documents.js';
import type { IamFeature } from './features.js';
import { FOR_READING, keyGrants } from './key-grants.js';
import type { Scope } from './scope.js';

/** What a booting machine needs, to read its own bootstrap data. */
export function instanceGrants(scope: Scope, bucket?: S3Bucket): Partial<Record<IamFeature, Grant[]>> {
  const { objects, secrets, parameters } = scope;
  const { presignedURLDuration, kmsKeyId } = bucket ?? {};
  return {
    'secrets-manager': [
      { sid: 'Secrets', actions: ['secretsmanager:DeleteSecret', 'secretsmanager:GetSecretValue'], on: [secrets] },
    ],
    'ssm-parameter-store': [
      { sid: 'Parameters', actions: ['ssm:DeleteParameter', 'ssm:GetParameter'], on: [parameters] },
    ],
    // A presigned URL reads with the permissions of its signer.
    ...(!presignedURLDuration && {
      s3: [
        { sid: 'ControlPlaneOnly', actions: ['s3:GetObject'], on: [objects.controlPlane] },
        { sid: 'NodesOnly', actions: ['s3:GetObject'], on: [objects.node] },
      ],
      kms: kmsKeyId ? keyGrants(scope, FOR_READING, [kmsKeyId]) : [],
    }),
  };
}
