import { expect, test } from 'vitest';
import { balancedCluster, idsOf, masters, needsAttention, pool } from '../support/fleets.js';
import { serveAndNote } from '../support/hooks.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig();

const REMOVALS = ['TerminateInstances', 'DeregisterTargets'];
const removals = () => rig.proxy.calls.map(({ action }) => action).filter((action) => REMOVALS.includes(action));

test('a master whose protection may not be read is neither replaced nor drained', async () => {
  const cluster = balancedCluster(rig);
  const [master] = masters({}, ['m0']);
  const { instanceId: InstanceId } = await rig.millwright.createMachine({ cluster, ...master });
  await rig.aws.ec2.modifyInstanceAttribute({ InstanceId, DisableApiTermination: { Value: true } });
  const { hooks, calls } = serveAndNote(rig);
  rig.faults.deny('ec2:DescribeInstanceAttribute');

  const refusal = { type: 'AccessDenied', message: expect.stringContaining('ec2:DescribeInstanceAttribute') };
  const rollout = { hooks };
  expect(await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0', rollout }))).toMatchObject(refusal);
  expect(await failureOf(rig.millwright.replaceMachine({ cluster, ...master, rollout }))).toMatchObject(refusal);
  expect([calls, removals(), idsOf(rig, cluster)]).toEqual([[], [], [InstanceId]]);
});

test('protection is waited for while EC2 says that it does not know the instance', async () => {
  const cluster = rig.cluster();
  const { instanceId: InstanceId } = await rig.millwright.createMachine(request(cluster));
  await rig.aws.ec2.modifyInstanceAttribute({ InstanceId, DisableApiTermination: { Value: true } });
  const { hooks, calls } = serveAndNote(rig);
  rig.faults.fail('ec2:DescribeInstanceAttribute', 'InvalidInstanceID.NotFound', { times: 2 });

  const failure = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0', rollout: { hooks } }));
  expect([failure.type, calls]).toEqual(['Conflict', []]);
});

test.for(['500', 'denied'])('no delete touches an instance while DescribeInstances gives %s', async (fault) => {
  const cluster = balancedCluster(rig);
  const files = {
    cluster,
    machines: [...masters({}, ['m0']), machine({ name: 'node' })],
    pools: [pool({ replicas: 1 })],
  };
  await rig.millwright.applyCluster(files);
  const ids = idsOf(rig, cluster);
  const outage = rig.proxy.inject({ action: 'DescribeInstances', times: Infinity, fault });

  const failure = await failureOf(rig.millwright.deleteCluster({ cluster, timeouts: { cleanup: '4s' } }));
  const left = failure.details.cleanup.resources.filter(({ outcome }) => outcome === 'left-behind');
  expect([failure.type, removals()]).toEqual(['CleanupIncomplete', []]);
  expect(left).toEqual(
    expect.arrayContaining(
      ids.map((id) => expect.objectContaining({ id, reason: expect.stringContaining('DescribeInstances') })),
    ),
  );

  outage.remove();
  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);
});

test('a delete outlasts failing reads, and still deregisters before it terminates', async () => {
  const cluster = balancedCluster(rig);
  await rig.millwright.createMachines({ cluster, machines: masters({}, ['m0']) });
  rig.proxy.inject({ action: 'DescribeInstances', times: 18, fault: '500' });
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(removals()).toEqual([
    ...cluster.controlPlaneTargetGroups.map(() => 'DeregisterTargets'),
    'TerminateInstances',
  ]);
});

test('a create that may not read its new instance still rolls it back', async () => {
  const cluster = rig.cluster();
  rig.proxy.inject({ action: 'RunInstances', fault: { after: () => void rig.faults.deny('ec2:DescribeInstances') } });
  expect((await failureOf(rig.millwright.createMachine(request(cluster)))).type).toBe('AccessDenied');
  expect([rig.proxy.count('RunInstances'), idsOf(rig, cluster)]).toEqual([1, []]);
});

test('a master that its balancer cannot check counts as working, so it stays while another is down', async () => {
  const cluster = balancedCluster(rig);
  const machines = masters({}, ['m0', 'm1', 'm2']);
  const [first, second] = (await rig.millwright.createMachines({ cluster, machines })).machines;
  rig.proxy.setCondition(first.instanceId, { targetHealth: 'Elb.InternalError' });
  await rig.aws.ec2.stopInstances({ InstanceIds: [second.instanceId] });

  const pruning = { cluster, machines: machines.slice(1), prune: true, rollout: { hooks: false } };
  expect((await failureOf(rig.millwright.applyCluster(pruning))).message).toMatch(/m1 is stopped/);
  expect(removals()).toEqual([]);
});

test('a member is not replaced for a status check that can no longer be read', async () => {
  const cluster = rig.cluster();
  const workers = pool({ replicas: 3, heal: { every: '200ms', after: '4s' } });
  const [{ instanceId }] = (await rig.millwright.applyCluster({ cluster, pools: [workers] })).machines;
  rig.proxy.setCondition(instanceId, { instanceStatus: 'impaired' });
  await until(async () => (await rig.millwright.auditCluster({ cluster })).findings.length > 0);

  rig.faults.deny('ec2:DescribeInstanceStatus');
  await until(() => needsAttention(rig, cluster));
  const deniedAt = Date.now();
  await until(() => Date.now() > deniedAt + 6000);
  expect([rig.proxy.count('RunInstances'), removals()]).toEqual([3, []]);
  await rig.millwright.deleteCluster({ cluster });
});

test('a scale-in that may not read the status checks removes nobody', async () => {
  const cluster = rig.cluster();
  await rig.millwright.applyCluster({ cluster, pools: [pool({ replicas: 2 })] });
  rig.faults.deny('ec2:DescribeInstanceStatus');
  const failure = await failureOf(rig.millwright.scalePool({ cluster, name: 'workers', replicas: 1 }));
  expect([failure.type, removals()]).toEqual(['AccessDenied', []]);
});
