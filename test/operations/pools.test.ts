import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { actionsOf, bare, liveOf, peakOf, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { machine, STORES } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until } from '../support/waiting.js';

const rig = useRig();

const LARGER = { instanceType: 'm5.xlarge' };
const HEAL = { every: '300ms', after: '500ms' };

const clusters = [];
const newCluster = (changes = {}) => clusters[clusters.push(rig.cluster(changes)) - 1];
const apply = (cluster, options = {}, rest = {}) =>
  rig.millwright.applyCluster({ cluster, pools: [pool(options)], ...rest });
const countBy = (cluster, key) =>
  liveOf(rig, cluster).reduce((counts, each) => ({ ...counts, [each[key]]: (counts[each[key]] ?? 0) + 1 }), {});
const recordOf = ({ name, region }) =>
  rig.temporal.workflow.getHandle(`millwright/pool/${rig.account}/${region}/${name}/workers`);

// A pool that went on healing would make calls in the next test.
afterEach(async () => {
  await rig.proxy.reset();
  for (const cluster of clusters.splice(0)) await rig.millwright.deletePool({ cluster, name: 'workers' });
});

test.each(Object.keys(STORES))(
  'with %s, members share one stored copy, and nothing outlives the pool',
  async (store) => {
    const cluster = newCluster();
    const { machines } = await apply(cluster, { store });
    expect(machines.map(({ name, pool, state }) => [name, pool, state])).toEqual(
      machines.map(({ instanceId }) => [`workers-${instanceId.slice(2)}`, 'workers', 'running']),
    );
    const { stores } = STORES[store];
    expect((await rig.kinds()).filter((kind) => kind !== 'bucket')).toEqual([
      'instance',
      'instance',
      'instance',
      ...(stores ? [stores] : []),
    ]);
    expect(await rig.millwright.auditCluster({ cluster })).toEqual({ findings: [], warnings: [] });

    await rig.millwright.deletePool({ cluster: bare(cluster), name: 'workers' });
    expect((await rig.kinds()).filter((kind) => kind !== 'bucket')).toEqual([]);
    await recordOf(cluster).result();
  },
);

test('a pool launches in groups, evenly, and scales in evenly with the unhealthy first', async () => {
  const cluster = newCluster();
  const { machines } = await apply(cluster, { replicas: 9 });
  expect(rig.proxy.count('RunInstances')).toBe(3);
  expect(rig.proxy.count('CreateTags')).toBe(0);
  await rig.aws.ec2.stopInstances({ InstanceIds: [machines[0].instanceId] });
  rig.proxy.setCondition(machines[1].instanceId, { instanceStatus: 'impaired' });

  const drained = [];
  const server = rig.millwright.serveHooks({
    beforeDelete: (input) => drained.push(...input.machines.map(({ name }) => name)),
  });
  onTestFinished(() => server.close());
  const scaled = await rig.millwright.scalePool({
    cluster: bare(cluster),
    name: 'workers',
    replicas: 3,
    rollout: { hooks: server.hooks },
  });
  expect(scaled.machines.map(({ state }) => state)).toEqual(Array(3).fill('running'));
  expect(Object.values(countBy(cluster, 'zone'))).toEqual([1, 1, 1]);
  expect(drained.slice(0, 2).sort()).toEqual([machines[0].name, machines[1].name].sort());
  expect([...drained, ...scaled.machines.map(({ name }) => name)].sort()).toEqual(
    machines.map(({ name }) => name).sort(),
  );
  expect(actionsOf(await rig.millwright.planCluster({ cluster, pools: [pool({ replicas: 9 })] }))).toEqual([
    'scale workers',
  ]);
});

test('what EC2 cannot give is asked of the fallbacks and the other subnets, and the result says so', async () => {
  const cluster = newCluster();
  rig.proxy.configure({
    capacity: [
      { zone: 'us-east-1a', instances: 0 },
      { zone: 'us-east-1b', instanceType: 'm5.large', instances: 1 },
    ],
  });
  const { warnings, pools } = await apply(cluster, { replicas: 8, fallbacks: [LARGER] });
  expect(
    pools[0].makeup.map(({ count, instanceType, availabilityZone }) => `${count} ${instanceType} ${availabilityZone}`),
  ).toEqual(['1 m5.large us-east-1b', '3 m5.xlarge us-east-1b', '4 m5.large us-east-1c']);
  expect(warnings).toEqual([expect.stringContaining('3 OnDemand m5.xlarge in us-east-1b')]);
});

test('a pool that falls short fails as a create would, keeps its members and goes on trying', async () => {
  const cluster = newCluster();
  rig.proxy.configure({ capacity: [{ instances: 2 }] });
  const failure = await failureOf(apply(cluster, { replicas: 4, heal: HEAL, timeouts: { capacity: '0s' } }));
  expect(failure).toMatchObject({ type: 'NoCapacity', message: expect.stringContaining('has 2 of 4 members') });
  rig.proxy.configure({ capacity: [] });
  await until(() => liveOf(rig, cluster).length === 4);
  expect(peakOf(rig, cluster)).toBe(4);
});

test('a lost reply and lagging reads launch no second set', async () => {
  const cluster = newCluster();
  rig.proxy.configure({ lagMs: 1200 });
  rig.proxy.inject({ action: 'RunInstances', times: 4, fault: 'lose-reply' });
  await apply(cluster, { replicas: 6, heal: HEAL });
  expect(launchesOf(rig, cluster)).toHaveLength(6);
});

describe('a change', () => {
  test('of tags is made in place, and new bootstrap data replaces no member', async () => {
    const cluster = newCluster({ additionalTags: { old: 'x' } });
    await apply(cluster);
    const retagged = { ...cluster, additionalTags: { team: 'a' } };
    expect(actionsOf(await apply(retagged))).toEqual(['update workers']);
    expect(liveOf(rig, cluster).map(({ tags }) => [tags.team, tags.old])).toEqual(Array(3).fill(['a', undefined]));

    expect(actionsOf(await apply(retagged, { marker: 'new-token' }))).toEqual(['update workers']);
    await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 4 });
    expect(launchesOf(rig, cluster)).toHaveLength(4);
    expect((await rig.kinds()).filter((kind) => kind === 'secret')).toHaveLength(2);
  });

  test('of the spec rolls in waves within the surge, through the hooks', async () => {
    const cluster = newCluster();
    await apply(cluster, { replicas: 5 });
    expect(await failureOf(apply(cluster, { replicas: 5, spec: LARGER }))).toMatchObject({
      type: 'Conflict',
      message: expect.stringContaining('spec.instanceType'),
    });

    const calls = [];
    const note =
      (hook) =>
      ({ machines }) =>
        calls.push(`${hook} ${machines.length} ${machines[0].instanceType}`);
    const server = rig.millwright.serveHooks({ afterCreate: note('after'), beforeDelete: note('before') });
    onTestFinished(() => server.close());
    await apply(
      cluster,
      { replicas: 5, spec: LARGER },
      { allowReplace: true, rollout: { maxSurge: 2, hooks: server.hooks } },
    );
    expect(calls).toEqual([2, 2, 1].flatMap((size) => [`after ${size} m5.xlarge`, `before ${size} m5.large`]));
    expect([countBy(cluster, 'instanceType'), peakOf(rig, cluster)]).toEqual([{ 'm5.xlarge': 5 }, 7]);
    expect(Object.values(countBy(cluster, 'zone')).sort()).toEqual([1, 2, 2]);
  });

  test('whose successors fail their gate costs no member, and a return to the first spec converges', async () => {
    const cluster = newCluster();
    const { machines } = await apply(cluster);
    rig.proxy.configure({ initializingMs: FOR_EVER });
    expect(
      await failureOf(apply(cluster, { spec: LARGER }, { allowReplace: true, rollout: { healthy: '1s' } })),
    ).toMatchObject({ type: 'Timeout' });
    expect(countBy(cluster, 'instanceType')).toEqual({ 'm5.large': 3 });
    expect((await apply(cluster)).machines).toEqual(machines);
  });

  test('that fails its first gate is not what the pool launches next', async () => {
    const cluster = newCluster();
    await apply(cluster, { replicas: 1 });
    rig.proxy.configure({ initializingMs: FOR_EVER });
    await failureOf(apply(cluster, { replicas: 2, spec: LARGER }, { allowReplace: true, rollout: { healthy: '1s' } }));
    await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 });
    expect(countBy(cluster, 'instanceType')).toEqual({ 'm5.large': 2 });
  });

  test('that someone makes while an apply is at its machines is not undone by that apply', async () => {
    const cluster = newCluster();
    await apply(cluster, { replicas: 1 });
    const before = () => rig.millwright.scalePool({ cluster, name: 'workers', replicas: 2 });
    rig.proxy.inject({ action: 'RunInstances', fault: { before } });
    const machines = [machine({ store: 'ignition-inline' })];
    expect(await failureOf(apply(cluster, { replicas: 1 }, { machines }))).toMatchObject({ type: 'Conflict' });
    expect(liveOf(rig, cluster)).toHaveLength(3);
  });
});

describe('healing', () => {
  test('reads only instances and their status, makes lost members again and remembers why they went', async () => {
    const cluster = newCluster();
    const { machines } = await apply(cluster, { heal: { every: '300ms' }, bootstrap: { ttl: '1s' } });
    await until(async () => !(await rig.kinds()).includes('secret'));
    await rig.proxy.reset();
    const actions = () => rig.proxy.calls.map(({ action }) => action);
    await until(() => actions().filter((action) => action === 'DescribeInstances').length >= 4);
    expect(new Set(actions())).toEqual(new Set(['DescribeInstances', 'DescribeInstanceStatus']));

    await rig.proxy.interrupt(machines[0].instanceId);
    await rig.millwright.deleteMachine({ cluster, name: machines[1].name });
    await until(() => launchesOf(rig, cluster).length === 5);
    const order = actions();
    expect(order.slice(0, order.indexOf('RunInstances'))).toContain('CreateSecret');
    const { pools } = await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 3 });
    expect(pools[0].losses).toContainEqual(
      expect.objectContaining({ name: machines[0].name, reason: expect.stringContaining('Spot') }),
    );
    expect(liveOf(rig, cluster)).toHaveLength(3);
  });

  test('replaces a stopped or impaired member, but not while too many are', async () => {
    const cluster = newCluster();
    const { machines } = await apply(cluster, { replicas: 5, heal: { ...HEAL, after: '2s' } });
    const ids = machines.map(({ instanceId }) => instanceId);
    await rig.aws.ec2.stopInstances({ InstanceIds: ids.slice(0, 3) });
    await sleep(3500);
    expect(launchesOf(rig, cluster)).toHaveLength(5);

    await rig.aws.ec2.startInstances({ InstanceIds: ids.slice(0, 2) });
    rig.proxy.setCondition(ids[4], { systemStatus: 'impaired' });
    const survivors = () => liveOf(rig, cluster).map(({ instanceId }) => instanceId);
    await until(() => !survivors().includes(ids[2]) && !survivors().includes(ids[4]));
    expect(survivors()).toHaveLength(5);
    expect(peakOf(rig, cluster)).toBe(6);
  });

  test('goes on when an operator terminates the record', async () => {
    const cluster = newCluster();
    const { machines } = await apply(cluster, { heal: HEAL });
    await recordOf(cluster).terminate();
    await rig.proxy.interrupt(machines[0].instanceId);
    await until(() => launchesOf(rig, cluster).length === 4);
    expect((await recordOf(cluster).describe()).status.name).toBe('RUNNING');
  });
});

test('deleteCluster stops a pool that is launching, and nothing heals afterwards', async () => {
  const cluster = newCluster();
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const create = await rig.millwright.start('applyCluster', {
    cluster,
    pools: [pool({ heal: HEAL, store: 'ignition-s3' })],
  });
  await until(() => liveOf(rig, cluster).length === 3);
  expect(await failureOf(rig.millwright.deleteBootstrapBucket({ cluster }))).toMatchObject({ type: 'Conflict' });
  await rig.millwright.deleteCluster({ cluster: bare(cluster) });
  expect(await failureOf(create.result())).toMatchObject({ type: 'Aborted' });
  await recordOf(cluster).result();
  expect([await rig.kinds(), launchesOf(rig, cluster).length]).toEqual([[], 3]);
});

test("with Temporal's memory lost, an apply takes the members over, and deletes find them by their tags", async () => {
  const [taken, deleted, destroyed] = [newCluster(), newCluster(), newCluster()];
  await Promise.all([taken, deleted, destroyed].map((cluster) => apply(cluster)));
  const forgetful = await inEmptyNamespace(rig);

  expect(actionsOf(await forgetful.applyCluster({ cluster: taken, pools: [pool()] }))).toEqual(['recover workers']);
  expect(launchesOf(rig, taken)).toHaveLength(3);
  await forgetful.deletePool({ cluster: bare(deleted), name: 'workers' });
  await forgetful.deleteCluster({ cluster: bare(destroyed) });
  expect(await rig.kinds()).toEqual(['instance', 'instance', 'instance', 'secret']);
});

test.each([
  ['elasticIpPool', { publicIP: true, elasticIpPool: {} }],
  ['networkInterfaces', { networkInterfaces: ['eni-1'] }],
  ['dynamicHostAllocation', { tenancy: 'host', dynamicHostAllocation: {} }],
  ['providerID', { providerID: 'aws:///us-east-1a/i-1' }],
])('a pool with %s is refused', async (field, spec) => {
  const { details } = await failureOf(apply(rig.cluster(), { spec }));
  expect(details.problems.map(({ path }) => path)).toEqual([`pools[0].spec.${field}`]);
});
