import { namedInstanceId } from '../contract/spec.js';
import { keysSecretName } from '../model/stored-names.js';
import { TAG } from '../model/tags.js';
import type { Condition, Grant } from './documents.js';
import { type IamFeature, launchedSpecs } from './features.js';
import { FOR_DISKS, FOR_SNAPSHOTS, keyGrants, namedKeyGrants } from './key-grants.js';
import { distinct, type Scope } from './scope.js';

type Grants<Name extends string> = Record<Name, Grant[]>;

/** What the worker needs for each feature. */
export function workerGrants(scope: Scope): Grants<IamFeature | 'always'> {
  const ec2 = (types: string): string[] => types.split(' ').map((type) => scope.arn('ec2', `${type}/*`));
  const whileMaking = { StringEquals: { 'ec2:CreateAction': ['AllocateAddress', 'AllocateHosts', 'RunInstances'] } };
  // The call must give what it makes the cluster's tag, and may tag nothing that already exists.
  const make = (action: string, type: string): Grant[] => [
    { sid: 'Make', actions: [`ec2:${action}`], on: ec2(type), when: ifTagged('RequestTag', scope) },
    { sid: 'Tag', actions: ['ec2:CreateTags'], on: ['*'], when: whileMaking },
  ];
  // Allowed only on resources that already have the cluster's tag.
  const manage = (actions: string, types: string): Grant => ({
    sid: 'Manage',
    actions: named('ec2', actions),
    on: ec2(types),
    when: ifTagged('ResourceTag', scope),
  });
  const eksParameters = scope.arn('ssm', 'parameter/aws/service/eks/optimized-ami/*', '');
  const readSpotNotices = read('ec2', 'DescribeSpotInstanceRequests');
  return {
    always: [
      read(
        'ec2',
        'DescribeAvailabilityZones DescribeImages DescribeInstances DescribeInstanceStatus DescribeInstanceTypes',
      ),
      read('ec2', 'DescribeNetworkInterfaces DescribeSecurityGroups DescribeSubnets DescribeVolumes'),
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
    'cluster-keys': [
      {
        sid: 'ClusterKeys',
        actions: named(
          'secretsmanager',
          'CreateSecret DeleteSecret DescribeSecret GetSecretValue PutSecretValue RestoreSecret TagResource',
        ),
        // Secrets Manager adds a suffix to the ARN, which a secret that is not yet made may lack.
        on: [scope.arn('secretsmanager', `secret:${keysSecretName(scope.name)}*`)],
      },
    ],
    snapshots: [...snapshotGrants(scope), manage('StopInstances', 'instance')],
    'instance-profile': [passRole(scope)],
    // Every plan reads what a lookup does.
    'image-lookup': [],
    'eks-image': [{ sid: 'Sources', actions: ['ssm:GetParameter'], on: [eksParameters] }],
    'load-balancers': balancerGrants(scope),
    'elastic-ip': [
      read('ec2', 'DescribeAddresses'),
      ...make('AllocateAddress', 'elastic-ip'),
      manage('AssociateAddress CreateTags DisassociateAddress ReleaseAddress', 'elastic-ip instance'),
      // These actions apply to nothing else in that statement but interfaces, and sharing it keeps the policy short.
      {
        sid: 'LaunchWith',
        actions: named('ec2', 'AllocateAddress AssociateAddress DisassociateAddress'),
        on: ec2('ipv4pool-ec2 network-interface'),
      },
    ],
    'dedicated-host': [
      read('ec2', 'DescribeHosts'),
      ...make('AllocateHosts', 'dedicated-host'),
      manage('ReleaseHosts', 'dedicated-host'),
    ],
    spot: [
      readSpotNotices,
      {
        sid: 'Spot',
        actions: ['iam:CreateServiceLinkedRole'],
        on: ['*'],
        when: { StringEquals: { 'iam:AWSServiceName': 'spot.amazonaws.com' } },
      },
    ],
    kms: namedKeyGrants(scope),
    'any-ebs-key': keyGrants(scope, FOR_DISKS, []),
    // No request shows whether an instance to adopt is a spot instance.
    adopt: [adopt(scope), manage('DeleteTags', 'instance'), readSpotNotices],
    force: [manage('ModifyInstanceAttribute', 'instance')],
    search: [
      read('ec2', 'DescribeAddresses DescribeHosts'),
      read('secretsmanager', 'ListSecrets'),
      read('ssm', 'DescribeParameters'),
    ],
    update: [
      manage(
        'CreateTags DeleteTags ModifyInstanceMetadataOptions ModifyNetworkInterfaceAttribute',
        'instance network-interface volume',
      ),
      { sid: 'Groups', actions: ['ec2:ModifyNetworkInterfaceAttribute'], on: ec2('security-group') },
    ],
    diagnose: [
      read('ec2', 'DescribeInstanceTypeOfferings DescribeKeyPairs'),
      read('iam', 'GetInstanceProfile'),
      manage('GetConsoleOutput', 'instance'),
    ],
  };
}

function named(service: string, actions: string): string[] {
  return actions.split(' ').map((action) => `${service}:${action}`);
}

function read(service: string, actions: string): Grant {
  return { sid: 'Look', actions: named(service, actions), on: ['*'] };
}

function ifTagged(key: 'RequestTag' | 'ResourceTag', { name }: Scope): Condition {
  return { StringLike: { [`aws:${key}/${TAG.cluster}`]: name } };
}

function storeGrants(scope: Scope): Grants<'s3' | 's3-uri' | 'secrets-manager' | 'ssm-parameter-store'> {
  const { machines, globalArn, bucket, objects, secrets, parameters } = scope;
  const sourceBuckets = distinct(machines.map(({ bootstrap }) => bootstrap?.s3Uri?.split('/')[2]));
  const sources = sourceBuckets.map((source) => globalArn('s3', `${source}/*`));
  const wide = 'Sources: the role may read any object in S3. Give -f with the s3Uri.';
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
      read('iam', 'GetInstanceProfile'),
      // A presigned URL reads with the permissions of its signer.
      store('s3', 'DeleteObject DeleteObjectVersion GetObject PutObject', ...Object.values(objects)),
    ],
    's3-uri': [{ sid: 'Sources', actions: ['s3:GetObject'], ...narrowed(sources, globalArn('s3', '*/*'), wide) }],
    'secrets-manager': [store('secretsmanager', 'CreateSecret DeleteSecret TagResource', secrets)],
    'ssm-parameter-store': [store('ssm', 'AddTagsToResource DeleteParameters PutParameter', parameters)],
  };
}

/** Statements of their own, since the role must not be able to change or delete this bucket as it may the other. */
function snapshotGrants(scope: Scope): Grant[] {
  const { s3Uri = 's3://*', kmsKeyId } = scope.cluster.snapshots ?? {};
  const place = s3Uri.replace(/^s3:\/\/|\/+$/g, '');
  const [bucket = ''] = place.split('/');
  return [
    {
      sid: 'Snapshots',
      actions: named('s3', 'AbortMultipartUpload DeleteObject DeleteObjectVersion GetObject PutObject'),
      on: [scope.globalArn('s3', `${place}/${scope.name}/*`)],
      note:
        bucket === '*' ? 'Snapshots: the role may read and change objects in any bucket. Give --snapshots.' : undefined,
    },
    // With a condition on the prefix, S3 would answer a read of a missing key with a denial.
    {
      sid: 'SnapshotList',
      actions: named('s3', 'ListBucket ListBucketMultipartUploads ListBucketVersions'),
      on: [scope.globalArn('s3', bucket)],
    },
    ...(kmsKeyId ? keyGrants(scope, FOR_SNAPSHOTS, [kmsKeyId]) : []),
  ];
}

/** Narrows a grant to `arns`. If there are none, grants `everything`, with a note that says so. */
function narrowed(arns: string[], everything: string, note: string): Pick<Grant, 'on' | 'note'> {
  return arns.length > 0 ? { on: arns } : { on: [everything], note };
}

function passRole({ roles: given, machines, globalArn }: Scope): Grant {
  const profiles = distinct(launchedSpecs(machines).map((spec) => spec.iamInstanceProfile));
  const roles = distinct(given.length > 0 ? given : profiles.flatMap(likelyRoles)).map((role) =>
    role.startsWith('arn:') ? role : globalArn('iam', `role/${role.replace(/^\//, '')}`),
  );
  const assumed =
    'PassRole: a request names profiles, so their roles are taken to be among ' +
    `${roles.map((role) => role.replace(/.*:role\//, '')).join(', ')}. If they have other names, give --pass-role.`;
  const wide = 'PassRole: a machine may be launched as any role that trusts EC2. Give -f or --pass-role.';
  return {
    sid: 'PassRole',
    actions: ['iam:PassRole'],
    when: { StringLike: { 'iam:PassedToService': 'ec2.amazonaws.com*' } },
    note: given.length === 0 ? assumed : undefined,
    ...narrowed(roles, globalArn('iam', 'role/*'), wide),
  };
}

function adopt(scope: Scope): Grant {
  const ids = distinct(scope.machines.filter((machine) => machine.adopt).map(({ spec }) => namedInstanceId(spec)));
  const instances = ids.map((id) => scope.arn('ec2', `instance/${id}`));
  const wide = 'Adopt: the role may tag any instance as its own, and then terminate it. Give -f with those to adopt.';
  return {
    sid: 'Adopt',
    actions: ['ec2:CreateTags'],
    when: ifTagged('RequestTag', scope),
    ...narrowed(instances, scope.arn('ec2', 'instance/*'), wide),
  };
}

/**
 * The engine never makes these reads of EC2 itself, but Elastic Load Balancing's guide says that registering needs
 * them.
 */
function balancerGrants({ cluster, arn }: Scope): Grant[] {
  const service = 'elasticloadbalancing';
  const targetGroups = cluster.controlPlaneTargetGroups?.map((group) => group.arn) ?? [];
  const classicBalancers =
    cluster.controlPlaneClassicLoadBalancers?.map((name) => arn(service, `loadbalancer/${name}`)) ?? [];
  const all = [...targetGroups, ...classicBalancers];
  const where = narrowed(all, '*', 'Balancers: the role may change the members of any balancer. Give -f.');
  const forGroups = [
    { sid: 'Balancers', actions: named(service, 'DeregisterTargets RegisterTargets'), ...where },
    read(service, 'DescribeLoadBalancers DescribeTargetGroups DescribeTargetHealth'),
    read('ec2', 'DescribeInternetGateways DescribeVpcs'),
  ];
  const forClassic = [
    {
      sid: 'Balancers',
      actions: named(service, 'DeregisterInstancesFromLoadBalancer RegisterInstancesWithLoadBalancer'),
      ...where,
    },
    read(service, 'DescribeInstanceHealth DescribeLoadBalancers'),
    read('ec2', 'DescribeAccountAttributes DescribeClassicLinkInstances DescribeVpcClassicLink'),
  ];
  return [
    ...(targetGroups.length > 0 || all.length === 0 ? forGroups : []),
    ...(classicBalancers.length > 0 || all.length === 0 ? forClassic : []),
  ];
}

/** CAPA and AWS's console give a role its profile's name. The OpenShift installer pairs `x-profile` with `x-role`. */
function likelyRoles(profile: string): string[] {
  const name = profile.replace(/^arn:.*:instance-profile\//, '');
  return [name, name.replace(/-profile$/, '-role')];
}
