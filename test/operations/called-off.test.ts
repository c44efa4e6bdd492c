import { expect, test } from 'vitest';
import { actionsOf, balancedCluster, idsOf, masters, pool } from '../support/fleets.js';
import { refuse, serve, serveAndNote } from '../support/hooks.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

// A removal or a launch is called off half way. What stays is put back, and one apply mends the rest.

const PAUSE_MS = 1000;
const rig = useRig({ MILLWRIGHT_MASTER_DRAIN: `${PAUSE_MS}ms` });

const INLINE = { store: 'cloud-init-inline' };
const LARGER = { ...INLINE, spec: { instanceType: 'm5.xlarge' } };
const never = () => new Promise(() => undefined);

async function registered(among: string[]) {
  const { TargetHealthDescriptions } = await rig.aws.elbv2.describeTargetHealth({
    TargetGroupArn: rig.network.controlPlaneTargetGroups[0].arn,
  });
  return among.filter((id) => TargetHealthDescriptions.some(({ Target }) => Target.Id === id));
}

async function running(contents) {
  const served = serveAndNote(rig);
  const desired = { cluster: balancedCluster(rig), ...contents, allowReplace: true, rollout: { hooks: served.hooks } };
  const { machines } = await rig.millwright.applyCluster(desired);
  const { cluster, rollout } = desired;
  return {
    ...{ ...served, desired, cluster, rollout },
    ids: machines.map(({ instanceId }) => instanceId),
    replacement: (index = 0) => ({ cluster, ...contents.machines[index], rollout }),
    plan: async () => actionsOf(await rig.millwright.planCluster(desired)),
  };
}

const controlPlane = (names?: string[]) => running({ machines: masters(INLINE, names) });

test('a master pauses between its balancers and its hook, unless the request says otherwise', async () => {
  const { behaviours, replacement, rollout } = await controlPlane(['m0']);
  let leftAt, pausedMs;
  rig.proxy.inject({ action: 'DeregisterTargets', times: Infinity, fault: { after: () => (leftAt ??= Date.now()) } });
  behaviours.beforeDelete = () => (pausedMs = Date.now() - leftAt);
  await rig.millwright.replaceMachine(replacement());
  expect(pausedMs).toBeGreaterThanOrEqual(PAUSE_MS);

  leftAt = undefined;
  await rig.millwright.replaceMachine({ ...replacement(), rollout: { ...rollout, drain: '3s' } });
  expect(pausedMs).toBeGreaterThanOrEqual(3000);
});

test.for(['apply', 'replace', 'replace with no hooks'])(
  'a master that dies while another is replaced is mended by one %s',
  async (how) => {
    const { behaviours, replacement, desired, cluster, ids, plan } = await controlPlane();
    behaviours.beforeDelete = () => rig.proxy.interrupt(ids[2]);
    const { message } = await failureOf(rig.millwright.replaceMachine(replacement()));
    expect(message).toMatch(/m0 is kept, because m2 is terminated.*apply with allowReplace/);
    behaviours.beforeDelete = undefined;

    if (how === 'replace') await rig.millwright.replaceMachine(replacement(2));
    if (how === 'replace with no hooks')
      await rig.millwright.replaceMachine({ ...replacement(2), rollout: { hooks: false } });
    if (how !== 'apply') expect(await plan()).toEqual(['replace m0', 'none m1', 'none m2']);
    await rig.millwright.applyCluster(desired);
    expect(await plan()).toEqual(['none m0', 'none m1', 'none m2']);
    expect(idsOf(rig, cluster)).toEqual([ids[1], expect.any(String), expect.any(String)]);
  },
);

test('every lost master is let go before the first successor launches, and before a master is added', async () => {
  const names = ['m0', 'm1', 'm2', 'm3', 'm4'];
  const { desired, take, ids } = await controlPlane(names);
  for (const id of ids.slice(3)) await rig.proxy.interrupt(id);
  await rig.millwright.applyCluster({ ...desired, machines: masters(INLINE, [...names, 'm5']) });
  const calls = take();
  const launches = calls.filter((call) => call.startsWith('beforeLaunch'));
  expect(launches).toEqual(['m3', 'm4', 'm5'].map((name) => `beforeLaunch 1 ${name}`));
  expect(calls.slice(0, calls.indexOf(launches[0]))).toEqual(
    expect.arrayContaining(['beforeDelete m3 lost', 'beforeDelete m4 lost']),
  );
});

test('a kept master that can no longer serve stays out of its balancers, and the next apply replaces it', async () => {
  const { behaviours, desired, cluster, ids, plan } = await controlPlane();
  behaviours.beforeDelete = never;
  behaviours.afterKeep = ({ machines }) => ({ unfit: machines.map(({ instanceId }) => instanceId) });
  const prune = await rig.millwright.start('applyCluster', {
    ...desired,
    machines: masters(INLINE).slice(1),
    prune: true,
  });
  await until(async () => /waiting for hook/.test((await prune.progress()).detail));
  await prune.cancel();
  expect(await failureOf(prune.result())).toMatchObject({ type: 'Canceled' });
  expect(await registered(ids)).toEqual(ids.slice(1));

  behaviours.beforeDelete = undefined;
  expect(await plan()).toEqual(['replace m0', 'none m1', 'none m2']);
  await rig.millwright.applyCluster(desired);
  expect(ids.map((id) => idsOf(rig, cluster).includes(id))).toEqual([false, true, true]);
  expect(await plan()).toEqual(['none m0', 'none m1', 'none m2']);
});

test('a master that is withdrawn goes through the hooks while it is pending, or if its launch got no reply', async () => {
  const { replacement, cluster, ids, take } = await controlPlane(['m0']);
  const holds = [
    async (operation) => untilProgress(operation, /^starting/),
    () => rig.proxy.inject({ action: 'RunInstances', times: Infinity, fault: 'lose-reply' }).hit,
  ];
  for (const hold of holds) {
    rig.proxy.configure({ pendingMs: FOR_EVER, lagMs: 1000 });
    const operation = await rig.millwright.start('replaceMachine', replacement());
    await hold(operation);
    await operation.cancel();
    await failureOf(operation.result());
    expect(take()).toEqual([
      'beforeLaunch 1 m0',
      'beforeDelete m0 withdrawn',
      'afterDelete m0 withdrawn',
      'afterKeep m0',
    ]);
    expect(idsOf(rig, cluster)).toEqual(ids);
  }
});

test("the rollback of a create takes a master that has joined through the cluster's hooks", async () => {
  const { cluster, hooks, ids, take } = await controlPlane(['m0']);
  await rig.millwright.setHooks({ cluster, hooks });
  rig.faults.deny('elbv2:RegisterTargets');
  await failureOf(rig.millwright.createMachine({ cluster, ...masters(INLINE, ['m1'])[0] }));
  expect([take(), idsOf(rig, cluster)]).toEqual([['beforeDelete m1 withdrawn', 'afterDelete m1 withdrawn'], ids]);
});

test('a launch that finds no capacity is reported as abandoned, to the next apply if nobody answers', async () => {
  const { behaviours, desired, cluster, rollout } = await controlPlane(['m0']);
  rig.proxy.configure({ capacity: [{ instanceType: 'm5.xlarge', instances: 0 }] });
  behaviours.afterKeep = refuse;
  const larger = { cluster, rollout, ...masters(LARGER)[0], timeouts: { capacity: '0s' } };
  expect(await failureOf(rig.millwright.replaceMachine(larger))).toMatchObject({
    type: 'NoCapacity',
    message: expect.stringContaining('the next apply with hooks does that'),
  });
  expect((await rig.millwright.planCluster(desired)).warnings).toContainEqual(
    expect.stringContaining('not been undone'),
  );

  const told = [];
  behaviours.afterKeep = ({ abandoned, machines }) => told.push([abandoned, machines.map(({ name }) => name)]);
  for (let applies = 0; applies < 2; applies++) await rig.millwright.applyCluster(desired);
  expect(told).toEqual([[{ kind: 'machine', name: 'm0', role: 'control-plane' }, ['m0']]]);
});

test('a cancel waits for whoever serves the hooks next, and has the drain undone', async () => {
  const { cluster } = await running({ pools: [pool({ ...INLINE, replicas: 2 })] });
  const [taskQueue, cordoned] = [`hooks-${cluster.name}`, new Set<string>()];
  const afterKeep = ({ machines }) => machines.forEach(({ name }) => cordoned.delete(name));
  const beforeDelete = ({ machines }) => cordoned.add(machines[0].name) && never();
  const first = rig.millwright.serveHooks({ taskQueue, beforeDelete, afterKeep });
  const rollout = { hooks: first.hooks };
  const scale = await rig.millwright.start('scalePool', { cluster, name: 'workers', replicas: 1, rollout });
  await until(() => cordoned.size > 0);
  await first.close();
  await scale.cancel();

  serve(rig, { taskQueue, afterKeep });
  expect(await failureOf(scale.result())).toMatchObject({ type: 'Canceled' });
  expect([cordoned.size, idsOf(rig, cluster).length]).toEqual([0, 2]);
});

test.for(['m0', 'member'])('a release of %s during its drain fails the delete, and it is put back', async (which) => {
  const { behaviours, cluster, rollout, ids, take } = await running({
    machines: masters(INLINE, ['m0']),
    pools: [pool({ ...INLINE, replicas: 1 })],
  });
  const name = which === 'm0' ? which : `workers-${ids[1].slice(2)}`;
  behaviours.beforeDelete = () => rig.millwright.releaseMachines({ cluster, names: [name] });
  expect(await failureOf(rig.millwright.deleteMachine({ cluster, name, rollout }))).toMatchObject({
    type: 'Conflict',
    message: expect.stringContaining(`${name} was released`),
  });
  expect(take().map((call) => call.split(' ')[0])).toEqual(['beforeDelete', 'afterKeep']);
  expect([rig.proxy.count('TerminateInstances'), await registered(ids)]).toEqual([0, [ids[0]]]);
});

test("a delete that cannot tell whether its instance has ended fails with EC2's own error", async () => {
  const { behaviours, cluster, rollout, ids, take } = await controlPlane(['m0']);
  behaviours.beforeDelete = async () => {
    await rig.millwright.releaseMachines({ cluster, names: ['m0'] });
    const match = ({ params }) => Object.values(params).includes(ids[0]);
    rig.proxy.inject({ action: 'DescribeInstances', match, times: Infinity, fault: 'denied' });
  };
  const { message } = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0', rollout }));
  expect(message).toContain('DescribeInstances');
  expect(take()).toEqual(['beforeDelete m0 deleted', 'afterKeep m0 deleted']);
});

test('a master that EC2 refuses to terminate is put back', async () => {
  const { cluster, rollout, ids, take } = await controlPlane(['m0', 'm1']);
  rig.faults.deny('ec2:TerminateInstances');
  await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0', rollout }));
  expect([take(), await registered(ids)]).toEqual([['beforeDelete m0 deleted', 'afterKeep m0 deleted'], ids]);
});

test('a protected master that is deleted with no hooks returns to its balancers', async () => {
  const { cluster, ids, plan } = await controlPlane(['m0', 'm1']);
  await rig.aws.ec2.modifyInstanceAttribute({ InstanceId: ids[0], DisableApiTermination: { Value: true } });
  const { type, details } = await failureOf(rig.millwright.deleteMachine({ cluster, name: 'm0' }));
  expect([type, details.cleanup.resources.map(({ kind }) => kind)]).toEqual(['CleanupIncomplete', ['instance']]);
  expect([await registered(ids), await plan()]).toEqual([ids, ['none m0', 'none m1']]);
});

test.for(['machines', 'pools'])('a roll of %s names the outdated nodes once, and again if it stops', async (list) => {
  const contents = (options) => ({
    [list]: list === 'pools' ? [pool(options)] : ['a', 'b', 'c'].map((name) => machine({ name, ...options })),
  });
  const { behaviours, desired, cluster } = await running(contents(INLINE));
  const names = (await rig.millwright.listMachines({ cluster })).machines.map(({ name }) => name);
  const [drained, announced, takenBack] = [[], [], []];
  behaviours.beforeDelete = ({ machines, outdated }) => {
    drained.push(machines[0].name);
    if (outdated) announced.push(outdated);
    return drained.length === 2 && refuse();
  };
  behaviours.afterKeep = ({ outdated = [] }) => takenBack.push(...outdated);
  await failureOf(rig.millwright.applyCluster({ ...desired, ...contents(LARGER) }));

  const later = expect.arrayContaining(names.filter((name) => name !== drained[0]));
  expect([announced, takenBack]).toEqual([[later], later]);
});

test('drain timeouts reach beforeDelete, which may take that much longer, and a new one is an update', async () => {
  const timeouts = { nodeDrain: '20s' };
  const { behaviours, desired, cluster, hooks } = await running({
    machines: [machine(INLINE)],
    pools: [{ ...pool({ ...INLINE, replicas: 1 }), timeouts }],
  });
  const changed = { ...desired, machines: [{ ...machine(INLINE), timeouts: { volumeDetach: '30s' } }] };
  expect(actionsOf(await rig.millwright.applyCluster(changed))).toEqual(['update m0', 'none workers']);
  expect(actionsOf(await rig.millwright.planCluster(changed))).toEqual(['none m0', 'none workers']);

  const seen = [];
  behaviours.beforeDelete = ({ machines }) => {
    const since = seen.push(machines[0].timeouts) && Date.now();
    return until(() => Date.now() - since > 2000);
  };
  const rollout = { hooks: { ...hooks, timeout: '1s' } };
  await rig.millwright.deleteMachine({ cluster, name: 'm0', rollout });
  await rig.millwright.deletePool({ cluster, name: 'workers', rollout });
  expect(seen).toEqual([{ volumeDetach: '30s' }, timeouts]);
});

test('a key that was used before its hooks had afterKeep still stands for the same request', async () => {
  const { cluster, hooks } = await running({ pools: [pool({ ...INLINE, replicas: 1 })] });
  const { afterKeep, ...four } = hooks;
  const scale = (some) =>
    rig.millwright.scalePool(
      { cluster, name: 'workers', replicas: 2, rollout: { hooks: some } },
      { key: cluster.name },
    );
  const first = await scale(four);
  expect(await scale(hooks)).toEqual(first);
  expect(await failureOf(scale(false))).toMatchObject({ type: 'Conflict' });
});
