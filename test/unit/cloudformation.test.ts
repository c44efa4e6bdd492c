import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { sizeOf } from '../../iam/documents.js';
import { featuresOf } from '../../iam/features.js';
import { iamPolicies } from '../../iam/policy.js';
import { allows, mistakesIn } from '../support/iam.js';
import { policiesOf, resourcesWith, TEMPLATE } from '../support/template.js';

function stackOf(name: string, region = 'us-west-2', partition = 'aws') {
  const targets = `arn:${partition}:elasticloadbalancing:${region}:123456789012:targetgroup/${'t'.repeat(32)}/0123456789abcdef`;
  const roles = ['master', 'node'].map((role) => `arn:${partition}:iam::123456789012:role/${name}-${role}-role`);
  const bucket = 'b'.repeat(63);
  const snapshots = { s3Uri: `s3://${bucket}` };
  const resources = resourcesWith({
    ClusterName: name,
    'AWS::Region': region,
    'AWS::Partition': partition,
    Vpc: 'vpc-0123456789abcdef0',
    ApiTargets: targets,
    SnapshotBucket: bucket,
    'MasterRole.Arn': roles[0],
    'NodeRole.Arn': roles[1],
  });
  return {
    resources,
    subject: { cluster: { name, region, controlPlaneTargetGroups: [{ arn: targets }], snapshots }, roles },
    worker: resources.WorkerPolicy.Properties.PolicyDocument,
    master: policiesOf(resources.MasterRole),
    node: policiesOf(resources.NodeRole),
  };
}

/** Machines as CAPA's default template has them, but for nodes on spot instances. */
const MACHINES = [
  { role: 'control-plane', spec: { iamInstanceProfile: 'masters' }, bootstrap: { format: 'kubeadm' } },
  { role: 'node', spec: { iamInstanceProfile: 'nodes', spotMarketOptions: {} }, bootstrap: { format: 'kubeadm' } },
];

test.each([
  ['us-west-2', 'aws'],
  ['us-gov-west-1', 'aws-us-gov'],
])("in %s, the template has the generator's policies for a kubeadm cluster", (region, partition) => {
  const { subject, worker, master, node } = stackOf('prod', region, partition);
  const features = featuresOf(subject.cluster, MACHINES);
  const generated = iamPolicies({ ...subject, features });
  expect(features).toEqual(expect.arrayContaining(['cluster-keys', 'snapshots', 'diagnose']));
  expect(worker).toEqual(generated.worker);
  expect(master['bootstrap-data']).toEqual(generated.controlPlane);
  expect(node).toEqual({ 'bootstrap-data': generated.node });
});

test("with the longest name, the template is within IAM's and CloudFormation's limits", () => {
  const { resources, worker, master } = stackOf('n'.repeat(52), 'ap-southeast-2');
  expect(resources.MasterRole.Properties.RoleName).toHaveLength(64);
  expect(sizeOf(worker)).toBeLessThanOrEqual(6144);
  expect(Object.values(master).reduce((sum, policy) => sum + sizeOf(policy), 0)).toBeLessThanOrEqual(10_240);
  // A longer template would have to be deployed from a bucket.
  expect(readFileSync(TEMPLATE).length).toBeLessThanOrEqual(51_200);
});

describe("the masters' role", () => {
  const { master, node } = stackOf('prod');
  const Statement = Object.values(master).flatMap((policy) => policy.Statement);
  const may = (action, resource, context?) => allows({ Statement }, { action, resource, context });
  const ec2 = (resource) => `arn:aws:ec2:us-west-2:1:${resource}`;
  const elb = (resource) => `arn:aws:elasticloadbalancing:us-west-2:1:${resource}`;

  test("has only actions, resource types and condition keys of AWS's reference", async () => {
    expect((await Promise.all(Statement.map(mistakesIn))).flat()).toEqual([]);
  });

  const asService = (key) => (name) => ({ [`aws:${key}/kubernetes.io/cluster/${name}`]: 'owned' });
  test.each([
    ['elasticloadbalancing:CreateLoadBalancer', elb('loadbalancer/a1'), asService('RequestTag')],
    ['elasticloadbalancing:DeleteLoadBalancer', elb('loadbalancer/net/a1/1'), asService('ResourceTag')],
    ['elasticloadbalancing:DeregisterTargets', elb('targetgroup/k8s/1'), asService('ResourceTag')],
    ['ec2:CreateSecurityGroup', ec2('security-group/*'), asService('RequestTag')],
    ['ec2:AuthorizeSecurityGroupIngress', ec2('security-group/sg-1'), asService('ResourceTag')],
    ['ec2:AttachVolume', ec2('instance/i-1'), (name) => ({ 'aws:ResourceTag/millwright/cluster': name })],
  ])('may %s on %s only for its own cluster', (action, resource, tagsOf) => {
    const contexts = [tagsOf('prod'), tagsOf('prod-2'), {}];
    expect(contexts.map((context) => may(action, resource, context))).toEqual([true, false, false]);
  });

  test.each(['AttachVolume', 'CreateSnapshot', 'DeleteVolume', 'DetachVolume', 'ModifyVolume'])(
    "may %s the CSI driver's volumes, and no machine's own",
    (action) => {
      const contexts = [
        { 'aws:ResourceTag/ebs.csi.aws.com/cluster': 'true' },
        { 'aws:ResourceTag/millwright/cluster': 'prod', ...asService('ResourceTag')('prod') },
      ];
      expect(contexts.map((context) => may(`ec2:${action}`, ec2('volume/vol-1'), context))).toEqual([true, false]);
    },
  );

  test.each([
    ['ec2:CreateTags', ec2('volume/vol-1')],
    ['ec2:CreateTags', ec2('security-group/sg-1')],
    ['ec2:CreateTags', ec2('instance/i-1')],
    ['elasticloadbalancing:AddTags', elb('targetgroup/api/1')],
  ])('cannot claim something with %s on %s', (action, resource) => {
    const context = { ...asService('RequestTag')('prod'), 'aws:RequestTag/ebs.csi.aws.com/cluster': 'true' };
    expect(may(action, resource, context)).toBe(false);
  });

  test("has nothing in S3, where the snapshots are, and neither has the nodes'", () => {
    const actions = [...Statement, ...node['bootstrap-data'].Statement].flatMap(({ Action }) => Action);
    const services = new Set(actions.map((action) => action.split(':')[0]));
    expect([...services].sort()).toEqual(['ec2', 'elasticloadbalancing', 'secretsmanager']);
  });
});

test.each([...'ABC'])('machines in zone %s go out through a NAT gateway in that zone', (zone) => {
  const { resources } = stackOf('prod');
  const all = Object.values(resources).map(({ Properties = {} }) => Properties);
  const routeOutOf = (subnet) => {
    const { RouteTableId } = all.find((one) => one.SubnetId === subnet && one.RouteTableId);
    return all.find((one) => one.RouteTableId === RouteTableId && one.DestinationCidrBlock === '0.0.0.0/0');
  };
  const zoneOf = (subnet) => resources[subnet].Properties.AvailabilityZone;
  const subnet = `PrivateSubnet${zone}`;
  const natSubnet = resources[routeOutOf(subnet).NatGatewayId].Properties.SubnetId;
  expect(zoneOf(natSubnet)).toEqual(zoneOf(subnet));
  expect(routeOutOf(natSubnet).GatewayId).toBe('InternetGateway');
});

test("masters reach each other's etcd, and nodes every port but etcd's", () => {
  const rules = Object.values(stackOf('prod').resources).map(({ Properties = {} }) => Properties);
  const groupsOpenOn = (port) =>
    rules
      .filter(({ IpProtocol, FromPort, ToPort }) => IpProtocol === 'tcp' && FromPort <= port && port <= ToPort)
      .flatMap(({ SourceSecurityGroupId }) => SourceSecurityGroupId ?? []);
  expect([2379, 2380].map(groupsOpenOn)).toEqual(Array(2).fill(['ControlPlaneGroup']));
  expect([179, 6443, 10250].map(groupsOpenOn)).toEqual(Array(3).fill(['NodeGroup']));
});

test("the API's balancer hides clients' addresses and crosses zones, and the bucket is private and stays", () => {
  const { ApiBalancer, ApiTargets, ApiListener, SnapshotBucket } = stackOf('prod').resources;
  expect(ApiBalancer.Properties).toMatchObject({
    Type: 'network',
    LoadBalancerAttributes: [{ Key: 'load_balancing.cross_zone.enabled', Value: 'true' }],
  });
  expect(ApiTargets.Properties.TargetGroupAttributes).toContainEqual({
    Key: 'preserve_client_ip.enabled',
    Value: 'false',
  });
  expect(ApiListener.Properties).toMatchObject({ LoadBalancerArn: 'ApiBalancer', Protocol: 'TCP', Port: 6443 });
  expect(SnapshotBucket.DeletionPolicy).toMatch(/^Retain/);
  expect(Object.values(SnapshotBucket.Properties.PublicAccessBlockConfiguration)).toEqual(Array(4).fill(true));
});
