import { candidateSpecs } from '../contract/candidates.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { MachineEntry } from '../contract/schemas/requests.js';
import { storeFor } from '../contract/stores.js';
import { SECRET_ROOTS } from '../model/stored-names.js';
import { TAG } from '../model/tags.js';

export const IAM_FEATURES = [
  's3',
  's3-uri',
  'secrets-manager',
  'ssm-parameter-store',
  'instance-profile',
  'image-lookup',
  'eks-image',
  'load-balancers',
  'elastic-ip',
  'dedicated-host',
  'spot',
  'kms',
  'adopt',
  'force',
  'search',
] as const;

export type IamFeature = (typeof IAM_FEATURES)[number];

export interface PolicyStatement {
  Sid: string;
  Effect: 'Allow';
  Action: string[];
  Resource: string[];
  Condition?: Record<string, Record<string, string | string[]>>;
}

export interface PolicyDocument {
  Version: '2012-10-17';
  Statement: PolicyStatement[];
}

/** What these requests use. `force` is never implied: it is asked for by a delete. */
export function featuresOf(cluster: Partial<Cluster> | undefined, machines: MachineEntry[]): IamFeature[] {
  const launched = machines.filter(({ adopt }) => !adopt);
  const specs = launched.flatMap(candidateSpecs);
  const stores = launched.map(({ bootstrap, spec }) =>
    storeFor(bootstrap?.format ?? (spec.ignition ? 'ignition' : 'cloud-init'), spec),
  );
  const volumes = specs.flatMap(({ rootVolume, nonRootVolumes = [] }) => [rootVolume ?? [], nonRootVolumes].flat());
  const used: Record<IamFeature, unknown> = {
    s3: cluster?.s3Bucket ?? stores.includes('s3'),
    's3-uri': machines.some(({ bootstrap }) => bootstrap?.s3Uri),
    'secrets-manager': stores.includes('secrets-manager'),
    'ssm-parameter-store': stores.includes('ssm-parameter-store'),
    'instance-profile': specs.some((spec) => spec.iamInstanceProfile),
    'image-lookup': specs.some(({ ami }) => !ami?.id),
    'eks-image': specs.some(({ ami }) => !ami?.id && ami?.eksLookupType),
    'load-balancers': [cluster?.controlPlaneTargetGroups, cluster?.controlPlaneClassicLoadBalancers].some(
      (list) => list?.length,
    ),
    'elastic-ip': specs.some((spec) => spec.elasticIpPool),
    'dedicated-host': specs.some((spec) => spec.dynamicHostAllocation),
    spot: specs.some((spec) => spec.spotMarketOptions ?? spec.marketType === 'Spot'),
    kms: cluster?.s3Bucket?.kmsKeyId ?? volumes.some(({ encryptionKey }) => encryptionKey),
    adopt: machines.some(({ adopt }) => adopt),
    force: false,
    search: true,
  };
  return IAM_FEATURES.filter((feature) => used[feature]);
}

type Grant = [sid: string, actions: string, resources: string[], condition?: PolicyStatement['Condition']];

/** The ARNs and conditions that narrow a policy to one cluster, or to any that the engine manages. */
interface Scope extends Record<'objects' | 'secrets' | 'parameters' | 'eksParameters' | 'balancers', string[]> {
  partition: string;
  bucket: string;
  ec2: (...types: string[]) => string[];
  ifOurs: PolicyStatement['Condition'];
  ifTaggedAsOurs: PolicyStatement['Condition'];
}

const PARTITIONS: [regionPrefix: string, partition: string][] = [
  ['cn-', 'aws-cn'],
  ['us-gov-', 'aws-us-gov'],
  ['us-iso-', 'aws-iso'],
  ['us-isob-', 'aws-iso-b'],
  ['eu-isoe-', 'aws-iso-e'],
  ['us-isof-', 'aws-iso-f'],
  ['eusc-', 'aws-eusc'],
];

function scopeOf(cluster: Partial<Cluster> | undefined): Scope {
  const {
    name = '*',
    region = '*',
    s3Bucket,
    controlPlaneTargetGroups,
    controlPlaneClassicLoadBalancers,
  } = cluster ?? {};
  const partition = PARTITIONS.find(([prefix]) => region.startsWith(prefix))?.[1] ?? 'aws';
  const arn = (service: string, resource: string): string => `arn:${partition}:${service}:${region}:*:${resource}`;
  const bucket = `arn:${partition}:s3:::${s3Bucket?.name ?? '*'}`;
  const balancers = [
    ...(controlPlaneTargetGroups ?? []).map((group) => group.arn),
    ...(controlPlaneClassicLoadBalancers ?? []).map((balancer) =>
      arn('elasticloadbalancing', `loadbalancer/${balancer}`),
    ),
  ];
  return {
    partition,
    bucket,
    ec2: (...types: string[]): string[] => types.map((type) => arn('ec2', `${type}/*`)),
    objects: ['control-plane', 'node'].map((role) => `${bucket}/${role}/*/millwright/${name}/*`),
    secrets: [arn('secretsmanager', `secret:${SECRET_ROOTS['secrets-manager']}/${name}/*`)],
    parameters: [arn('ssm', `parameter${SECRET_ROOTS['ssm-parameter-store']}/${name}/*`)],
    eksParameters: [`arn:${partition}:ssm:${region}::parameter/aws/service/eks/optimized-ami/*`],
    balancers: balancers.length > 0 ? balancers : ['*'],
    ifOurs: { StringLike: { [`aws:ResourceTag/${TAG.cluster}`]: name } },
    ifTaggedAsOurs: { StringLike: { [`aws:RequestTag/${TAG.cluster}`]: name } },
  };
}

function workerGrants(scope: Scope): Record<IamFeature | 'always', Grant[]> {
  const { ec2, ifOurs, ifTaggedAsOurs, partition } = scope;
  const tagOn = (action: string): PolicyStatement['Condition'] => ({ StringEquals: { 'ec2:CreateAction': action } });
  return {
    always: [
      [
        'Look',
        'ec2:DescribeImages ec2:DescribeInstances ec2:DescribeNetworkInterfaces ec2:DescribeSecurityGroups ec2:DescribeSubnets',
        ['*'],
      ],
      ['Launch', 'ec2:RunInstances', ec2('instance'), ifTaggedAsOurs],
      [
        'LaunchWith',
        'ec2:RunInstances',
        [
          ...ec2('capacity-reservation', 'dedicated-host', 'image', 'key-pair', 'network-interface', 'placement-group'),
          ...ec2('security-group', 'snapshot', 'spot-instances-request', 'subnet', 'volume'),
        ],
      ],
      ['TagAtLaunch', 'ec2:CreateTags', ec2('instance', 'network-interface', 'volume'), tagOn('RunInstances')],
      ['Terminate', 'ec2:TerminateInstances', ec2('instance'), ifOurs],
    ],
    s3: [
      [
        'Bucket',
        's3:CreateBucket s3:DeleteBucket s3:GetBucketPolicy s3:GetBucketTagging s3:ListBucketVersions s3:PutBucketPolicy s3:PutBucketPublicAccessBlock s3:PutBucketTagging s3:PutEncryptionConfiguration',
        [scope.bucket],
      ],
      // A presigned URL reads with the permissions of its signer.
      ['Objects', 's3:DeleteObject s3:DeleteObjectVersion s3:GetObject s3:PutObject', scope.objects],
    ],
    's3-uri': [['SourceObjects', 's3:GetObject', [`arn:${partition}:s3:::*/*`]]],
    'secrets-manager': [
      ['Secrets', 'secretsmanager:CreateSecret secretsmanager:DeleteSecret secretsmanager:TagResource', scope.secrets],
    ],
    'ssm-parameter-store': [
      ['Parameters', 'ssm:AddTagsToResource ssm:DeleteParameters ssm:PutParameter', scope.parameters],
    ],
    'instance-profile': [
      [
        'PassRole',
        'iam:PassRole',
        [`arn:${partition}:iam::*:role/*`],
        { StringLike: { 'iam:PassedToService': 'ec2.amazonaws.com*' } },
      ],
    ],
    'image-lookup': [['Architectures', 'ec2:DescribeInstanceTypes', ['*']]],
    'eks-image': [['EksImages', 'ssm:GetParameter', scope.eksParameters]],
    'load-balancers': [
      [
        'Balancers',
        'elasticloadbalancing:DeregisterInstancesFromLoadBalancer elasticloadbalancing:DeregisterTargets elasticloadbalancing:RegisterInstancesWithLoadBalancer elasticloadbalancing:RegisterTargets',
        scope.balancers,
      ],
    ],
    'elastic-ip': [
      ['FindAddresses', 'ec2:DescribeAddresses', ['*']],
      ['AllocateAddress', 'ec2:AllocateAddress', ec2('elastic-ip', 'ipv4pool-ec2')],
      ['TagAddress', 'ec2:CreateTags', ec2('elastic-ip'), tagOn('AllocateAddress')],
      ['UseAddress', 'ec2:AssociateAddress ec2:ReleaseAddress', ec2('elastic-ip', 'instance'), ifOurs],
      ['AddressOnInterface', 'ec2:AssociateAddress', ec2('network-interface')],
    ],
    'dedicated-host': [
      ['FindHosts', 'ec2:DescribeHosts', ['*']],
      ['AllocateHost', 'ec2:AllocateHosts', ec2('dedicated-host'), ifTaggedAsOurs],
      ['TagHost', 'ec2:CreateTags', ec2('dedicated-host'), tagOn('AllocateHosts')],
      ['ReleaseHost', 'ec2:ReleaseHosts', ec2('dedicated-host'), ifOurs],
    ],
    spot: [
      [
        'SpotRole',
        'iam:CreateServiceLinkedRole',
        ['*'],
        { StringEquals: { 'iam:AWSServiceName': 'spot.amazonaws.com' } },
      ],
    ],
    kms: [
      [
        'Keys',
        'kms:CreateGrant kms:Decrypt kms:DescribeKey kms:GenerateDataKey kms:GenerateDataKeyWithoutPlaintext kms:ReEncrypt*',
        ['*'],
        viaServices,
      ],
    ],
    adopt: [
      ['Adopt', 'ec2:CreateTags', ec2('instance'), ifTaggedAsOurs],
      ['UndoAdoption', 'ec2:DeleteTags', ec2('instance'), ifOurs],
    ],
    force: [['LiftProtection', 'ec2:ModifyInstanceAttribute', ec2('instance'), ifOurs]],
    search: [
      ['Search', 'ec2:DescribeAddresses ec2:DescribeHosts secretsmanager:ListSecrets ssm:DescribeParameters', ['*']],
    ],
  };
}

const viaServices = { StringLike: { 'kms:ViaService': ['ec2.*.amazonaws.com*', 's3.*.amazonaws.com*'] } };

function instanceGrants(
  { objects, secrets, parameters }: Scope,
  cluster?: Partial<Cluster>,
): Partial<Record<IamFeature, Grant[]>> {
  const isPresigned = cluster?.s3Bucket?.presignedURLDuration !== undefined;
  return {
    s3: isPresigned
      ? []
      : objects.map((arn, index) => [index === 0 ? 'ControlPlaneOnly' : 'NodesOnly', 's3:GetObject', [arn]]),
    kms: isPresigned || !cluster?.s3Bucket?.kmsKeyId ? [] : [['ObjectKey', 'kms:Decrypt', ['*'], viaServices]],
    'secrets-manager': [['Secrets', 'secretsmanager:DeleteSecret secretsmanager:GetSecretValue', secrets]],
    'ssm-parameter-store': [['Parameters', 'ssm:DeleteParameter ssm:GetParameter', parameters]],
  };
}

function policyOf(grants: Grant[]): PolicyDocument {
  const Statement = grants.map(([Sid, actions, Resource, Condition]): PolicyStatement => ({
    Sid,
    Effect: 'Allow',
    Action: actions.split(' '),
    Resource,
    ...(Condition && { Condition }),
  }));
  return { Version: '2012-10-17', Statement };
}

export interface IamPolicies {
  /** For the worker's own credentials or, with `cluster.identity`, for that role. */
  worker: PolicyDocument;
  /** With `cluster.identity`, all that the worker's own credentials need. */
  assumeRole?: PolicyDocument;
  instance?: PolicyDocument;
}

export function iamPolicies({
  features,
  cluster,
}: {
  features: readonly IamFeature[];
  cluster?: Partial<Cluster>;
}): IamPolicies {
  const scope = scopeOf(cluster);
  const wanted = IAM_FEATURES.filter((feature) => features.includes(feature));
  const forWorker = workerGrants(scope);
  const forInstance = wanted.flatMap((feature) => instanceGrants(scope, cluster)[feature] ?? []);
  return {
    worker: policyOf([...forWorker.always, ...wanted.flatMap((feature) => forWorker[feature])]),
    ...(cluster?.identity && { assumeRole: policyOf([['AssumeRole', 'sts:AssumeRole', [cluster.identity.roleArn]]]) }),
    ...(forInstance.length > 0 && { instance: policyOf(forInstance) }),
  };
}
