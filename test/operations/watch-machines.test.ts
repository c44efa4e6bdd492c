import { describe, expect, test } from 'vitest';
import { commandsLaunched } from '../support/bootstrap-data.js';
import { actionsOf, masters, pool } from '../support/fleets.js';
import { refuse } from '../support/hooks.js';
import { launchesOf } from '../support/outcomes.js';
import { cloudConfig, machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';
import { afterLooks, holding, looksAt, RETIREMENT, watched, watchOf } from '../support/watch.js';

const rig = useRig({ MILLWRIGHT_MASTER_DRAIN: '0s' });

const INLINE = { store: 'cloud-init-inline' };
const heal = { every: '200ms', after: '1s' };
const healing = (options = {}) => masters({ ...INLINE, heal, ...options });
const node = (options = {}) => machine({ ...INLINE, name: 'n0', heal, ...options });
/** It only sets the watch's pace. */
const pacer = pool({ ...INLINE, replicas: 0, heal });
const stop = (id) => rig.aws.ec2.stopInstances({ InstanceIds: [id] });

describe('a master with heal comes back', () => {
  test.each([
    ['terminated', (_, id) => rig.proxy.interrupt(id), 'beforeDelete m0 lost'],
    ['stopped', (_, id) => stop(id), 'beforeDelete m0 unhealthy'],
    ['not Ready', ({ notReady }, id) => notReady(id), 'beforeLaunch 1 m0'],
    ['to be retired', (_, id) => rig.proxy.setCondition(id, RETIREMENT), 'beforeLaunch 1 m0'],
  ])('when it is %s', async (_, disrupt, firstCall) => {
    const scene = await watched(rig, { machines: healing() });
    await disrupt(scene, scene.ids[0]);
    await scene.untilReplaced(scene.ids[0]);
    await until(async () => actionsOf(await scene.plan()).every((action) => action.startsWith('none')));
    await scene.untilCalm();
    expect([scene.calls[0], scene.launches().length]).toEqual([firstCall, 4]);
  });

  test('one at a time, when all three are to be retired', async () => {
    const { ids, live, calls } = await watched(rig, { machines: healing() });
    for (const id of ids) rig.proxy.setCondition(id, RETIREMENT);
    await until(() => calls.length === 12);
    expect(ids.filter((id) => live().includes(id))).toEqual([]);
    const round = ['beforeLaunch', 'afterCreate', 'beforeDelete', 'afterDelete'];
    expect(calls.map((call) => call.split(' ')[0])).toEqual([...round, ...round, ...round]);
  });
});

describe('a master is left alone, and reported,', () => {
  async function expectOnlyTold({ told, quiet, launches, ids, calls }, pattern) {
    await told(pattern);
    await quiet(10);
    expect([launches().length, calls]).toEqual([ids.length, []]);
  }

  test('if it has no heal, until someone replaces it', async () => {
    const scene = await watched(rig, { machines: masters(INLINE), pools: [pacer] });
    await rig.proxy.interrupt(scene.ids[2]);
    await expectOnlyTold(scene, /m2 is terminated.*millwright replace m2/);
    await rig.millwright.replaceMachine({ cluster: scene.cluster, ...masters(INLINE)[2] });
    await scene.untilCalm();
  });

  test('if two of three are dead', async () => {
    const scene = await watched(rig, { machines: healing() });
    await rig.aws.ec2.terminateInstances({ InstanceIds: scene.ids.slice(0, 2) });
    await expectOnlyTold(scene, /m1 is .*Too few masters work for a quorum/);
  });

  test("if another's Node is not Ready", async () => {
    const scene = await watched(rig, { machines: healing({ heal: { ...heal, after: '1h' } }) });
    await scene.notReady(scene.ids[1]);
    await rig.proxy.interrupt(scene.ids[0]);
    await expectOnlyTold(scene, /m0 is .*while m1 is unhealthy too/);
  });

  test('if no hook would take it out of etcd', async () => {
    const scene = await watched(rig, { machines: healing() }, { hasHooks: false });
    await rig.proxy.interrupt(scene.ids[0]);
    await expectOnlyTold(scene, /No hook would take it out of etcd/);
  });

  test('if it is the only one', async () => {
    const scene = await watched(rig, { machines: healing().slice(0, 1) });
    rig.proxy.setCondition(scene.ids[0], RETIREMENT);
    await expectOnlyTold(scene, /needs three masters/);
  });

  test('after three tries in a row', async () => {
    const { ids, behaviours, told, quiet, launches, live } = await watched(rig, { machines: healing() });
    behaviours.afterCreate = refuse;
    rig.proxy.setCondition(ids[0], RETIREMENT);
    await told(/tried 3 times in a row/);
    await quiet(12);
    expect([launches().length, live().sort()]).toEqual([6, ids.toSorted()]);
  });
});

test('healing waits for an apply, and does not replace what that has replaced', async () => {
  const { ids, behaviours, calls, apply, quiet, launches, told } = await watched(rig, {
    machines: [node(), node({ name: 'n1' })],
  });
  const gate = holding();
  behaviours.afterCreate = gate.hook;
  const larger = { spec: { instanceType: 'm5.xlarge' } };
  const applying = apply({ machines: [node(larger), node({ ...larger, name: 'n1' })], allowReplace: true });
  await until(() => calls.includes('afterCreate n0'));
  await stop(ids[1]);
  await told(/n1 is stopp.*waits for the apply/);
  await quiet();
  gate.release();
  await applying;
  await quiet();
  expect(launches()).toHaveLength(4);
});

test('heal and the data that it launches from are updates, which replace nothing', async () => {
  const { ids, plan, apply, untilReplaced } = await watched(rig, { machines: [node({ heal: undefined })] });
  const pathsFor = async (options) =>
    (await plan({ machines: [node(options)] })).changes.flatMap(({ action, fields }) => [
      action,
      ...fields.map(({ path }) => path),
    ]);
  expect(await pathsFor({})).toEqual(['update', 'heal']);
  await apply({ machines: [node()] });
  expect(await pathsFor({})).toEqual(['none']);
  expect(await pathsFor({ heal: false })).toEqual(['update', 'heal']);
  expect(await pathsFor({ marker: 'fresh' })).toEqual(['update', 'bootstrap']);
  await apply({ machines: [node({ marker: 'fresh' })] });
  await rig.proxy.interrupt(ids[0]);
  await untilReplaced(ids[0]);
  expect(commandsLaunched(rig)).toEqual(['echo hello', 'echo fresh']);
});

test('a machine is not healed from an object that has been rewritten', async () => {
  const Bucket = rig.cluster().s3Bucket.name;
  await rig.aws.s3.createBucket({ Bucket });
  const put = (marker) => rig.aws.s3.putObject({ Bucket, Key: 'join', Body: cloudConfig(marker) });
  await put('meant');
  const bootstrap = { text: undefined, s3Uri: `s3://${Bucket}/join` };
  const { ids, told, launches } = await watched(rig, { machines: [node({ bootstrap })] }, { hasHooks: false });
  await put('evil');
  await rig.proxy.interrupt(ids[0]);
  await told(/tried 3 times/);
  expect(launches()).toHaveLength(1);
});

test.each(['deleteMachine', 'releaseMachines'])('a machine is not brought back after %s', async (workflow) => {
  const { cluster, ids, quiet, untilCalm } = await watched(rig, { machines: [node(), node({ name: 'n1' })] });
  await rig.millwright[workflow]({ cluster, ...(workflow === 'deleteMachine' ? { name: 'n0' } : { names: ['n0'] }) });
  await rig.proxy.interrupt(ids[0]);
  await quiet();
  expect(rig.proxy.count('RunInstances')).toBe(2);
  await untilCalm();
});

describe('the watch', () => {
  test('is not started by a bare create, or with watch: false', async () => {
    const bare = rig.cluster();
    await rig.millwright.createMachine(request(bare, { ...INLINE, heal }));
    const off = await watched(rig, { machines: [node()] }, { changes: { watch: false } });
    const on = await watched(rig, { machines: [node()] });
    await rig.proxy.reset();
    await on.quiet();
    expect([looksAt(rig, bare), looksAt(rig, off.cluster)]).toEqual([0, 0]);
  });

  test.each(['deleteCluster', 'releaseMachines'])('ends with %s', async (workflow) => {
    const { cluster } = await watched(rig, { machines: [node()], pools: [pacer] });
    const watch = await watchOf(rig, cluster);
    await rig.millwright[workflow]({ cluster });
    await watch.result();
    const open = `MillwrightCluster="${cluster.name}" AND ExecutionStatus="Running"`;
    await until(async () => (await rig.temporal.workflow.count(open)).count === 0);
  });

  test.each(['itself', 'its record'])('goes on when an operator terminates %s', async (which) => {
    const { cluster, ids, untilReplaced } = await watched(rig, { machines: [node()] });
    const watch = await watchOf(rig, cluster);
    const { parentExecution } = await watch.describe();
    await (which === 'itself' ? watch : rig.temporal.workflow.getHandle(parentExecution.workflowId)).terminate();
    await until(async () => (await watchOf(rig, cluster)).workflowId !== watch.workflowId);
    await rig.proxy.interrupt(ids[0]);
    await untilReplaced(ids[0]);
    await afterLooks(rig, cluster);
    expect(launchesOf(rig, cluster)).toHaveLength(2);
  });
});

describe('a pause', () => {
  const PAUSE = { by: 'on-call', reason: 'database migration' };
  const workers = (options = {}) => pool({ ...INLINE, replicas: 2, heal, ...options });

  test('stops healing and refuses an apply, while requests by name work', async () => {
    const { cluster, machines, apply, plan, told, quiet, launches, untilCalm, live } = await watched(rig, {
      machines: [node()],
      pools: [workers()],
    });
    expect(await rig.millwright.pauseCluster({ cluster, ...PAUSE })).toEqual({ paused: true });
    for (const { instanceId } of machines.slice(0, 2)) await rig.proxy.interrupt(instanceId);
    await told(/paused by on-call.*database migration/);
    await quiet();
    expect(launches()).toHaveLength(3);
    const refusal = expect.stringMatching(/paused by on-call at .*: database migration/);
    expect(await failureOf(apply({ allowReplace: true }))).toMatchObject({ type: 'Conflict', message: refusal });
    expect((await plan()).refusals).toEqual([refusal]);

    await rig.millwright.replacePool({ cluster, name: 'workers' });
    expect(live()).toHaveLength(2);
    expect(await rig.millwright.resumeCluster({ cluster })).toEqual({ paused: false });
    await until(() => live().length === 3);
    await untilCalm();
  });

  test.each([
    ["a pool's", { pools: [workers()] }, { pools: [workers({ spec: { instanceType: 'm5.xlarge' } })] }],
    ["machines'", { machines: healing() }, { machines: healing({ spec: { instanceType: 'm5.xlarge' } }) }],
  ])('stops %s roll before its next drain, and the same request finishes it later', async (_, before, after) => {
    const { cluster, ids, behaviours, calls, apply, live } = await watched(rig, before);
    behaviours.afterCreate = () => rig.millwright.pauseCluster({ cluster, ...PAUSE });
    const roll = () => apply({ ...after, allowReplace: true });
    expect(await failureOf(roll())).toMatchObject({
      type: 'Conflict',
      message: expect.stringMatching(/paused by on-call/),
    });
    expect(calls.filter((call) => call.startsWith('beforeDelete'))).toEqual([]);
    expect(live()).toEqual(expect.arrayContaining(ids));

    behaviours.afterCreate = undefined;
    await rig.millwright.resumeCluster({ cluster });
    await roll();
    expect([live().length, live().filter((id) => ids.includes(id))]).toEqual([ids.length, []]);
  });

  test('of a cluster that does not exist is refused', async () => {
    expect(await failureOf(rig.millwright.pauseCluster({ cluster: rig.cluster() }))).toMatchObject({
      type: 'InvalidRequest',
    });
  });
});
