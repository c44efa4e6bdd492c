import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseDocument } from 'yaml';
import { clusterSchema } from '../../contract/schemas/cluster.js';
import { resultOf } from '../../testing/proxy/reply.js';
import { describeInstance, tagsOf } from '../support/account.js';
import { folderWith, runCommand } from '../support/command.js';
import { accessesOf, allows } from '../support/iam.js';
import { machine } from '../support/requests.js';
import { TEMPLATE } from '../support/template.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

/** moto picks the service from the credential's scope, and checks no signature. */
async function cloudFormation(Action: string, params: Record<string, string>) {
  const response = await fetch(rig.proxy.directEndpoint, {
    method: 'POST',
    headers: { authorization: `AWS4-HMAC-SHA256 Credential=local/0/${rig.region}/cloudformation/aws4_request` },
    body: new URLSearchParams({ Action, Version: '2010-05-15', ...params }),
  });
  return resultOf({ status: response.status, body: await response.text() })[`${Action}Result`];
}

/**
 * What moto cannot make. Its balancers are all application balancers, which refuse a TCP listener, and its rules all need
 * ports. It also ignores which route table a subnet has, the attributes of the balancer and target group, and the bucket's
 * policy. test/unit/cloudformation.test.ts reads the first two from the template.
 */
const LEFT_OUT = ['ApiListener', 'NodeIpInIp', 'NodeIpsec'];

/** Returns the stack's outputs. */
async function deploy(parameters: Record<string, string>) {
  const template = parseDocument(readFileSync(TEMPLATE, 'utf8'));
  for (const name of LEFT_OUT) template.deleteIn(['Resources', name]);
  const StackName = parameters.ClusterName;
  const given = Object.entries(parameters).flatMap(([key, value], index) => [
    [`Parameters.member.${index + 1}.ParameterKey`, key],
    [`Parameters.member.${index + 1}.ParameterValue`, value],
  ]);
  await cloudFormation('CreateStack', {
    StackName,
    TemplateBody: template.toString(),
    'Capabilities.member.1': 'CAPABILITY_NAMED_IAM',
    ...Object.fromEntries(given),
  });
  const [stack] = (await cloudFormation('DescribeStacks', { StackName })).Stacks.member;
  expect(stack.StackStatus).toBe('CREATE_COMPLETE');
  return Object.fromEntries(stack.Outputs.member.map(({ OutputKey, OutputValue }) => [OutputKey, OutputValue]));
}

async function workerPolicyIn({ WorkerPolicy: PolicyArn }) {
  const { PolicyVersion } = await rig.aws.iam.getPolicyVersion({ PolicyArn, VersionId: 'v1' });
  return JSON.parse(decodeURIComponent(PolicyVersion.Document));
}

async function balancerOf({ kubernetes }) {
  const { LoadBalancers } = await rig.aws.elbv2.describeLoadBalancers({});
  const balancer = LoadBalancers.find(({ DNSName }) => `${DNSName}:6443` === kubernetes.endpoint);
  const { SecurityGroups } = await rig.aws.ec2.describeSecurityGroups({ GroupIds: balancer.SecurityGroups });
  const clients = SecurityGroups.flatMap(({ IpPermissions }) => IpPermissions).flatMap(({ IpRanges }) => IpRanges);
  return {
    ...balancer,
    clients: clients.map(({ CidrIp }) => CidrIp).sort(),
    subnetIds: balancer.AvailabilityZones.map(({ SubnetId }) => SubnetId),
  };
}

test("a cluster is applied into the stack from its saved output, with no call that the worker's policy lacks", async () => {
  const { ec2, elbv2, iam } = rig.aws;
  const outputs = await deploy({ ClusterName: 'stacked', Snapshots: 'false' });
  const cluster = clusterSchema.parse(JSON.parse(outputs.Cluster).cluster);
  const { controlplane, node, lb } = cluster.securityGroups;
  const [{ arn: TargetGroupArn }] = cluster.controlPlaneTargetGroups;

  const spec = (role) => ({ iamInstanceProfile: `stacked-${role}-profile` });
  const machines = [0, 1, 2].map((zoneIndex) =>
    machine({
      name: `m${zoneIndex}`,
      role: 'control-plane',
      zoneIndex,
      store: 'cloud-init-inline',
      spec: spec('master'),
    }),
  );
  const { role, ...pool } = machine({ name: 'nodes', replicas: 1, store: 'secrets-manager', spec: spec('node') });
  const folder = folderWith({ 'network.json': outputs.Cluster, 'cluster.json': { machines, pools: [pool] } });
  const files = ['cluster.json', 'network.json'].flatMap((name) => ['-f', join(folder, name)]);
  expect(await runCommand(['apply', ...files, '--yes'], rig.settings)).toMatchObject({ code: 0 });

  const ids = (await rig.holdings()).filter(({ kind }) => kind === 'instance').map(({ id }) => id);
  const instances = await Promise.all(ids.map((id) => describeInstance(rig.aws, id)));
  const byName = Object.fromEntries(instances.map((instance) => [tagsOf(instance).Name, instance]));
  const masters = [byName.m0, byName.m1, byName.m2];
  const groupsOf = ({ SecurityGroups }) => SecurityGroups.map(({ GroupId }) => GroupId).sort();
  expect(masters.map(({ Placement }) => Placement.AvailabilityZone)).toEqual([...'abc'].map((z) => rig.region + z));
  expect(masters.map(({ SubnetId }) => ({ id: SubnetId }))).toEqual(cluster.subnets);
  expect(masters.map(groupsOf)).toEqual(Array(3).fill([controlplane, node, lb].sort()));
  expect(groupsOf(byName.nodes)).toEqual([node, lb].sort());

  const { TargetHealthDescriptions } = await elbv2.describeTargetHealth({ TargetGroupArn });
  expect(TargetHealthDescriptions.map(({ Target }) => `${Target.Id}:${Target.Port}`).sort()).toEqual(
    masters.map(({ InstanceId }) => `${InstanceId}:6443`).sort(),
  );
  const Filters = [{ Name: 'tag-key', Values: ['kubernetes.io/cluster/stacked'] }];
  expect(groupsOf(await ec2.describeSecurityGroups({ Filters }))).toEqual([lb]);

  expect(await runCommand(['delete-cluster', ...files, '--yes'], rig.settings)).toMatchObject({ code: 0 });
  expect(await rig.kinds()).not.toContain('instance');

  // The model takes a profile's role to have the profile's name.
  const accesses = accessesOf(rig.proxy.calls, rig.account);
  for (const access of accesses.filter(({ action }) => action === 'iam:PassRole')) {
    const { InstanceProfile } = await iam.getInstanceProfile({ InstanceProfileName: access.resource.split('/')[1] });
    access.resource = InstanceProfile.Roles[0].Arn;
  }
  const policy = await workerPolicyIn(outputs);
  expect(accesses.map(({ action }) => action)).toEqual(
    expect.arrayContaining(['iam:PassRole', 'elasticloadbalancing:RegisterTargets', 'ec2:TerminateInstances']),
  );
  expect(accesses.filter((access) => !allows(policy, access))).toEqual([]);
});

test('a public balancer admits only the NAT gateways and the named ranges, and checks that the API is ready', async () => {
  const { ec2, elbv2 } = rig.aws;
  const named = { WorkerCidr: '203.0.113.7/32', AdminCidr: '198.51.100.0/24' };
  const { cluster } = JSON.parse((await deploy({ ClusterName: 'public', ...named })).Cluster);
  const balancer = await balancerOf(cluster);

  const { NatGateways } = await ec2.describeNatGateways({ Filter: [{ Name: 'vpc-id', Values: [balancer.VpcId] }] });
  const natAddresses = NatGateways.map(({ NatGatewayAddresses }) => `${NatGatewayAddresses[0].PublicIp}/32`);
  expect(natAddresses).toHaveLength(3);
  expect(balancer.subnetIds.sort()).toEqual(NatGateways.map(({ SubnetId }) => SubnetId).sort());
  expect(cluster.kubernetes.endpoint).toMatch(/^[a-z0-9.-]+:6443$/);
  expect(balancer).toMatchObject({
    Scheme: 'internet-facing',
    clients: [...natAddresses, ...Object.values(named)].sort(),
  });

  const TargetGroupArns = cluster.controlPlaneTargetGroups.map(({ arn }) => arn);
  expect((await elbv2.describeTargetGroups({ TargetGroupArns })).TargetGroups).toMatchObject([
    {
      HealthCheckProtocol: 'HTTPS',
      HealthCheckPath: '/readyz',
      HealthCheckIntervalSeconds: 5,
      HealthyThresholdCount: 2,
    },
  ]);
});

test("the output has etcd saved in the stack's bucket, which passes the doctor's check under the worker's policy", async () => {
  const outputs = await deploy({ ClusterName: 'saved' });
  const { cluster } = JSON.parse(outputs.Cluster);
  expect(cluster.snapshots).toEqual({ s3Uri: `s3://${outputs.SnapshotBucket}` });
  const { checks } = await rig.millwright.checkAccount({ cluster });
  expect(checks.filter(({ name }) => name === 'snapshots')).toMatchObject([{ outcome: 'ok' }]);
  const policy = await workerPolicyIn(outputs);
  expect(accessesOf(rig.proxy.calls, rig.account).filter((access) => !allows(policy, access))).toEqual([]);
});

test("an internal balancer is in the machines' subnets, and admits only the VPC", async () => {
  const outputs = await deploy({ ClusterName: 'private', ApiScheme: 'internal', AddressPrefix: '10.7' });
  const { cluster } = JSON.parse(outputs.Cluster);
  expect(await balancerOf(cluster)).toMatchObject({
    Scheme: 'internal',
    clients: ['10.7.0.0/16'],
    subnetIds: cluster.subnets.map(({ id }) => id),
  });
});
