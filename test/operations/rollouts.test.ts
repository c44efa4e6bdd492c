import { describe, expect, test } from 'vitest';
import { MillwrightError } from '../../client/index.js';
import { describeInstance } from '../support/account.js';
import { actionsOf, balancedCluster, idsOf, liveOf, masters, peakOf } from '../support/fleets.js';
import { serve } from '../support/hooks.js';
import { launchesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, untilProgress } from '../support/waiting.js';

const rig = useRig();

const LARGER = { spec: { instanceType: 'm5.xlarge' } };
const successorsOf = (cluster, first) =>
  launchesOf(rig, cluster)
    .slice(first)
    .map(({ tags }) => tags.Name);

const rollout = { hooks: false };

async function controlPlane(options = {}, names = ['m0', 'm1'], changes = {}) {
  const cluster = balancedCluster(rig, changes);
  const { machines } = await rig.millwright.createMachines({ cluster, machines: masters(options, names) });
  const roll = {
    cluster,
    machines: masters({ ...options, spec: { ...options.spec, ...LARGER.spec } }, names),
    allowReplace: true,
    rollout,
  };
  return { cluster, machines, roll, before: idsOf(rig, cluster) };
}

test('a control plane rolls one machine at a time, the unhealthy one first, with a hook on each side of the gate', async () => {
  const { cluster, machines, roll } = await controlPlane({}, ['m0', 'm1', 'm2']);
  rig.proxy.setCondition(machines[1].instanceId, { targetHealth: 'Target.Timeout' });
  const healthy = await failureOf(rig.millwright.replaceMachine({ cluster, ...masters()[0], rollout }));
  expect(healthy).toMatchObject({
    type: 'Conflict',
    message: expect.stringContaining('m1 is unhealthy in example-api'),
  });

  const calls = [];
  const note =
    (hook) =>
    ({ machines: [{ name, instanceType }] }) =>
      calls.push(`${hook} ${name} ${instanceType} ${idsOf(rig, cluster).length}`);
  const result = await rig.millwright.applyCluster({
    ...roll,
    rollout: { hooks: serve(rig, { afterCreate: note('after'), beforeDelete: note('before') }) },
  });
  expect(calls).toEqual(
    ['m1', 'm0', 'm2'].flatMap((name) => [`after ${name} m5.xlarge 4`, `before ${name} m5.large 4`]),
  );
  expect(result.machines.map(({ instanceType }) => instanceType)).toEqual(Array(3).fill('m5.xlarge'));
  expect(peakOf(rig, cluster)).toBe(4);
  expect(await rig.kinds()).toEqual([
    ...Array(3).fill('instance'),
    ...Array(3).fill('secret'),
    ...Array(6).fill('target'),
  ]);
  expect(actionsOf(await rig.millwright.planCluster(roll))).toEqual(['none m0', 'none m1', 'none m2']);
});

test('a successor that stays unhealthy is removed, the rollout stops there, and the same request carries on', async () => {
  const { cluster, roll, before } = await controlPlane();
  const held = await rig.holdings();
  rig.proxy.configure({ newInstances: { targetHealth: 'Target.Timeout' } });
  const failure = await failureOf(rig.millwright.applyCluster({ ...roll, rollout: { ...rollout, healthy: '4s' } }));
  expect(failure).toMatchObject({ type: 'Timeout', message: expect.stringContaining('Target.Timeout') });
  expect(successorsOf(cluster, 2)).toEqual(['m0']);
  expect(await rig.holdings()).toEqual(held);

  rig.proxy.configure({ newInstances: {} });
  await rig.millwright.applyCluster(roll);
  expect(idsOf(rig, cluster).filter((id) => !before.includes(id))).toHaveLength(2);
});

test('progress says what the gate waits for, and a cancel there removes the successor', async () => {
  const { cluster, roll, before } = await controlPlane();
  rig.proxy.configure({ newInstances: { targetHealth: 'Target.Timeout' } });
  const apply = await rig.millwright.start('applyCluster', roll);
  const waiting = await untilProgress(apply, /successor is unhealthy in example-api: Target.Timeout/);
  expect(waiting).toMatchObject({ name: 'm0', phase: 'verifying' });
  await apply.cancel();
  expect(await failureOf(apply.result())).toMatchObject({ type: 'Canceled' });
  expect(idsOf(rig, cluster)).toEqual(before);
});

test('a cancel past the gate finishes that one machine, and stops', async () => {
  const { cluster, roll } = await controlPlane();
  const beforeDelete = async () => (await apply).cancel();
  const apply = rig.millwright.start('applyCluster', {
    ...roll,
    rollout: { hooks: serve(rig, { beforeDelete }), drain: '500ms' },
  });
  expect(await failureOf((await apply).result())).toMatchObject({ type: 'Canceled' });
  expect(liveOf(rig, cluster).map(({ tags, instanceType }) => `${tags.Name} ${instanceType}`)).toEqual([
    'm1 m5.large',
    'm0 m5.xlarge',
  ]);
});

describe('a hook', () => {
  const refuse = () => Promise.reject(new MillwrightError('HookFailed', 'not today'));
  const failed = { type: 'HookFailed', message: expect.stringContaining('not today') };

  test('that nobody serves says so, and fails the rollout at its timeout', async () => {
    const { cluster, before } = await controlPlane({ role: 'node' }, ['m0']);
    const rollout = { hooks: { taskQueue: 'nobody', afterCreate: 'wait', timeout: '8s' } };
    const replace = await rig.millwright.start('replaceMachine', { cluster, ...machine(), rollout });
    await untilProgress(replace, /no worker is serving hook wait on task queue nobody/);
    expect(await failureOf(replace.result())).toMatchObject({ type: 'HookFailed' });
    expect(idsOf(rig, cluster)).toEqual(before);
  });

  test('that refuses to drain leaves both instances, and the next rollout finishes that before it begins another', async () => {
    const { cluster, roll, before } = await controlPlane();
    expect(
      await failureOf(
        rig.millwright.applyCluster({
          ...roll,
          rollout: { hooks: serve(rig, { afterCreate: refuse, beforeDelete() {} }) },
        }),
      ),
    ).toMatchObject(failed);
    expect(idsOf(rig, cluster)).toEqual(before);
    expect(
      await failureOf(
        rig.millwright.applyCluster({ ...roll, rollout: { hooks: serve(rig, { beforeDelete: refuse }) } }),
      ),
    ).toMatchObject(failed);
    expect(idsOf(rig, cluster)).toEqual([...before, expect.any(String)]);

    await rig.millwright.replaceMachine({
      cluster,
      ...roll.machines[1],
      rollout: { hooks: serve(rig, { beforeDelete() {} }) },
    });
    expect(successorsOf(cluster, 2)).toEqual(['m0', 'm0', 'm1']);
    expect([peakOf(rig, cluster), idsOf(rig, cluster).length]).toEqual([3, 2]);
  });
});

test('two callers that roll at once replace each machine once', async () => {
  const { cluster, roll } = await controlPlane();
  await Promise.all([
    rig.millwright.applyCluster(roll),
    rig.millwright.applyCluster({ ...roll, machines: roll.machines.toReversed() }),
  ]);
  expect(successorsOf(cluster, 2).sort()).toEqual(['m0', 'm1']);
  expect(peakOf(rig, cluster)).toBe(3);
});

test('deleteCluster stops a rollout at its gate, and removes the successor too', async () => {
  const { cluster, roll } = await controlPlane();
  rig.proxy.configure({ initializingMs: FOR_EVER });
  const apply = await rig.millwright.start('applyCluster', roll);
  await untilProgress(apply, /status check is initializing/);
  await rig.millwright.deleteCluster({ cluster });
  expect(await failureOf(apply.result())).toMatchObject({ type: 'Aborted' });
  expect(await rig.kinds()).toEqual([]);
});

test('an Elastic IP moves to the successor, and a policy that forbids S3 deletes stalls nothing under best effort', async () => {
  const options = { store: 'ignition-s3', spec: { publicIP: true, elasticIpPool: {} } };
  const { cluster, machines, roll } = await controlPlane(options, ['m0'], {
    s3Bucket: { bestEffortDeleteObjects: true },
  });
  const externalIp = ({ addresses }) => addresses.find(({ type }) => type === 'ExternalIP').address;
  rig.proxy.inject({ action: 'DeleteObject', times: Infinity, fault: 'denied' });

  const successor = await rig.millwright.replaceMachine({ cluster, ...roll.machines[0], rollout });
  expect(externalIp(successor)).toBe(externalIp(machines[0]));
  expect(successor.warnings).toEqual([expect.stringContaining('left behind object')]);
  expect(
    rig.proxy.count(
      ({ action, service }) => action === 'AllocateAddress' || ['ssm', 'secretsmanager'].includes(service),
    ),
  ).toBe(1);
  await rig.proxy.reset();
  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);
});

test('an instance that is gone plans as a replacement', async () => {
  const { cluster, machines } = await controlPlane();
  await rig.proxy.interrupt(machines[0].instanceId);
  const desired = { cluster, machines: masters({}, ['m0', 'm1']), allowReplace: true, rollout };
  expect(actionsOf(await rig.millwright.applyCluster(desired))).toEqual(['replace m0', 'none m1']);
  expect(idsOf(rig, cluster)).toHaveLength(2);
});

test('a machine on a fixed interface is deleted first, and its plan says so', async () => {
  const { NetworkInterface } = await rig.aws.ec2.createNetworkInterface({ SubnetId: rig.network.subnets[0].id });
  const networkInterfaces = [NetworkInterface.NetworkInterfaceId];
  const { cluster, roll } = await controlPlane({ spec: { networkInterfaces } }, ['m0']);
  await rig.millwright.createMachines({ cluster, machines: masters({}, ['m1', 'm2']) });
  expect((await rig.millwright.planCluster(roll)).changes).toMatchObject([{ action: 'replace', deletesFirst: true }]);

  const [{ instanceId }] = (await rig.millwright.applyCluster(roll)).machines;
  expect(peakOf(rig, cluster)).toBe(3);
  expect(
    (await describeInstance(rig.aws, instanceId)).NetworkInterfaces.map((each) => each.NetworkInterfaceId),
  ).toEqual(networkInterfaces);
});

test('a successor that has died since its gate does not cost the machine its old instance', async () => {
  const { cluster, roll, before } = await controlPlane({}, ['m0']);
  const beforeDelete = () => Promise.reject(new MillwrightError('HookFailed', 'not today'));
  await failureOf(rig.millwright.applyCluster({ ...roll, rollout: { hooks: serve(rig, { beforeDelete }) } }));
  await rig.proxy.interrupt(idsOf(rig, cluster)[1]);

  const seen = [];
  await rig.millwright.applyCluster({
    ...roll,
    rollout: { hooks: serve(rig, { afterCreate: () => seen.push(...idsOf(rig, cluster)), beforeDelete() {} }) },
  });
  expect(seen).toEqual([...before, ...idsOf(rig, cluster)]);
});

test('the same apply removes the data that its replacement could not, and warns while it still cannot', async () => {
  const cluster = rig.cluster();
  await rig.millwright.applyCluster({ cluster, machines: masters({}, ['m0']) });
  const machines = masters({ spec: { instanceType: 'm5.xlarge' } }, ['m0']);
  const apply = () => rig.millwright.applyCluster({ cluster, machines, allowReplace: true, rollout: { hooks: false } });
  const denied = rig.faults.deny('secretsmanager:DeleteSecret');
  expect((await failureOf(apply())).type).toBe('CleanupIncomplete');
  expect((await apply()).warnings).toEqual([expect.stringMatching(/^m0: left behind secret/)]);

  denied.remove();
  expect(await apply()).toMatchObject({
    changes: [{ action: 'update', fields: [{ path: 'leftovers' }] }],
    warnings: [],
  });
  expect([await rig.kinds(), (await apply()).changes[0].action]).toEqual([['instance', 'secret'], 'none']);
});
