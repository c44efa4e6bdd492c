import { expect, test } from 'vitest';
import { parseKeys } from '../../sealing/keys.js';
import { unseal } from '../../sealing/seal.js';
import { commandsLaunched, inline } from '../support/bootstrap-data.js';
import { folderWith, runCommand } from '../support/command.js';
import { balancedCluster, bare, idsOf, masters, pool } from '../support/fleets.js';
import { refuse, serve, serveAndNote } from '../support/hooks.js';
import { outcomesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, untilProgress } from '../support/waiting.js';

const rig = useRig();

const INLINE = { store: 'cloud-init-inline' };

async function registered() {
  const { TargetHealthDescriptions } = await rig.aws.elbv2.describeTargetHealth({
    TargetGroupArn: rig.network.controlPlaneTargetGroups[0].arn,
  });
  return TargetHealthDescriptions.map(({ Target }) => Target.Id);
}

async function controlPlane(names = ['m0', 'm1', 'm2']) {
  const cluster = balancedCluster(rig);
  const served = serveAndNote(rig);
  const rollout = { hooks: served.hooks };
  const wanted = masters(INLINE, names);
  const { machines } = await rig.millwright.applyCluster({ cluster, machines: wanted, rollout });
  const replace = (more = {}) =>
    rig.millwright.replaceMachine({ cluster, ...wanted[0], rollout: { ...rollout, ...more } });
  return { ...served, cluster, rollout, wanted, replace, ids: machines.map(({ instanceId }) => instanceId) };
}

test("a new cluster runs no hooks, and a replacement runs all four, with the hook's data for that launch alone", async () => {
  const { cluster, behaviours, take, replace, ids } = await controlPlane(['m0']);
  expect(take()).toEqual([]);

  const seen = {};
  Object.assign(behaviours, {
    async beforeLaunch({ launch, machines }) {
      const data = (await unseal(launch.bootstrap.sealed, parseKeys(rig.sealKey))).toString();
      seen.launch = { ...launch, data, replaces: machines.map(({ instanceId }) => instanceId) };
      return { bootstrap: inline('fresh-token') };
    },
    beforeDelete: async () => (seen.isRegistered = (await registered()).includes(ids[0])),
    afterDelete: ({ machines: [{ instanceId, addresses }] }) =>
      (seen.ended = { isLive: idsOf(rig, cluster).includes(instanceId), addresses }),
  });
  await replace();
  expect(take()).toEqual([
    'beforeLaunch 1 m0',
    'afterCreate m0',
    'beforeDelete m0 replaced',
    'afterDelete m0 replaced',
  ]);
  expect(seen).toMatchObject({
    launch: { kind: 'machine', role: 'control-plane', data: expect.stringContaining('echo hello'), replaces: ids },
    isRegistered: false,
    ended: { isLive: false, addresses: expect.arrayContaining([expect.objectContaining({ type: 'InternalIP' })]) },
  });

  Object.assign(behaviours, { beforeLaunch: undefined, afterDelete: refuse });
  expect((await replace()).warnings).toContainEqual(expect.stringMatching(/afterDelete.*not today/));
  expect(commandsLaunched(rig)).toEqual(['echo hello', 'fresh-token', 'echo hello']);
});

test('data from beforeLaunch that starts a cluster, or that no machine could use, launches nothing', async () => {
  const { cluster, behaviours, replace, ids } = await controlPlane(['m0']);
  for (const [bootstrap, why] of [
    [inline('kubeadm init'), /start a new cluster/],
    [{ format: 'cloud-init', text: 'x' }, /no header/],
  ]) {
    behaviours.beforeLaunch = () => ({ bootstrap });
    expect(await failureOf(replace())).toMatchObject({ type: 'HookFailed', message: expect.stringMatching(why) });
  }
  expect(idsOf(rig, cluster)).toEqual(ids);
});

test('a master whose beforeDelete fails is registered again, and progress and the failure say what the hook waits for', async () => {
  const { cluster, rollout, wanted, behaviours, ids } = await controlPlane(['m0']);
  behaviours.beforeDelete = (_, { report }) => new Promise(() => report('m0: pod web is still there'));
  const replace = await rig.millwright.start('replaceMachine', {
    cluster,
    ...wanted[0],
    rollout: { hooks: { ...rollout.hooks, timeout: '10s' } },
  });
  await untilProgress(replace, /^draining: m0: pod web is still there/);
  expect(await failureOf(replace.result())).toMatchObject({
    type: 'HookFailed',
    message: expect.stringContaining('pod web is still there'),
  });
  expect(await registered()).toContain(ids[0]);
});

test('a failed successor goes through beforeDelete. If that fails it stays, and the next request removes it', async () => {
  const { cluster, behaviours, take, replace, ids } = await controlPlane(['m0']);
  behaviours.afterCreate = refuse;
  await failureOf(replace());
  expect(take().slice(2)).toEqual(['beforeDelete m0 withdrawn', 'afterDelete m0 withdrawn', 'afterKeep m0']);
  expect(idsOf(rig, cluster)).toEqual(ids);

  behaviours.beforeDelete = refuse;
  expect((await failureOf(replace())).message).toMatch(/it stays, because it may have joined.*Send the request again/);
  const [, stayed] = idsOf(rig, cluster);
  take();

  Object.assign(behaviours, { afterCreate: undefined, beforeDelete: undefined });
  const { instanceId } = await replace();
  expect(take().slice(0, 3)).toEqual(['beforeDelete m0 withdrawn', 'afterDelete m0 withdrawn', 'beforeLaunch 1 m0']);
  expect([idsOf(rig, cluster), stayed === instanceId]).toEqual([[instanceId], false]);
});

test('a dead master is let go before its successor launches, and the hooks are told its address', async () => {
  const { behaviours, take, replace, ids } = await controlPlane();
  const addresses = [];
  behaviours.beforeDelete = ({ machines }) => addresses.push(machines[0].addresses.length);
  await rig.proxy.interrupt(ids[0]);
  const { instanceId } = await replace();
  expect(take()).toEqual(['beforeDelete m0 lost', 'afterDelete m0 lost', 'beforeLaunch 1 m0', 'afterCreate m0']);
  expect(addresses[0]).toBeGreaterThan(0);

  await rig.aws.ec2.stopInstances({ InstanceIds: [instanceId] });
  await replace();
  expect(take().slice(0, 2)).toEqual(['beforeDelete m0 unhealthy', 'beforeLaunch 1 m0']);
});

test('added masters come one at a time, through the hooks, and one that fails is withdrawn', async () => {
  const { cluster, rollout, behaviours, take } = await controlPlane(['m0']);
  behaviours.afterCreate = ({ machines }) => machines[0].name === 'm2' && refuse();
  await failureOf(rig.millwright.applyCluster({ cluster, machines: masters(INLINE), rollout }));
  expect(take()).toEqual([
    ...['beforeLaunch 1 m1', 'afterCreate m1', 'beforeLaunch 1 m2', 'afterCreate m2'],
    ...['beforeDelete m2 withdrawn', 'afterDelete m2 withdrawn'],
  ]);
  expect(idsOf(rig, cluster)).toHaveLength(2);
});

test('a cluster remembers its hooks for every request, until a request overrides them or the cluster is deleted', async () => {
  const cluster = rig.cluster();
  const [remembered, other] = [serveAndNote(rig), serveAndNote(rig)];
  const nodes = [...'abcdef'].map((name) => machine({ name, ...INLINE }));
  expect(await rig.millwright.setHooks({ cluster, hooks: remembered.hooks })).toEqual({ hooks: remembered.hooks });
  const { machines } = await rig.millwright.applyCluster({
    cluster,
    machines: nodes,
    pools: [pool({ replicas: 1 }), pool({ name: 'spare', replicas: 1 })],
  });

  await rig.millwright.deleteMachine({ cluster, name: 'a' });
  await rig.millwright.deleteMachines({ cluster, names: ['b', machines.find(({ pool }) => pool === 'spare').name] });
  await rig.millwright.deleteMachine({ cluster, name: 'c', rollout: { hooks: other.hooks } });
  await rig.millwright.deleteMachine({ cluster, name: 'd', rollout: { hooks: false } });
  expect(remembered.take().filter((call) => call.startsWith('before'))).toEqual(
    ['a', 'b', 'spare'].map((name) => `beforeDelete ${name} deleted`),
  );
  expect(other.take()).toEqual(['beforeDelete c deleted', 'afterDelete c deleted']);

  await rig.millwright.deletePool({ cluster, name: 'spare', rollout: { hooks: false } });
  await rig.millwright.applyCluster({ cluster, machines: nodes.slice(-1), prune: true });
  expect(remembered.take()).toEqual(
    ['workers', 'e'].flatMap((name) => [`beforeDelete ${name} pruned`, `afterDelete ${name} pruned`]),
  );

  await rig.millwright.deleteCluster({ cluster });
  await rig.millwright.createMachine({ cluster, ...nodes[0] });
  await rig.millwright.deleteMachine({ cluster, name: 'a' });
  expect(remembered.take()).toEqual([]);
});

test('commands serve all four hooks, and what --before-launch prints is the launch data', async () => {
  const request = { cluster: rig.cluster(), ...machine(INLINE) };
  await rig.millwright.createMachine(request);
  const folder = folderWith({ 'result.json': { bootstrap: inline('from-command') } });
  const hooks = ['--before-launch', `cat ${folder}/result.json`, '--after-delete', 'grep -o \'"reason":"replaced"\''];
  expect(await runCommand(['replace', 'm0', ...hooks, '-f', '-'], rig.settings, request)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('"reason":"replaced"'),
  });
  expect(commandsLaunched(rig)).toEqual(['echo hello', 'from-command']);
});

test('the old instance is kept if its successor dies while a hook runs', async () => {
  for (const hook of ['afterCreate', 'beforeDelete']) {
    const { cluster, behaviours, replace, ids } = await controlPlane(['m0']);
    behaviours[hook] = () => rig.proxy.interrupt(idsOf(rig, cluster)[1]);
    expect(await failureOf(replace())).toMatchObject({
      type: 'Conflict',
      message: expect.stringMatching(/is kept, because successor i-\w+ is terminated/),
    });
    expect(idsOf(rig, cluster)).toEqual(ids);
    expect(await registered()).toContain(ids[0]);
  }
});

test('a healthy master is not pruned while one that stays is stopped, or has not passed its balancer', async () => {
  const { cluster, rollout, wanted, take, ids } = await controlPlane();
  const prune = () =>
    failureOf(
      rig.millwright.applyCluster({
        cluster,
        machines: [wanted[0]],
        prune: true,
        rollout: { ...rollout, healthy: '2s' },
      }),
    );
  rig.proxy.setCondition(ids[0], { targetHealth: 'Target.Timeout' });
  expect(await prune()).toMatchObject({ type: 'Timeout', message: expect.stringContaining('m0 is unhealthy') });
  await rig.aws.ec2.stopInstances({ InstanceIds: [ids[0]] });
  expect(await prune()).toMatchObject({ type: 'Conflict', message: expect.stringContaining('m0 is stopped') });
  expect([take(), idsOf(rig, cluster).sort()]).toEqual([[], ids.toSorted()]);
});

test('a protected master fails before any launch or drain', async () => {
  const { cluster, rollout, take, replace, ids } = await controlPlane(['m0']);
  await rig.aws.ec2.modifyInstanceAttribute({ InstanceId: ids[0], DisableApiTermination: { Value: true } });
  const refusal = { type: 'Conflict', message: expect.stringContaining('m0 has termination protection') };
  expect(await failureOf(replace())).toMatchObject(refusal);
  expect(await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0', rollout }))).toMatchObject(refusal);
  expect([take(), idsOf(rig, cluster)]).toEqual([[], ids]);

  await rig.millwright.deleteMachine({ cluster, name: 'm0', rollout, force: true });
  expect(idsOf(rig, cluster)).toEqual([]);
});

test('a renamed master is not pruned while its new name has not passed its balancer', async () => {
  const { cluster, ids } = await controlPlane(['m0']);
  rig.faults.unhealthyLaunches();
  const rename = { cluster, machines: masters(INLINE, ['new']), prune: true, rollout: { hooks: false, healthy: '2s' } };
  expect(await failureOf(rig.millwright.applyCluster(rename))).toMatchObject({
    type: 'Timeout',
    message: expect.stringContaining('new is unhealthy'),
  });
  expect(idsOf(rig, cluster)).toContain(ids[0]);
});

test('an instance that beforeDelete has not let go is terminated by no request for another machine', async () => {
  const { cluster, wanted, behaviours, replace, ids } = await controlPlane(['m0', 'm1']);
  const skippingHooks = (master) => rig.millwright.replaceMachine({ cluster, ...master, rollout: { hooks: false } });
  behaviours.beforeDelete = refuse;
  await failureOf(replace());
  const [, , successor] = idsOf(rig, cluster);

  expect(await failureOf(skippingHooks(wanted[1]))).toMatchObject({
    type: 'Conflict',
    message: expect.stringContaining('m0 is half replaced'),
  });
  expect(idsOf(rig, cluster).sort()).toEqual([...ids, successor].sort());
  await skippingHooks(wanted[0]);
  expect(idsOf(rig, cluster)).toEqual([ids[1], successor]);
});

test('completeBootstrap from afterCreate does not wait for that hook', async () => {
  const node = { cluster: rig.cluster(), ...machine({ store: 'secrets-manager' }) };
  const named = { cluster: bare(node.cluster), name: node.name };
  await rig.millwright.createMachine(node);
  const hooks = serve(rig, { afterCreate: () => rig.millwright.completeBootstrap(named), timeout: '30s' });

  await rig.millwright.replaceMachine({ ...node, rollout: { hooks } });
  expect(await rig.kinds()).toEqual(['instance']);
  expect(outcomesOf(await rig.millwright.deleteMachine(named))).toEqual(['instance deleted']);
});

test("a hook's huge error arrives cut short, and without its escape codes", async () => {
  const { behaviours, rollout, replace } = await controlPlane(['m0']);
  behaviours.beforeLaunch = () => Promise.reject(new Error(`\x1b[2J\x1b[31mno room\x07\n${'x'.repeat(5e6)}`));
  const { type, message } = await failureOf(replace({ hooks: { ...rollout.hooks, timeout: '3s' } }));
  expect([type, message]).toEqual(['HookFailed', expect.stringMatching(/: no room x{900,1000}\.$/)]);
});

test.for(['machines', 'pools'])(
  'one of the %s that is renamed stays while its new name fails its status checks',
  async (list) => {
    const cluster = rig.cluster();
    const named = (name) => ({
      cluster,
      [list]: [list === 'pools' ? pool({ ...INLINE, name, replicas: 1 }) : machine({ ...INLINE, name })],
    });
    const { machines } = await rig.millwright.applyCluster(named('old'));
    rig.proxy.configure({ newInstances: { instanceStatus: 'impaired' } });
    expect(
      await failureOf(rig.millwright.applyCluster({ ...named('new'), prune: true, rollout: { healthy: '2s' } })),
    ).toMatchObject({
      type: 'Timeout',
      message: expect.stringMatching(/keeping old\S* while new\S* is impaired/),
    });
    expect(idsOf(rig, cluster)).toContain(machines[0].instanceId);
  },
);
