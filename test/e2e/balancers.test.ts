import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { outcomesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';
import { writesIn } from '../support/wire.js';

const rig = useRig();

const controlPlane = (cluster) => request(cluster, { store: 'ignition-inline', role: 'control-plane' });
const outcomes = (report) => outcomesOf(report).sort();

/** A cluster with a target group and a classic balancer of its own. */
async function balancedCluster(TargetType = 'instance') {
  const { ec2, elb, elbv2 } = rig.aws;
  const name = `api-${randomBytes(4).toString('hex')}`;
  const Subnets = [rig.network.subnets[0].id];
  const [{ VpcId }] = (await ec2.describeSubnets({ SubnetIds: Subnets })).Subnets;
  const { TargetGroups } = await elbv2.createTargetGroup({ Name: name, Protocol: 'TCP', Port: 443, VpcId, TargetType });
  const Listeners = [{ Protocol: 'TCP', LoadBalancerPort: 6443, InstancePort: 6443 }];
  await elb.createLoadBalancer({ LoadBalancerName: name, Subnets, Listeners });
  return rig.cluster({
    controlPlaneTargetGroups: [{ arn: TargetGroups[0].TargetGroupArn, port: 6443 }],
    controlPlaneClassicLoadBalancers: [name],
  });
}

/** What each of the cluster's balancers sends traffic to. */
async function membersOf({ controlPlaneTargetGroups: groups, controlPlaneClassicLoadBalancers: LoadBalancerNames }) {
  const members = [];
  for (const { arn } of groups) {
    const { TargetHealthDescriptions } = await rig.aws.elbv2.describeTargetHealth({ TargetGroupArn: arn });
    members.push(...TargetHealthDescriptions.map(({ Target }) => `${Target.Id}:${Target.Port}`));
  }
  const { LoadBalancerDescriptions } = await rig.aws.elb.describeLoadBalancers({ LoadBalancerNames });
  return [...members, ...LoadBalancerDescriptions[0].Instances.map(({ InstanceId }) => InstanceId)];
}

test('a control-plane machine is registered once it runs, and deregistered and drained before it ends', async () => {
  const cluster = await balancedCluster();
  cluster.controlPlaneTargetGroups.push(rig.network.controlPlaneTargetGroups[1]);
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const create = await rig.millwright.start('createMachine', controlPlane(cluster));
  await until(() => rig.proxy.count(({ params }) => params['Filter.1.Name'] === 'instance-id') >= 3);
  expect(writesIn(rig.proxy.calls)).toEqual(['RunInstances']);
  rig.proxy.configure({ pendingMs: 0 });
  const { instanceId } = await create.result();
  expect(await membersOf(cluster)).toEqual([`${instanceId}:6443`, `${instanceId}:22623`, instanceId]);

  let membersAtTermination;
  const before = async () => (membersAtTermination = await membersOf(cluster));
  const termination = rig.proxy.inject({ action: 'TerminateInstances', fault: { before } });
  const report = await rig.millwright.deleteMachine({ cluster, name: 'm0', timeouts: { drain: '1s' } });

  expect(membersAtTermination).toEqual([]);
  const deregistered = rig.proxy.calls.findLast(({ action }) => action.startsWith('Deregister'));
  expect((await termination.hit).at - deregistered.at).toBeGreaterThanOrEqual(1000);
  expect(outcomes(report)).toEqual(['classic-target deleted', 'instance deleted', 'target deleted', 'target deleted']);
});

test('a node is not registered, and its delete does not wait for a drain', async () => {
  const cluster = await balancedCluster();
  await rig.millwright.createMachine(request(cluster, { store: 'ignition-inline' }));
  await rig.millwright.deleteMachine({ cluster, name: 'm0', timeouts: { drain: '1h' } });
  expect(writesIn(rig.proxy.calls)).toEqual(['RunInstances', 'TerminateInstances']);
});

test('balancers that are gone count as deregistered, with no drain', async () => {
  const cluster = await balancedCluster();
  await rig.millwright.createMachine(controlPlane(cluster));
  await rig.aws.elbv2.deleteTargetGroup({ TargetGroupArn: cluster.controlPlaneTargetGroups[0].arn });
  await rig.aws.elb.deleteLoadBalancer({ LoadBalancerName: cluster.controlPlaneClassicLoadBalancers[0] });

  const report = await rig.millwright.deleteMachine({ cluster, name: 'm0', timeouts: { drain: '1h' } });
  expect(outcomes(report)).toEqual(['classic-target already-gone', 'instance deleted', 'target already-gone']);
  expect(rig.proxy.count(({ action }) => action.startsWith('Deregister'))).toBe(2);
});

test('a denied deregistration is reported, does not block termination, and is finished by the next delete', async () => {
  const cluster = await balancedCluster();
  await rig.millwright.createMachine(controlPlane(cluster));
  const denial = rig.proxy.inject({ action: 'DeregisterTargets', fault: 'denied', times: Infinity });

  const error = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }));
  expect(error).toMatchObject({ type: 'CleanupIncomplete', message: expect.stringContaining('DeregisterTargets') });
  expect(outcomes(error.details.cleanup)).toEqual(['classic-target deleted', 'instance deleted', 'target left-behind']);
  expect(await rig.kinds()).not.toContain('instance');

  denial.remove();
  expect(outcomes(await rig.millwright.deleteMachine({ cluster, name: 'm0' }))).toEqual(['target deleted']);
  expect(await rig.kinds()).toEqual([]);
});

test('a balancer that does not exist fails the create, which undoes the registrations before it', async () => {
  const cluster = await balancedCluster();
  cluster.controlPlaneClassicLoadBalancers.push('misspelt');
  const error = await failureOf(rig.millwright.createMachine(controlPlane(cluster)));

  expect(error).toMatchObject({
    type: 'InvalidRequest',
    details: { problems: [{ path: 'cluster.controlPlaneClassicLoadBalancers[1]' }] },
  });
  cluster.controlPlaneClassicLoadBalancers.pop();
  expect(await membersOf(cluster)).toEqual([]);
  expect(await rig.kinds()).toEqual([]);
});

test('a balancer that does not see the instance yet is asked again', async () => {
  const cluster = await balancedCluster();
  const lag = rig.proxy.inject({ action: 'RegisterTargets', fault: { error: 'InvalidTarget' }, times: Infinity });
  rig.proxy.inject({ action: 'RegisterInstancesWithLoadBalancer', fault: { error: 'InvalidInstance' } });
  const create = await rig.millwright.start('createMachine', controlPlane(cluster));
  await lag.hit;
  await untilProgress(create, /registering with the load balancers/);
  lag.remove();

  const { instanceId } = await create.result();
  expect(await membersOf(cluster)).toEqual([`${instanceId}:6443`, instanceId]);
});

test.each([
  ['may', 0],
  ['may not', Infinity],
])('a group of type ip gets the private address, and loses it, when the worker %s look at it', async (_, times) => {
  const cluster = await balancedCluster('ip');
  rig.proxy.inject({ action: 'DescribeTargetGroups', fault: 'denied', times });
  const { instanceId, addresses } = await rig.millwright.createMachine(controlPlane(cluster));
  const { address } = addresses.find(({ type }) => type === 'InternalIP');
  expect(await membersOf(cluster)).toEqual([`${address}:6443`, instanceId]);

  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await membersOf(cluster)).toEqual([]);
});

test('an instance that is terminated while it is being registered fails to launch', async () => {
  const before = ({ params }) => rig.proxy.interrupt(params['Targets.member.1.Id']);
  rig.proxy.inject({ action: 'RegisterTargets', fault: { before } });
  const error = await failureOf(rig.millwright.createMachine(controlPlane(await balancedCluster())));
  expect(error).toMatchObject({ type: 'LaunchFailed', details: { awsCode: 'Server.SpotInstanceTermination' } });
  expect(await rig.kinds()).toEqual([]);
});
