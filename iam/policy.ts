import type { Role } from '../contract/schemas/requests.js';
import { ROLE_TAG } from '../contract/core/ec2.js';
import { type Grant, MAX_POLICY_CHARACTERS, type PolicyDocument, policyOf, sizeOf, splitToFit } from './documents.js';
import { IAM_FEATURES, type IamFeature } from './features.js';
import { FOR_READING, keyGrants } from './key-grants.js';
import { type Scope, scopeOf, type Subject } from './scope.js';
import { workerGrants } from './worker-grants.js';

interface IamPolicies {
  /** For the worker's own credentials or, with `cluster.identity`, for that role. */
  worker: PolicyDocument;
  /** When `worker` is too long for a managed policy: several that fit, to attach in its place. */
  workerParts?: PolicyDocument[];
  /** With `cluster.identity`, all that the worker's own credentials need. */
  assumeRole?: PolicyDocument;
  /** For the role of each kind of instance. The two must be different roles. */
  controlPlane?: PolicyDocument;
  node?: PolicyDocument;
  /** Where the policies are wider than the request, and what they assume. */
  notes: string[];
}

export function iamPolicies({ features, ...subject }: Subject & { features: readonly IamFeature[] }): IamPolicies {
  const { name, identity } = subject.cluster ?? {};
  const scope = scopeOf(subject);
  const wanted = IAM_FEATURES.filter((feature) => features.includes(feature));
  const byFeature = workerGrants(scope);
  const forWorker = [...byFeature.always, ...wanted.flatMap((feature) => byFeature[feature])];
  const policyFor = (role: Role): PolicyDocument | undefined => {
    const grants = wanted.flatMap((feature) => instanceGrants(scope, role)[feature] ?? []);
    return grants.length > 0 ? policyOf(grants) : undefined;
  };
  const worker = policyOf(forWorker);
  const notes = [
    !name && 'No cluster is named, so the policies reach every cluster that Millwright manages. Give -f or --cluster.',
    ...forWorker.map(({ note }) => note),
    !wanted.includes('any-ebs-key') &&
      scope.diskKeys.length > 0 &&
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

/** Lets a booting machine read its own role's bootstrap data, and not the other role's. */
function instanceGrants(scope: Scope, role: Role): Partial<Record<IamFeature, Grant[]>> {
  const { objects, secrets, parameters } = scope;
  const { presignedURLDuration, kmsKeyId } = scope.cluster.s3Bucket ?? {};
  // A secret's name does not show the machine's role, so the policy goes by the role's tag.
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
    // A presigned URL reads with its signer's permissions, so the instance then needs none in S3.
    ...(!presignedURLDuration && {
      s3: [{ sid: 'Objects', actions: ['s3:GetObject'], on: [objects[role]] }],
      kms: kmsKeyId ? keyGrants(scope, FOR_READING, [kmsKeyId]) : [],
    }),
  };
}
