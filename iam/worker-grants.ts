import { TAG } from '../model/tags.js';
import type { Condition, Grant } from './documents.js';
import type { IamFeature } from './features.js';
import { FOR_DISKS, keyGrants, namedKeyGrants } from './key-grants.js';
import type { Scope } from './scope.js';

type Grants<Name extends string> = Record<Name, Grant[]>;

/** What the worker needs for each feature. */
export function workerGrants(scope: Scope): Grants<IamFeature | 'always'> {
  const { ec2, make, manage } = ec2Grants(scope);
  return {
    always: [
      look('ec2', 'DescribeAvailabilityZones DescribeImages DescribeInstances DescribeInstanceStatus'),
      look('ec2', 'DescribeNetworkInterfaces DescribeSecurityGroups DescribeSubnets DescribeVolumes'),
      ...make('RunInstances', 'instance'),
      {
        sid: 'LaunchWith',
        actions: ['ec2:RunInstances'],
        on: [
          ...ec2('capacity-reservation image key-pair network-interface placement-group'),
          ...ec2('security-group snapshot spot-instances-request subnet volume'),
        ],
        note: 'LaunchWith: a launch may use any image, subnet and security group in the region.',
      },
      // An instance's attributes include its user data, so only the cluster's own may be read.
      manage('DescribeInstanceAttribute TerminateInstances', 'instance'),
    ],
    ...storeGrants(scope),
    'instance-profile': [passRole(scope)],
    'image-lookup': [look('ec2', 'DescribeInstanceTypes')],
    'eks-image': [{ sid: 'Sources', actions: ['ssm:GetParameter'], on: [scope.eksParameters] }],
    'load-balancers': balancerGrants(scope),
    'elastic-ip': [
      look('ec2', 'DescribeAddresses'),
      ...make('AllocateAddress', 'elastic-ip'),
      manage('AssociateAddress CreateTags DisassociateAddress ReleaseAddress', 'elastic-ip instance'),
      {
        sid: 'Address',
        actions: named('ec2', 'AllocateAddress AssociateAddress DisassociateAddress'),
        on: ec2('ipv4pool-ec2 network-interface'),
      },
    ],
    'dedicated-host': [
      look('ec2', 'DescribeHosts'),
      ...make('AllocateHosts', 'dedicated-host'),
      manage('ReleaseHosts', 'dedicated-host'),
    ],
    spot: [
      {
        sid: 'Spot',
        actions: ['iam:CreateServiceLinkedRole'],
        on: ['*'],
        when: { StringEquals: { 'iam:AWSServiceName': 'spot.amazonaws.com' } },
      },
    ],
    kms: namedKeyGrants(scope),
    'any-ebs-key': keyGrants(scope, FOR_DISKS, []),
    adopt: [adopt(scope), manage('DeleteTags', 'instance')],
    force: [manage('ModifyInstanceAttribute', 'instance')],
    search: [
      look('ec2', 'DescribeAddresses DescribeHosts'),
      look('secretsmanager', 'ListSecrets'),
      look('ssm', 'DescribeParameters'),
    ],
    update: [
      manage(
        'CreateTags DeleteTags ModifyInstanceMetadataOptions ModifyNetworkInterfaceAttribute',
        'instance network-interface volume',
      ),
      { sid: 'Groups', actions: ['ec2:ModifyNetworkInterfaceAttribute'], on: ec2('security-group') },
    ],
    diagnose: [
      look('ec2', 'DescribeInstanceTypeOfferings DescribeInstanceTypes DescribeKeyPairs'),
      look('iam', 'GetInstanceProfile'),
      manage('GetConsoleOutput', 'instance'),
    ],
  };
}

function named(service: string, actions: string): string[] {
  return actions.split(' ').map((action) => `${service}:${action}`);
}

function look(service: string, actions: string): Grant {
  return { sid: 'Look', actions: named(service, actions), on: ['*'] };
}

function ifTagged(key: 'RequestTag' | 'ResourceTag', { name }: Scope): Condition {
  return { StringLike: { [`aws:${key}/${TAG.cluster}`]: name } };
}

interface Ec2Grants {
  ec2: (types: string) => string[];
  /** The call must tag what it makes as the cluster's, and may tag nothing that exists. */
  make: (action: string, type: string) => Grant[];
  /** Only on what already has the cluster's tag. */
  manage: (actions: string, types: string) => Grant;
}

function ec2Grants(scope: Scope): Ec2Grants {
  const ec2 = (types: string): string[] => types.split(' ').map((type) => scope.arn('ec2', `${type}/*`));
  const whileMaking = { StringEquals: { 'ec2:CreateAction': ['AllocateAddress', 'AllocateHosts', 'RunInstances'] } };
  return {
    ec2,
    make: (action, type) => [
      { sid: 'Make', actions: [`ec2:${action}`], on: ec2(type), when: ifTagged('RequestTag', scope) },
      { sid: 'Tag', actions: ['ec2:CreateTags'], on: ['*'], when: whileMaking },
    ],
    manage: (actions, types) => ({
      sid: 'Manage',
      actions: named('ec2', actions),
      on: ec2(types),
      when: ifTagged('ResourceTag', scope),
    }),
  };
}

function storeGrants(scope: Scope): Grants<'s3' | 's3-uri' | 'secrets-manager' | 'ssm-parameter-store'> {
  const { bucket, objects, sourceObjects, secrets, parameters } = scope;
  // No action of one store applies to another's resources, so they can share a statement.
  const store = (service: string, actions: string, ...on: string[]): Grant => ({
    sid: 'Data',
    actions: named(service, actions),
    on,
  });
  return {
    s3: [
      {
        ...store('s3', 'CreateBucket DeleteBucket GetBucketPolicy GetBucketTagging ListBucketVersions', bucket),
        note: bucket.endsWith('*') ? "Data: the role may change any bucket's policy. Give --bucket." : undefined,
      },
      store('s3', 'PutBucketPolicy PutBucketPublicAccessBlock PutBucketTagging PutEncryptionConfiguration', bucket),
      // The bucket's policy names the roles of the profiles that may read it.
      look('iam', 'GetInstanceProfile'),
      // A presigned URL reads with the permissions of its signer.
      store('s3', 'DeleteObject DeleteObjectVersion GetObject PutObject', objects.controlPlane, objects.node),
    ],
    's3-uri': [
      {
        sid: 'Sources',
        actions: ['s3:GetObject'],
        ...narrowed(
          sourceObjects,
          scope.globalArn('s3', '*/*'),
          'Sources: the role may read any object in S3. Give -f with the s3Uri.',
        ),
      },
    ],
    'secrets-manager': [store('secretsmanager', 'CreateSecret DeleteSecret TagResource', secrets)],
    'ssm-parameter-store': [store('ssm', 'AddTagsToResource DeleteParameters PutParameter', parameters)],
  };
}

/** What the request names, or else everything, with a note that says so. */
function narrowed(arns: string[], everything: string, note: string): Pick<Grant, 'on' | 'note'> {
  return arns.length > 0 ? { on: arns } : { on: [everything], note };
}

function passRole({ roles, areRolesAssumed, globalArn }: Scope): Grant {
  const assumed =
    'PassRole: a request names profiles, so their roles are taken to be among ' +
    `${roles.map((role) => role.replace(/.*:role\//, '')).join(', ')}. If they have other names, give --pass-role.`;
  const wide = 'PassRole: a machine may be launched as any role that trusts EC2. Give -f or --pass-role.';
  return {
    sid: 'PassRole',
    actions: ['iam:PassRole'],
    when: { StringLike: { 'iam:PassedToService': 'ec2.amazonaws.com*' } },
    note: areRolesAssumed ? assumed : undefined,
    ...narrowed(roles, globalArn('iam', 'role/*'), wide),
  };
}

function adopt(scope: Scope): Grant {
  const wide = 'Adopt: the role may tag any instance as its own, and then terminate it. Give -f with those to adopt.';
  return {
    sid: 'Adopt',
    actions: ['ec2:CreateTags'],
    when: ifTagged('RequestTag', scope),
    ...narrowed(scope.adopted, scope.arn('ec2', 'instance/*'), wide),
  };
}

/** Elastic Load Balancing's guide says that registering needs these reads of EC2, which the engine never makes itself. */
function balancerGrants({ targetGroups, classicBalancers }: Scope): Grant[] {
  const service = 'elasticloadbalancing';
  const all = [...targetGroups, ...classicBalancers];
  const where = narrowed(all, '*', 'Balancers: the role may change the members of any balancer. Give -f.');
  const forGroups = [
    { sid: 'Balancers', actions: named(service, 'DeregisterTargets RegisterTargets'), ...where },
    look(service, 'DescribeTargetGroups DescribeTargetHealth'),
    look('ec2', 'DescribeInternetGateways DescribeVpcs'),
  ];
  const forClassic = [
    {
      sid: 'Balancers',
      actions: named(service, 'DeregisterInstancesFromLoadBalancer RegisterInstancesWithLoadBalancer'),
      ...where,
    },
    look(service, 'DescribeInstanceHealth'),
    look('ec2', 'DescribeAccountAttributes DescribeClassicLinkInstances DescribeVpcClassicLink'),
  ];
  return [
    ...(targetGroups.length > 0 || all.length === 0 ? forGroups : []),
    ...(classicBalancers.length > 0 || all.length === 0 ? forClassic : []),
  ];
}
