import { describe, expect, test } from 'vitest';
import { generateKey } from '../../sealing/keys.js';
import { actionsOf, peakOf, pool } from '../support/fleets.js';
import { refuse } from '../support/hooks.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until } from '../support/waiting.js';
import { healingPassOf, holding, isLookAt, RETIREMENT, watched } from '../support/watch.js';

const rig = useRig();

const HEAL = { every: '200ms', after: '1s' };
const workers = (options = {}) => pool({ store: 'cloud-init-inline', replicas: 3, heal: HEAL, ...options });
const running = (options = {}, terms?) => watched(rig, { pools: [workers(options)] }, terms);
const stop = (id) => rig.aws.ec2.stopInstances({ InstanceIds: [id] });

const SUCCESSOR_FIRST = (reason) => [
  'beforeLaunch 1 workers',
  'afterCreate workers',
  `beforeDelete workers ${reason}`,
  `afterDelete workers ${reason}`,
];

describe('a member is replaced, successor first,', () => {
  test.each([
    ['when its Node is not Ready', ({ notReady }, id) => notReady(id)],
    ['when its Node never came', ({ cluster }, id) => rig.millwright.reportNodes({ cluster, missing: [id] })],
    ['for a scheduled retirement', (_, id) => rig.proxy.setCondition(id, RETIREMENT)],
    [
      'on a report',
      ({ cluster }, instanceId) => rig.millwright.reportDisruption({ cluster, instanceId, reason: 'ECC' }),
    ],
  ])('%s', async (_, disrupt) => {
    const scene = await running({ heal: { ...HEAL, startup: '1s' } });
    await disrupt(scene, scene.ids[0]);
    await scene.untilReplaced(scene.ids[0]);
    await scene.quiet();
    expect([scene.calls, scene.launches().length]).toEqual([SUCCESSOR_FIRST('unhealthy'), 4]);
  });

  test.each([
    ['instance-status.status', { instanceStatus: 'impaired' }],
    ['event.code', RETIREMENT],
  ])('by one launch, although a read by %s fails at its gate', async (filter, condition) => {
    const scene = await running();
    const gate = holding();
    scene.behaviours.afterCreate = gate.hook;
    rig.proxy.setCondition(scene.ids[0], condition);
    await until(() => scene.calls.includes('afterCreate workers'));

    // A later read is held, so that the gate opens on what the failed one has left on the record.
    const isRead = ({ params }) => params['Filter.1.Name'] === filter;
    await rig.proxy.inject({ match: isRead, times: 1, fault: 'lose-reply' }).hit;
    const nextLook = holding();
    const before = () => nextLook.hook(undefined, new AbortController());
    await rig.proxy.inject({ match: (call) => isLookAt(scene.cluster, call), times: 1, fault: { before } }).hit;
    gate.release();
    await until(() => scene.live().length === 3);
    nextLook.release();

    expect(scene.live()).not.toContain(scene.ids[0]);
    await scene.quiet();
    expect(scene.launches()).toHaveLength(4);
  });

  test("by its name, and the pool's other members stay", async () => {
    const { cluster, machines, ids, calls, live, plan } = await running();
    await rig.millwright.replacePool({ cluster, name: machines[1].name });
    expect(calls).toEqual(SUCCESSOR_FIRST('replaced'));
    expect(ids.filter((id) => live().includes(id))).toEqual([ids[0], ids[2]]);
    expect(actionsOf(await plan())).toEqual(['none workers']);
  });

  test('although the last roll had no surge', async () => {
    const { cluster, live, take, calls, untilReplaced } = await running({ replicas: 1 });
    await rig.millwright.replacePool({ cluster, name: 'workers', rollout: { maxSurge: 0, maxUnavailable: 1 } });
    expect([take()[0], peakOf(rig, cluster)]).toEqual(['beforeDelete workers replaced', 1]);
    const [id] = live();
    rig.proxy.setCondition(id, { instanceStatus: 'impaired' });
    await untilReplaced(id);
    expect(calls.slice(0, 3)).toEqual(SUCCESSOR_FIRST('unhealthy').slice(0, 3));
  });
});

describe('nothing is replaced', () => {
  const expectUntouched = async ({ quiet, live, ids, launches }) => {
    await quiet(12);
    expect([live().sort(), launches().length]).toEqual([ids.toSorted(), ids.length]);
  };

  test('while too many Nodes are unhealthy, which needs attention until they recover', async () => {
    const scene = await running();
    await scene.notReady(...scene.ids.slice(0, 2));
    await scene.told(/not Ready.*more than heal.maxUnhealthy/);
    await expectUntouched(scene);
    await scene.notReady();
    await scene.untilCalm();
  });

  test('with no view of the Nodes, and for a full timeout afterwards', async () => {
    const scene = await running({ heal: { ...HEAL, after: '4s' } });
    const { cluster, ids, notReady, told, launches } = scene;
    await notReady(ids[0]);
    await rig.millwright.reportNodes({ cluster, problem: 'the API does not answer' });
    await told(/Nodes are not judged, because the API does not answer/);
    await scene.quiet(22);
    const backAt = Date.now();
    await notReady(ids[0]);
    await scene.untilReplaced(ids[0]);
    expect(launches().at(-1).launchedAt - backAt).toBeGreaterThanOrEqual(4000);
  });

  test('on the word of a reporter that has gone', async () => {
    const scene = await running({ heal: { ...HEAL, after: '2s' } });
    const conditions = [{ instanceId: scene.ids[0], type: 'Ready', status: 'Unknown' }];
    await rig.millwright.reportNodes({ cluster: scene.cluster, conditions, taskQueue: 'nobody' });
    await expectUntouched(scene);
  });

  test('for a condition that heal does not list, a reboot, or an event that is over', async () => {
    const conditions = [{ type: 'KernelDeadlock', status: 'True', timeout: '0s' }];
    const scene = await running({ heal: { ...HEAL, conditions } });
    rig.proxy.setCondition(scene.ids[1], { events: [{ code: 'system-reboot' }] });
    rig.proxy.setCondition(scene.ids[2], { events: [{ code: 'instance-stop', description: '[Canceled] Stop' }] });
    const { conditions: wanted } = await scene.notReady(scene.ids[0]);
    expect(wanted).toContainEqual({ type: 'KernelDeadlock', status: 'True' });
    await expectUntouched(scene);

    const stuck = [{ instanceId: scene.ids[0], type: 'KernelDeadlock', status: 'True' }];
    await rig.millwright.reportNodes({ cluster: scene.cluster, conditions: stuck });
    await scene.untilReplaced(scene.ids[0]);
  });

  test("for a report of another cluster's instance", async () => {
    const [scene, other] = [await running(), await running({ replicas: 1 })];
    const report = {
      cluster: scene.cluster,
      instanceId: other.ids[0],
      reason: 'x',
      deadline: new Date().toISOString(),
    };
    expect((await rig.millwright.reportDisruption(report)).warnings).toEqual([
      expect.stringMatching(/has no live instance/),
    ]);
    await expectUntouched(other);
    expect([...scene.calls, ...other.calls]).toEqual([]);
  });
});

test('trouble that nothing heals shows in the audit, the plan, the list and await-healthy', async () => {
  const { cluster, ids, plan, findings, notReady } = await running({ heal: false });
  rig.proxy.setCondition(ids[0], RETIREMENT);
  await notReady(ids[1]);
  expect((await findings()).sort()).toEqual(['instance-ending', 'node-unhealthy']);
  expect((await plan()).warnings.join()).toMatch(/is scheduled for instance-retirement on 2031-02-03/);
  expect(await failureOf(rig.millwright.awaitHealthy({ cluster, timeout: '1s' }))).toMatchObject({
    type: 'Timeout',
    message: expect.stringMatching(/is not Ready/),
  });
  const reasons = async () =>
    (await rig.millwright.listMachines({ cluster })).machines.flatMap(({ disruptions = [] }) =>
      disruptions.map(({ reason }) => reason),
    );
  expect(await reasons()).toContainEqual(expect.stringMatching(/not Ready/));
});

test('a member that stays pending is a finding, and the next scale replaces it', async () => {
  const { cluster, findings, live, launches } = await running({ heal: false, replicas: 1, timeouts: { ready: '2s' } });
  const scale = () => rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2, rollout: { hooks: false } });
  rig.proxy.configure({ pendingMs: FOR_EVER });
  expect((await failureOf(scale())).message).toMatch(/has 1 of 2 members/);
  const stuck = live().at(-1);
  expect(await findings()).toEqual(['instance-pending']);

  const again = scale();
  await until(() => launches().length === 3);
  rig.proxy.configure({ pendingMs: 0 });
  expect((await again).pools).toMatchObject([{ running: 2 }]);
  expect(live()).not.toContain(stuck);
});

test('a pool goes back to its size when the members that healing was replacing recover', async () => {
  const { ids, live, launches } = await running({ replicas: 8, heal: { ...HEAL, after: '0s' } }, { hasHooks: false });
  rig.proxy.configure({ pendingMs: 3000 });
  for (const id of ids.slice(0, 2)) rig.proxy.setCondition(id, { instanceStatus: 'impaired' });
  await until(() => launches().length === 10);
  for (const id of ids.slice(0, 2)) rig.proxy.setCondition(id, { instanceStatus: undefined });
  await until(() => live().length === 8);
  expect(live().sort()).toEqual(ids.toSorted());
});

describe('a scale-in', () => {
  test('removes the member whose Node is broken', async () => {
    const { cluster, ids, live, notReady } = await running({ heal: false });
    for (const [index, id] of ids.slice(0, 2).entries()) {
      await notReady(id);
      await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 - index });
    }
    expect(live()).toEqual([ids[2]]);
  });

  test.each([true, false])('passes over protected members while others can go (hooks: %s)', async (hasHooks) => {
    const { cluster, ids, live, notReady } = await running({ heal: false }, { hasHooks });
    const scale = (replicas) => rig.millwright.scalePool({ cluster, name: 'workers', replicas });
    await rig.aws.ec2.modifyInstanceAttribute({ InstanceId: ids[0], DisableApiTermination: { Value: true } });
    await notReady(ids[0]);
    await scale(1);
    expect(live()).toEqual([ids[0]]);
    expect((await failureOf(scale(0))).message).toMatch(/protect/);
  });
});

describe('hooks', () => {
  test('hear once of a member that is deleted on purpose, and it is no loss', async () => {
    const { cluster, machines, calls, untilReplaced, quiet } = await running();
    await rig.millwright.deleteMachine({ cluster, name: machines[0].name });
    await untilReplaced(machines[0].instanceId);
    await quiet();
    expect(calls.filter((call) => call.startsWith('afterDelete'))).toEqual(['afterDelete workers deleted']);
    expect((await rig.millwright.listMachines({ cluster })).pools[0].losses).toEqual([]);
  });

  test('that hold one drain do not keep a second loss from being healed', async () => {
    const { ids, behaviours, calls, live, launches } = await running();
    const drain = holding();
    behaviours.beforeDelete = drain.hook;
    await stop(ids[0]);
    await until(() => calls.includes('beforeDelete workers unhealthy'));
    await rig.proxy.interrupt(ids[1]);
    await until(() => launches().length === 5);
    expect(live()).toContain(ids[0]);
    drain.release();
    await until(() => live().length === 3 && !live().includes(ids[0]));
  });

  test('that are forgotten hold the pool no longer', async () => {
    const { cluster, ids, behaviours, calls, untilReplaced } = await running();
    behaviours.beforeDelete = behaviours.afterKeep = holding().hook;
    await stop(ids[0]);
    await until(() => calls.includes('beforeDelete workers unhealthy'));
    await rig.millwright.setHooks({ cluster, hooks: false });
    await untilReplaced(ids[0]);
  });

  test.each([
    ['fails', () => Promise.reject(new Error('no token today'))],
    ['refuses', refuse],
    ['hangs', () => new Promise(() => undefined)],
  ])('whose beforeLaunch %s get no member launched', async (_, beforeLaunch) => {
    const { ids, behaviours, launches, told, untilReplaced, untilCalm } = await running(
      {},
      { hookOptions: { timeout: '1s' } },
    );
    behaviours.beforeLaunch = beforeLaunch;
    await rig.proxy.interrupt(ids[0]);
    await told(/has 2 of 3 members.*beforeLaunch/);
    expect(launches()).toHaveLength(3);
    behaviours.beforeLaunch = undefined;
    await untilReplaced(ids[0]);
    await untilCalm();
  });

  test('are called again for an afterDelete that timed out, until one returns', async () => {
    const { ids, behaviours, told, untilCalm, untilReplaced, quiet } = await running(
      {},
      { hookOptions: { timeout: '1s' } },
    );
    behaviours.afterDelete = () => Promise.reject(new Error('the API is down'));
    await rig.proxy.interrupt(ids[0]);
    await untilReplaced(ids[0]);
    await told(/afterDelete has not returned/);
    const heard = [];
    behaviours.afterDelete = ({ machines }) => void heard.push(...machines);
    await untilCalm();
    await quiet();
    expect(heard).toMatchObject([{ instanceId: ids[0], reason: 'lost', addresses: [{ type: 'InternalIP' }] }]);
  });
});

test('a change of heal or fallbacks is an update that the plan shows, and that an older plan cannot undo', async () => {
  const { plan, apply } = await running({ heal: {} });
  const fieldsOf = async (options) =>
    (await plan({ pools: [workers(options)] })).changes.map(({ action, fields }) => [action, fields]);
  expect(await fieldsOf({ heal: { after: '600s' } })).toEqual([['none', []]]);
  expect(await fieldsOf({ heal: false })).toEqual([['update', [{ path: 'heal', from: true, to: false }]]]);
  expect(await fieldsOf({ heal: { after: '5m' } })).toEqual([
    ['update', [{ path: 'heal.after', from: '10m', to: '5m' }]],
  ]);
  expect(await fieldsOf({ heal: {}, fallbacks: [{ instanceType: 'm5.xlarge' }] })).toMatchObject([
    ['update', [{ path: 'fallbacks' }]],
  ]);

  const { requestId } = await plan();
  await apply({ pools: [workers({ heal: false })] });
  expect(await failureOf(apply({ approved: [requestId] }))).toMatchObject({ type: 'Conflict' });
});

test('a pool whose seal key has been retired needs attention, and fails the audit and the doctor', async () => {
  const { cluster, told, findings, untilCalm } = await running({}, { hasHooks: false });
  await rig.replaceWorker({ MILLWRIGHT_SEAL_KEYS: generateKey() });
  await told(/workers can launch nothing.*Apply its files again/);
  expect(await findings()).toEqual(['unusable-data']);
  const { checks } = await rig.millwright.checkAccount({ cluster });
  expect(checks).toContainEqual(expect.objectContaining({ name: 'stored-data', outcome: 'failed' }));
  await rig.replaceWorker();
  await untilCalm();
});

test('a pass that an operator terminates is carried on by the next', async () => {
  const { cluster, ids, behaviours, calls, launches, untilReplaced } = await running();
  const { hook, release } = holding();
  behaviours.afterCreate = hook;
  rig.proxy.setCondition(ids[0], RETIREMENT);
  await until(() => calls.includes('afterCreate workers'));
  await rig.temporal.workflow.getHandle(healingPassOf(rig, cluster)).terminate();
  release();
  await untilReplaced(ids[0]);
  expect(launches()).toHaveLength(4);
});
