import { expect, test } from 'vitest';
import { pool } from '../support/fleets.js';
import { refuse } from '../support/hooks.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';
import { attentionOf, holding, watched } from '../support/watch.js';

const rig = useRig();

const INLINE = { store: 'cloud-init-inline' };
const SPOT = { marketType: 'Spot' };
const spotPool = (options = {}) => pool({ ...INLINE, replicas: 2, spec: SPOT, heal: { every: '200ms' }, ...options });
const running = (options = {}, terms?) => watched(rig, { pools: [spotPool(options)] }, terms);
const inTwoMinutes = () => new Date(Date.now() + 120_000).toISOString();

function noteDrains(behaviours, then?) {
  const drained = [];
  behaviours.beforeDelete = (input, context) => {
    drained.push(...input.machines);
    return then?.(input, context);
  };
  return drained;
}

test('a member with a spot notice is drained at once, while its successor launches', async () => {
  const { ids, behaviours, live, launches, untilReplaced } = await running();
  const drained = noteDrains(behaviours);
  const gate = holding();
  behaviours.afterCreate = gate.hook;
  const noticedAt = Date.now();
  await rig.proxy.interrupt(ids[0]);
  await until(() => drained.length > 0 && launches().length === 3);
  expect(drained).toMatchObject([{ instanceId: ids[0], reason: 'interrupted', state: 'running' }]);
  expect(Math.abs(Date.parse(drained[0].deadline) - noticedAt - 120_000)).toBeLessThan(2000);
  expect(live()).toContain(ids[0]);

  gate.release();
  await untilReplaced(ids[0]);
  expect(new Set(drained.map(({ instanceId }) => instanceId))).toEqual(new Set([ids[0]]));
});

test('a deadline does not wait for a roll that holds the lock, or for a pause', async () => {
  const { cluster, ids, behaviours, calls } = await running();
  behaviours.afterCreate = holding().hook;
  await rig.millwright.start('replacePool', { cluster, name: 'workers' });
  await until(() => calls.includes('afterCreate workers'));
  await rig.millwright.pauseCluster({ cluster });
  await rig.proxy.interrupt(ids[0]);
  await until(() => calls.includes('beforeDelete workers interrupted'));
});

test('a successor that is reclaimed at its gate does not fail the roll', async () => {
  const { cluster, ids, behaviours, live } = await running({ replicas: 1 });
  const gate = holding();
  let reclaimed;
  behaviours.afterCreate = async (input, context) => {
    if (reclaimed) return;
    await rig.proxy.interrupt((reclaimed = input.machines[0].instanceId));
    await gate.hook(input, context);
  };
  await rig.millwright.replacePool({ cluster, name: 'workers' });
  expect([live().length, live().includes(ids[0]), live().includes(reclaimed)]).toEqual([1, false, false]);
});

test('a node with a deadline is never given to afterKeep', async () => {
  const { cluster, machines, ids, behaviours, calls } = await running({ heal: false });
  await rig.millwright.reportDisruption({ cluster, instanceId: ids[0], reason: 'test', deadline: inTwoMinutes() });
  await until(() => calls.includes('beforeDelete workers interrupted'));
  const kept = [];
  Object.assign(behaviours, { beforeDelete: refuse, afterKeep: (input) => void kept.push(...input.machines) });
  await failureOf(rig.millwright.deleteMachines({ cluster, names: machines.map(({ name }) => name) }));
  expect(kept.map(({ instanceId }) => instanceId)).toEqual([ids[1]]);
});

test.each([
  ['with a notice', 120_000],
  ['with none', 0],
])('a member that is reclaimed %s gets a successor from the fallback', async (_, noticeMs) => {
  const subnets = rig.network.subnets.slice(0, 1);
  const { cluster, ids, untilReplaced } = await running({
    replicas: 1,
    subnets,
    fallbacks: [{ marketType: 'OnDemand' }],
  });
  await rig.proxy.interrupt(ids[0], { noticeMs });
  await untilReplaced(ids[0]);
  expect((await rig.millwright.listMachines({ cluster })).machines).toMatchObject([{ marketType: 'OnDemand' }]);
});

test('reclaims in a row pause no launch, and need no attention', async () => {
  const { cluster, live, untilReplaced } = await running(
    { replicas: 1, subnets: rig.network.subnets.slice(0, 1) },
    { hasHooks: false },
  );
  const record = rig.temporal.workflow.getHandle(
    `millwright/pool/${rig.account}/${cluster.region}/${cluster.name}/workers`,
  );
  for (let reclaims = 0; reclaims < 3; reclaims++) {
    const [id] = live();
    await rig.proxy.interrupt(id, { noticeMs: 0 });
    await untilReplaced(id);
  }
  expect((await record.describe()).memo.record.ledger.backoff).toBeUndefined();
  expect(await attentionOf(rig, cluster)).toEqual([]);
});

test('of named machines, a node with a deadline is drained and a master is not, and both need attention', async () => {
  const machines = [machine({ ...INLINE, name: 'm0', role: 'control-plane' }), machine({ ...INLINE, name: 'n0' })];
  const { cluster, ids, calls, told, live } = await watched(rig, { machines, pools: [spotPool({ replicas: 0 })] });
  for (const instanceId of [...ids, ...ids])
    await rig.millwright.reportDisruption({
      cluster,
      instanceId,
      reason: 'reservation ends',
      deadline: '2031-01-01T00:00:00Z',
    });
  await told(/m0 is reported as disrupted \(reservation ends\)/);
  await told(/n0 is reported as disrupted/);
  expect([calls, live().length]).toEqual([['beforeDelete n0 interrupted'], 2]);
});

test('only a cluster that may have spot instances polls for notices, and says so if it may not', async () => {
  const onDemand = await running({ spec: {} });
  await onDemand.quiet();
  expect(rig.proxy.count('DescribeSpotInstanceRequests')).toBe(0);

  const denial = rig.faults.deny('ec2:DescribeSpotInstanceRequests');
  const { told, untilCalm } = await running();
  await told(/Spot notices are not seen.*DescribeSpotInstanceRequests/);
  denial.remove();
  await untilCalm();
});
