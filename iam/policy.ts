import type { S3Bucket } from '../contract/schemas/cluster.js';
import type { Role } from '../contract/schemas/requests.js';
import { ROLE_TAG } from '../contract/tags.js';
import { type Grant, MAX_POLICY_CHARACTERS, type PolicyDocument, policyOf, sizeOf, splitToFit } from './documents.js';
import { IAM_FEATURES, type IamFeature } from './features.js';
import { FOR_READING, keyGrants } from './key-grants.js';
import { type Scope, scopeOf, type Subject } from './scope.js';
import { workerGrants } from './worker-grants.js';

export interface IamPolicies {
  /** For the worker's own credentials or, with `cluster.identity`, for that role. */
  worker: PolicyDocument;
  /** When `worker` is too long for a managed policy: several that fit, to attach in its place. */
  workerParts?: PolicyDocument[];
  /** With `cluster.identity`, all that the worker's own credentials need. */
  assumeRole?: PolicyDocument;
  /** For the role of each kind of instance. The two must be different roles. */
  controlPlane?: PolicyDocument;
  node?: PolicyDocument;
  /** What stays wide, and what was assumed. */
  notes: string[];
}

export function iamPolicies({ features, ...subject }: Subject & { features: readonly IamFeature[] }): IamPolicies {
  const { name, identity, s3Bucket } = subject.cluster ?? {};
  const scope = scopeOf(subject);
  const wanted = IAM_FEATURES.filter((feature) => features.includes(feature));
  const byFeature = workerGrants(scope);
  const forWorker = [...byFeature.always, ...wanted.flatMap((feature) => byFeature[feature])];
  const policyFor = (role: Role): PolicyDocument | undefined => {
    const grants = wanted.flatMap((feature) => instanceGrants(scope, role, s3Bucket)[feature] ?? []);
    return grants.length > 0 ? policyOf(grants) : undefined;
  };
  const worker = policyOf(forWorker);
  const notes = [
    !name && 'No cluster is named, so the policies reach every cluster that Millwright manages. Give -f or --cluster.',
    ...forWorker.map(({ note }) => note),
    !wanted.includes('any-ebs-key') &&
      scope.keys.disks.length > 0 &&
      'DiskKeys: an image that is encrypted under a key which the request does not name needs --feature any-ebs-key.',
  ];
  return {
    worker,
    ...(sizeOf(worker) > MAX_POLICY_CHARACTERS && { workerParts: splitToFit(worker) }),
    ...(identity && {
      assumeRole: policyOf([{ sid: 'AssumeRole', actions: ['sts:AssumeRole'], on: [identity.roleArn] }]),
    }),
    controlPlane: policyFor('control-plane'),
    node: policyFor('node'),
    notes: [...new Set(notes.filter((note) => typeof note === 'string'))],
  };
}

/** What a booting machine needs to read its bootstrap data, and no data of the other role's. */
function instanceGrants(scope: Scope, role: Role, bucket?: S3Bucket): Partial<Record<IamFeature, Grant[]>> {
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
