import { describe, expect, inject, onTestFinished, test } from 'vitest';
import { Millwright } from '../../client/index.js';
import { describeInstance, launchForeign, tagsOf } from '../support/account.js';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { balancedCluster, bare, liveOf } from '../support/fleets.js';
import { launchesOf, outcomesOf } from '../support/outcomes.js';
import { machine, request } from '../support/requests.js';
import { STALLED_LISTING, startRig } from '../support/rig.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

// Temporal's listing never shows a workflow here, so whatever passes owes nothing to it.
const rig = useRig({}, { dynamicConfig: STALLED_LISTING });

const inline = (cluster, options = {}) => request(cluster, { store: 'ignition-inline', ...options });
const onQueue = (taskQueue) => new Millwright({ client: rig.temporal, taskQueue, sealKeys: rig.sealKey });
const isLaunchOf = (name) => (call) => call.action === 'RunInstances' && Object.values(call.params).includes(name);

describe('deleteCluster', () => {
  test('leaves alone a create for a cluster of the same name in another account', async () => {
    const other = await startRig({ ...inject('servers'), temporalAddress: rig.settings.TEMPORAL_ADDRESS });
    onTestFinished(() => other.stop());
    const theirs = other.cluster();
    other.proxy.configure({ pendingMs: FOR_EVER });
    const create = await other.millwright.start('createMachine', inline(theirs));
    await untilProgress(create, /^starting/);

    await rig.millwright.deleteCluster({ cluster: bare(theirs) });
    other.proxy.configure({ pendingMs: 0 });
    expect(await create.result()).toMatchObject({ state: 'running' });
  });

  test('finds a machine that neither a listing nor a search by tags shows', async () => {
    const cluster = rig.cluster();
    const { instanceId } = await rig.millwright.createMachine(inline(cluster));
    await rig.aws.ec2.deleteTags({ Resources: [instanceId], Tags: [{ Key: 'millwright/machine' }] });
    expect(outcomesOf(await rig.millwright.deleteCluster({ cluster: bare(cluster) }))).toEqual(['instance deleted']);
    expect(liveOf(rig, cluster)).toEqual([]);
    expect(await rig.kinds()).toEqual([]);
  });

  test('refuses every create that begins before it ends, and none that begins after', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(inline(cluster));
    const mistyped = await onQueue(`${rig.taskQueue}-typo`).start('createMachine', inline(cluster, { name: 'stuck' }));
    rig.proxy.configure({ shuttingDownMs: FOR_EVER });
    const remove = await rig.millwright.start('deleteCluster', { cluster });
    await rig.proxy.waitFor('TerminateInstances');
    // A refused create holds its machine's lock for a moment. The next test has a lock that outlasts the instance.
    for (const name of ['during', 'm0'])
      expect(await failureOf(rig.millwright.createMachine(inline(cluster, { name })))).toMatchObject({
        type: 'Aborted',
      });
    rig.proxy.configure({ shuttingDownMs: 0 });
    await remove.result();
    expect(rig.proxy.count('TerminateInstances')).toBe(1);

    const late = await rig.addWorker({ MILLWRIGHT_TASK_QUEUE: `${rig.taskQueue}-typo` });
    expect(await failureOf(mistyped.result())).toMatchObject({ type: 'Aborted' });
    await late.kill();
    expect(await rig.millwright.createMachine(inline(cluster))).toMatchObject({ state: 'running' });
    expect(launchesOf(rig, cluster)).toHaveLength(2);
  });

  test('waits for a machine that is locked when its instance ends, and reports that instance once', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(inline(cluster));
    rig.proxy.configure({ shuttingDownMs: FOR_EVER });
    const remove = await rig.millwright.start('deleteCluster', { cluster });
    await rig.proxy.waitFor('TerminateInstances');
    const outage = rig.proxy.inject({ action: 'TerminateInstances', times: Infinity, fault: '500' });
    const holder = await rig.millwright.start('deleteMachine', { cluster, name: 'm0' });
    await outage.hit;
    const again = await rig.millwright.start('createMachine', inline(cluster));

    rig.proxy.configure({ shuttingDownMs: 0 });
    await untilProgress(remove, /waiting for another/);
    outage.remove();
    expect(outcomesOf(await remove.result()).filter((one) => one.startsWith('instance'))).toEqual(['instance deleted']);
    await holder.result();
    expect(await failureOf(again.result())).toMatchObject({ type: 'Aborted' });
    expect([launchesOf(rig, cluster).length, await rig.kinds()]).toEqual([1, []]);
  });

  test('that is terminated leaves no fence behind', async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(inline(cluster));
    rig.proxy.configure({ shuttingDownMs: FOR_EVER });
    const { workflowId } = await rig.millwright.start('deleteCluster', { cluster });
    await rig.proxy.waitFor('TerminateInstances');
    await rig.temporal.workflow.getHandle(workflowId).terminate();
    expect(await rig.millwright.createMachine(inline(cluster, { name: 'next' }))).toMatchObject({ state: 'running' });
  });

  test('terminates the other machines while one rollback waits out an outage', async () => {
    const cluster = rig.cluster();
    const { instanceId } = await rig.millwright.createMachine(inline(cluster));
    rig.proxy.configure({ pendingMs: FOR_EVER });
    await untilProgress(
      await rig.millwright.start('createMachine', request(cluster, { name: 'stuck', store: 'secrets-manager' })),
      /^starting/,
    );
    const outage = rig.proxy.inject({ action: 'DeleteSecret', times: Infinity, fault: '500' });

    const remove = await rig.millwright.start('deleteCluster', { cluster });
    await outage.hit;
    await until(() => !liveOf(rig, cluster).some((launch) => launch.instanceId === instanceId));
    outage.remove();
    await remove.result();
    expect(await rig.kinds()).toEqual([]);
  });

  test("leaves a second instance that has a machine's tags, whether or not that machine is still there", async () => {
    const cluster = rig.cluster();
    const { machines } = await rig.millwright.createMachines({
      cluster,
      machines: ['a', 'b'].map((name) => machine({ name, store: 'ignition-inline' })),
    });
    const tags = await Promise.all(
      machines.map(async ({ instanceId }) => tagsOf(await describeInstance(rig.aws, instanceId))),
    );
    await rig.millwright.deleteMachine({ cluster, name: 'b' });
    const copies = await Promise.all(tags.map((each) => launchForeign(rig.aws, each)));

    const { findings, warnings } = await rig.millwright.auditCluster({ cluster });
    expect([findings, copies.filter((id) => warnings.join().includes(id))]).toEqual([[], copies]);
    const { resources } = await rig.millwright.deleteCluster({ cluster });
    expect(
      resources
        .filter(({ kind }) => kind === 'instance')
        .map(({ id }) => id)
        .sort(),
    ).toEqual([machines[0].instanceId]);
    expect((await rig.holdings()).map(({ id }) => id).sort()).toEqual(copies.sort());
  });
});

describe('a delete that gives only names', () => {
  test('finds the bucket of a create that failed', async () => {
    const cluster = rig.cluster();
    rig.proxy.inject({ action: 'RunInstances', fault: { error: 'VcpuLimitExceeded' } });
    await failureOf(rig.millwright.createMachine(request(cluster)));
    expect(outcomesOf(await rig.millwright.deleteCluster({ cluster: bare(cluster) }))).toEqual(['bucket deleted']);
  });

  test('remembers best effort, and one that describes the cluster is taken at its word', async () => {
    const cluster = rig.cluster({ bestEffortDeleteSecrets: true });
    await rig.millwright.createMachines({
      cluster,
      machines: ['a', 'b', 'c'].map((name) => machine({ name, store: 'secrets-manager' })),
    });
    rig.proxy.inject({ action: 'DeleteSecret', times: Infinity, fault: 'denied' });

    const described = { ...cluster, bestEffortDeleteSecrets: undefined };
    expect(await failureOf(rig.millwright.deleteMachine({ cluster: described, name: 'a' }))).toMatchObject({
      type: 'CleanupIncomplete',
    });
    expect(outcomesOf(await rig.millwright.deleteMachine({ cluster: bare(cluster), name: 'b' }))).toContain(
      'secret left-behind',
    );
    expect(outcomesOf(await rig.millwright.deleteCluster({ cluster: bare(cluster) }))).toContain('secret left-behind');
  });
});

test("a batch's rollback spares a machine that another caller has been given", async () => {
  const cluster = rig.cluster();
  const machines = ['shared', 'applied', 'own', 'doomed'].map((name) => machine({ name, store: 'ignition-inline' }));
  const full = rig.proxy.inject({
    match: isLaunchOf('doomed'),
    times: Infinity,
    fault: { error: 'InsufficientInstanceCapacity', status: 500 },
  });
  const batch = await rig.millwright.start('createMachines', { cluster, machines, onFailure: 'rollback' });
  await until(async () => (await batch.progress()).machines.filter(({ phase }) => phase === 'ready').length === 3);
  await rig.millwright.createMachine({ cluster, ...machines[0] });
  await rig.millwright.applyCluster({ cluster, machines: [machines[1]] });

  rig.proxy.inject({ match: isLaunchOf('doomed'), fault: { error: 'VcpuLimitExceeded' } });
  full.remove();
  const { details } = await failureOf(batch.result());
  expect(details.machines.map(({ outcome }) => outcome)).toEqual(['created', 'created', 'rolled-back', 'failed']);
  expect(
    liveOf(rig, cluster)
      .map(({ tags }) => tags.Name)
      .sort(),
  ).toEqual(['applied', 'shared']);
});

test('deleteBootstrapBucket refuses while a create still needs the bucket, which a listing shows as waiting', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ capacity: [{ instances: 0 }] });
  const create = await rig.millwright.start('createMachine', request(cluster));
  await untilProgress(create, /no capacity/);
  expect((await rig.millwright.listMachines({ cluster })).machines).toMatchObject([
    { name: 'm0', instanceId: '', phase: 'launching' },
  ]);
  expect(await failureOf(rig.millwright.deleteBootstrapBucket({ cluster }))).toMatchObject({
    type: 'Conflict',
    message: expect.stringContaining('m0'),
  });

  rig.proxy.configure({ capacity: [] });
  await create.result();
  expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
});

test("with Temporal's memory lost, a master is deregistered even after completeBootstrap has recalled it", async () => {
  const cluster = balancedCluster(rig);
  await rig.millwright.createMachine(request(cluster, { role: 'control-plane', store: 'secrets-manager' }));
  const forgetful = await inEmptyNamespace(rig);
  await forgetful.completeBootstrap({ cluster, name: 'm0' });
  expect(outcomesOf(await forgetful.deleteMachine({ cluster: bare(cluster), name: 'm0' }))).toEqual([
    'target deleted',
    'target deleted',
    'instance deleted',
  ]);
});

test('after the task queue is renamed, an earlier machine can still be deleted', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachine(inline(cluster));
  await rig.replaceWorker({ MILLWRIGHT_TASK_QUEUE: `${rig.taskQueue}-renamed` });
  expect(outcomesOf(await onQueue(`${rig.taskQueue}-renamed`).deleteMachine({ cluster, name: 'm0' }))).toEqual([
    'instance deleted',
  ]);
});
