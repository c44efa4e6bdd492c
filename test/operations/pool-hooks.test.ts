import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { commandsLaunched, inline } from '../support/bootstrap-data.js';
import { idsOf, needsAttention, pool } from '../support/fleets.js';
import { refuse, serveAndNote } from '../support/hooks.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig();

const HEALING = { every: '300ms', after: '0s', maxUnhealthy: 2 };
const freshToken = () => ({ bootstrap: inline('fresh-token') });

async function runningPool(options = {}, hooks?) {
  const cluster = rig.cluster();
  onTestFinished(() => rig.millwright.deleteCluster({ cluster }));
  const served = serveAndNote(rig, { beforeLaunch: freshToken });
  const workers = (changes = {}) => pool({ store: 'cloud-init-inline', replicas: 2, ...options, ...changes });
  await rig.millwright.setHooks({ cluster, hooks: hooks ?? served.hooks });
  await rig.millwright.applyCluster({ cluster, pools: [workers()] });
  const ids = idsOf(rig, cluster);
  await rig.proxy.reset();
  const scale = (replicas) => rig.millwright.scalePool({ cluster, name: 'workers', replicas });
  const roll = () =>
    rig.millwright.applyCluster({
      cluster,
      pools: [workers({ spec: { instanceType: 'm5.xlarge' } })],
      allowReplace: true,
    });
  return { ...served, cluster, ids, scale, roll };
}

test('a scale-out, a scale-in and each wave go through the hooks', async () => {
  const { take, scale, roll } = await runningPool();
  await scale(3);
  expect(take()).toEqual(['beforeLaunch 1 workers', 'afterCreate workers']);
  await scale(2);
  expect(take()).toEqual(['beforeDelete workers scaled-in', 'afterDelete workers scaled-in']);
  await roll();
  const wave = [
    'beforeLaunch 1 workers',
    'afterCreate workers',
    'beforeDelete workers replaced',
    'afterDelete workers replaced',
  ];
  expect(take()).toEqual([...wave, ...wave]);
  expect(commandsLaunched(rig)).toEqual(Array(3).fill('fresh-token'));
});

test('of a scale-out, only the member that fails afterCreate is removed', async () => {
  const { cluster, behaviours, take, scale } = await runningPool();
  let bad;
  behaviours.afterCreate = ({ machines }) =>
    machines.some(({ instanceId }) => instanceId === (bad ??= instanceId)) && refuse();
  expect(await failureOf(scale(5))).toMatchObject({
    type: 'HookFailed',
    message: expect.stringContaining(bad.slice(2)),
  });
  expect(take().slice(-2)).toEqual(['beforeDelete workers withdrawn', 'afterDelete workers withdrawn']);
  expect([idsOf(rig, cluster).length, idsOf(rig, cluster).includes(bad)]).toEqual([4, false]);
});

test('a failed wave stays while beforeDelete refuses, and the next request removes it', async () => {
  const { cluster, behaviours, ids, scale, roll } = await runningPool();
  Object.assign(behaviours, { afterCreate: refuse, beforeDelete: refuse });
  expect((await failureOf(roll())).message).toMatch(
    /afterCreate.*it stays, because it may have joined.*The next request/,
  );
  expect(idsOf(rig, cluster)).toHaveLength(3);
  behaviours.beforeDelete = undefined;
  await scale(2);
  expect(idsOf(rig, cluster)).toEqual(ids);
});

test('healing tells afterDelete of a lost member and its address, and launches with fresh data', async () => {
  const { behaviours, calls, take, ids } = await runningPool({ heal: HEALING });
  const told = [];
  behaviours.afterDelete = ({ machines }) => told.push(...machines);
  await rig.proxy.interrupt(ids[0]);
  await until(() => calls.length === 3);
  expect(take()).toEqual(['afterDelete workers lost', 'beforeLaunch 1 workers', 'afterCreate workers']);
  expect(told).toMatchObject([{ instanceId: ids[0], state: 'terminated', addresses: [{ type: 'InternalIP' }] }]);

  await rig.aws.ec2.stopInstances({ InstanceIds: [ids[1]] });
  await until(() => calls.length === 4);
  expect(take().slice(2)).toEqual(['beforeDelete workers unhealthy', 'afterDelete workers unhealthy']);
  expect(commandsLaunched(rig)).toEqual(['fresh-token', 'fresh-token']);
});

test('a healed member that fails afterCreate is removed, needs attention, and is tried again', async () => {
  const { cluster, behaviours, calls, ids } = await runningPool({ heal: HEALING });
  behaviours.afterCreate = refuse;
  await rig.proxy.interrupt(ids[0]);
  await until(() => calls.includes('afterDelete workers withdrawn'));
  await until(() => needsAttention(rig, cluster));
  behaviours.afterCreate = undefined;
  await until(async () => idsOf(rig, cluster).length === 2 && !(await needsAttention(rig, cluster)));
  expect(commandsLaunched(rig).length).toBeGreaterThan(1);
});

test('hooks that nobody serves need attention. Healing then launches with the stored data, and keeps a member that runs', async () => {
  const taskQueue = randomUUID();
  const names = {
    beforeLaunch: 'beforeLaunch',
    afterCreate: 'afterCreate',
    beforeDelete: 'beforeDelete',
    afterDelete: 'afterDelete',
  };
  const { cluster, ids } = await runningPool({ heal: HEALING, replicas: 3 }, { taskQueue, ...names, timeout: '2s' });
  await until(() => needsAttention(rig, cluster));

  await rig.aws.ec2.stopInstances({ InstanceIds: [ids[0]] });
  await until(() => !idsOf(rig, cluster).includes(ids[0]));
  await rig.proxy.interrupt(ids[1]);
  rig.proxy.setCondition(ids[2], { instanceStatus: 'impaired' });
  await until(() => idsOf(rig, cluster).length === 4);
  expect(commandsLaunched(rig)).toEqual(Array(3).fill('echo hello'));

  const wasLive = [];
  const behaviours = {
    beforeDelete: ({ machines }) => wasLive.push(idsOf(rig, cluster).includes(machines[0].instanceId)),
  };
  const { calls } = serveAndNote(rig, behaviours, { taskQueue });
  await until(() => calls.includes('afterDelete workers unhealthy'));
  expect(wasLive).toEqual([true]);
  expect(calls.filter((call) => /afterCreate|lost/.test(call)).sort()).toEqual([
    ...Array(3).fill('afterCreate workers'),
    ...Array(2).fill('afterDelete workers lost'),
  ]);
});
