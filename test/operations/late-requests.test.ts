import { describe, expect, onTestFinished, test } from 'vitest';
import { describeInstance } from '../support/account.js';
import { commandsLaunched, inline } from '../support/bootstrap-data.js';
import { actionsOf, groupsOf, idsOf, liveOf, newGroup, pool } from '../support/fleets.js';
import { refuse, serve } from '../support/hooks.js';
import { heldAtStart } from '../support/late.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';
import { afterLooks } from '../support/watch.js';

// Guarantee 15: a slow, retried or failed request puts back nothing that has changed since it began.

const rig = useRig({}, { dynamicConfig: { 'limit.historyCount.suggestContinueAsNew': 120 } });

const INLINE = { store: 'cloud-init-inline' };
const HEALING = { every: '300ms' };
const MISTYPED = 'sg-0123456789abcdef0';
const OVERTAKEN = { type: 'Conflict', message: expect.stringContaining('has changed since this request began') };

const inGroups = (...ids) => ({ additionalSecurityGroups: ids.map((id) => ({ id })) });
const workers = (options = {}) => pool({ ...INLINE, replicas: 2, ...options });
const typesOf = (cluster) => liveOf(rig, cluster).map(({ instanceType }) => instanceType);

async function applied(first) {
  const cluster = rig.cluster();
  onTestFinished(() => rig.proxy.reset().then(() => rig.millwright.deleteCluster({ cluster })));
  const apply = (wanted) => rig.millwright.applyCluster({ cluster, ...wanted });
  const start = (wanted) => rig.millwright.start('applyCluster', { cluster, ...wanted });
  const plan = async (wanted) => actionsOf(await rig.millwright.planCluster({ cluster, ...wanted }));
  await apply(first);

  /** Holds an apply at the launch of one more machine while `meanwhile` runs. */
  async function holdUp(late, meanwhile) {
    const match = ({ params }) => Object.values(params).includes('slow');
    let interlude;
    rig.proxy.inject({ action: 'RunInstances', match, fault: { before: () => (interlude = meanwhile()) } });
    const machines = [...(late.machines ?? []), machine({ ...INLINE, name: 'slow' })];
    return apply({ ...late, machines }).finally(() => interlude);
  }
  const overtake = (late, meanwhile) => failureOf(holdUp(late, meanwhile));
  const startLate = (workflow, late, meanwhile) => heldAtStart(rig, workflow, { cluster, ...late }, meanwhile);
  return { cluster, apply, start, plan, holdUp, overtake, startLate, ids: idsOf(rig, cluster) };
}

describe('an apply that is held up', () => {
  test("does not put a pool's old data back over the new", async () => {
    const withToken = (token) => ({ pools: [workers({ bootstrap: inline(token) })] });
    const { cluster, apply, overtake } = await applied(withToken('expired'));
    expect(await overtake(withToken('expired'), () => apply(withToken('fresh')))).toMatchObject(OVERTAKEN);
    await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 3 });
    expect(commandsLaunched(rig).at(-1)).toBe('fresh');
  });

  const STEPS = {
    'an update': { additionalTags: { team: 'a' } },
    'a replacement': { instanceType: 'm5.xlarge' },
  };
  test.for(Object.keys(STEPS))('does not give back, by %s, a group that another apply has taken away', async (step) => {
    const group = await newGroup(rig);
    const withSpec = (spec) => ({ machines: [machine({ ...INLINE, spec })], allowReplace: true });
    const { cluster, apply, overtake, ids } = await applied(withSpec(inGroups(group)));
    expect(await overtake(withSpec({ ...inGroups(group), ...STEPS[step] }), () => apply(withSpec({})))).toMatchObject(
      OVERTAKEN,
    );
    expect([idsOf(rig, cluster)[0], await groupsOf(rig, ids[0])]).toEqual([
      ids[0],
      expect.not.arrayContaining([group]),
    ]);
  });

  test.for(['machines', 'pools'])('does not give one of its %s a group that was taken away by hand', async (list) => {
    const { lb, node } = rig.network.securityGroups;
    const entry = list === 'pools' ? workers : (options) => machine({ ...INLINE, ...options });
    const withTags = (additionalTags) => ({ [list]: [entry({ spec: { additionalTags } })] });
    const { overtake, ids } = await applied(withTags({}));
    const [{ NetworkInterfaceId }] = (await describeInstance(rig.aws, ids[0])).NetworkInterfaces;
    expect(await groupsOf(rig, ids[0])).toContain(lb);

    const takeAway = () => rig.aws.ec2.modifyNetworkInterfaceAttribute({ NetworkInterfaceId, Groups: [node] });
    expect(await overtake(withTags({ team: 'a' }), takeAway)).toMatchObject(OVERTAKEN);
    expect(await groupsOf(rig, ids[0])).toEqual([node]);
  });

  test.for(['machines', 'pools'])('does not undo a change that took one of its %s back to how it was', async (list) => {
    const entry = list === 'pools' ? workers : (options) => machine({ ...INLINE, ...options });
    const ofTeam = (team) => ({ [list]: [entry({ spec: { additionalTags: { team } } })] });
    const { cluster, apply, overtake } = await applied(ofTeam('first'));
    await apply(ofTeam('right'));
    const thereAndBack = () => apply(ofTeam('wrong')).then(() => apply(ofTeam('right')));
    expect(await overtake(ofTeam('wrong'), thereAndBack)).toMatchObject(OVERTAKEN);
    expect(liveOf(rig, cluster)[0].tags.team).toBe('right');
  });

  test('does not change a pool that a newer apply has repaired', async () => {
    const withToken = (token) => ({ pools: [workers({ heal: false, bootstrap: inline(token) })] });
    const { cluster, apply, overtake, ids } = await applied(withToken('right'));
    const repair = () => rig.proxy.interrupt(ids[0]).then(() => apply(withToken('right')));
    expect(await overtake(withToken('wrong'), repair)).toMatchObject(OVERTAKEN);
    await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 3 });
    expect(commandsLaunched(rig).at(-1)).toBe('right');
  });

  const HARMLESS = { 'found nothing to do': 2, 'made the same change': 3 };
  test.for(Object.keys(HARMLESS))('goes on after a newer apply that %s', async (newer) => {
    const ofSize = (replicas) => ({ pools: [workers({ replicas })] });
    const { apply, holdUp } = await applied(ofSize(2));
    expect((await holdUp(ofSize(3), () => apply(ofSize(HARMLESS[newer])))).pools).toMatchObject([{ running: 3 }]);
  });

  test('does not prune a pool that has been deleted and made anew', async () => {
    const { cluster, apply, overtake } = await applied({ pools: [workers()] });
    const remake = () =>
      rig.millwright.deletePool({ cluster, name: 'workers' }).then(() => apply({ pools: [workers()] }));
    expect(await overtake({ prune: true }, remake)).toMatchObject(OVERTAKEN);
    expect(liveOf(rig, cluster).filter(({ tags }) => tags['millwright/pool'])).toHaveLength(2);
  });

  test('does not prune a machine that a newer apply has changed', async () => {
    const { cluster, apply, overtake, ids } = await applied({ machines: [machine(INLINE)] });
    const tag = () => apply({ machines: [machine({ ...INLINE, spec: { additionalTags: { kept: 'yes' } } })] });
    expect(await overtake({ prune: true }, tag)).toMatchObject(OVERTAKEN);
    expect(idsOf(rig, cluster)).toContain(ids[0]);
  });
});

describe('a request that is held up before it has looked', () => {
  const LARGER = { instanceType: 'm5.xlarge' };
  const TAGGED = { additionalTags: { team: 'newer' } };
  const entries = { machines: (spec) => machine({ ...INLINE, spec }), pools: (spec) => workers({ spec }) };
  const asking = (list, spec) => ({ [list]: [entries[list](spec)], allowReplace: true });
  const seenOf = (cluster) => [...new Set(liveOf(rig, cluster).map((one) => `${one.instanceType} ${one.tags.team}`))];

  describe.for(['machines', 'pools'])('of an apply with %s', (list) => {
    const NEWER = { 'an update': TAGGED, 'a replacement': { ...LARGER, ...TAGGED } };
    test.for(Object.keys(NEWER))('does not undo %s', async (kind) => {
      const { cluster, apply, startLate } = await applied(asking(list, {}));
      const late = startLate('applyCluster', asking(list, {}), () => apply(asking(list, NEWER[kind])));
      expect(await failureOf(late)).toMatchObject(OVERTAKEN);
      expect(seenOf(cluster)).toEqual([`${NEWER[kind].instanceType ?? 'm5.large'} newer`]);

      await apply(asking(list, {}));
      expect(seenOf(cluster)).toEqual(['m5.large undefined']);
    });

    const OLDER = { change: asking(list, {}), prune: { prune: true } };
    test.for(Object.keys(OLDER))('does not %s what a newer apply has made', async (kind) => {
      const { cluster, apply, startLate } = await applied({ machines: [] });
      const late = startLate('applyCluster', OLDER[kind], () => apply(asking(list, TAGGED)));
      expect(await failureOf(late)).toMatchObject(OVERTAKEN);
      expect(seenOf(cluster)).toEqual(['m5.large newer']);
    });

    test('goes on after a newer apply of the same', async () => {
      const { cluster, apply, startLate } = await applied(asking(list, {}));
      await startLate('applyCluster', asking(list, TAGGED), () => apply(asking(list, TAGGED)));
      expect(seenOf(cluster)).toEqual(['m5.large newer']);
    });
  });

  test('goes on after a newer apply of something else', async () => {
    const { cluster, apply, startLate } = await applied({ ...asking('machines', {}), ...asking('pools', {}) });
    await startLate('applyCluster', asking('machines', TAGGED), () => apply(asking('pools', TAGGED)));
    expect(seenOf(cluster)).toEqual(['m5.large newer']);
  });

  const RESIZES = {
    scale: (cluster) => rig.millwright.scalePool({ cluster, name: 'workers', replicas: 1 }),
    shrink: async (cluster) => {
      const [{ name }] = (await rig.millwright.listMachines({ cluster })).machines;
      await rig.millwright.deleteMachine({ cluster, name, shrink: true });
    },
  };
  const SIZES = { applyCluster: { pools: [workers({ replicas: 3 })] }, scalePool: { name: 'workers', replicas: 3 } };
  describe.for(Object.keys(SIZES))('as %s', (workflow) => {
    test.for(Object.keys(RESIZES))('does not undo a newer %s', async (kind) => {
      const { cluster, startLate } = await applied({ pools: [workers()] });
      expect(await failureOf(startLate(workflow, SIZES[workflow], () => RESIZES[kind](cluster)))).toMatchObject(
        OVERTAKEN,
      );
      expect(liveOf(rig, cluster)).toHaveLength(1);
    });
  });

  test("as replacePool does not put a pool's old data back, and with no data rolls", async () => {
    const withToken = (token) => ({ pools: [workers({ bootstrap: inline(token) })] });
    const { cluster, apply, startLate, ids } = await applied(withToken('first'));
    const late = startLate('replacePool', { name: 'workers', bootstrap: inline('stale') }, () =>
      apply(withToken('fresh')),
    );
    expect(await failureOf(late)).toMatchObject(OVERTAKEN);
    expect(idsOf(rig, cluster)).toEqual(ids);

    await startLate('replacePool', { name: 'workers' }, () => apply(withToken('freshest')));
    expect(commandsLaunched(rig).at(-1)).toBe('freshest');
  });

  test('as replaceMachine does not put an older spec back, and with the same spec replaces', async () => {
    const { cluster, apply, startLate, ids } = await applied(asking('machines', {}));
    const late = startLate('replaceMachine', entries.machines({}), () => apply(asking('machines', TAGGED)));
    expect(await failureOf(late)).toMatchObject(OVERTAKEN);
    expect([idsOf(rig, cluster), seenOf(cluster)]).toEqual([ids, ['m5.large newer']]);

    const replaced = await startLate('replaceMachine', entries.machines({}), () => apply(asking('machines', {})));
    expect(ids).not.toContain(replaced.instanceId);
  });
});

describe('a request that fails', () => {
  test("to update a pool's members is not what healing launches", async () => {
    const { cluster, apply, ids } = await applied({ pools: [workers({ heal: HEALING })] });
    const mistyped = { pools: [workers({ heal: HEALING, spec: inGroups(MISTYPED) })] };
    expect(await failureOf(apply(mistyped))).toMatchObject({ type: 'InvalidRequest' });
    await rig.proxy.reset();
    await rig.proxy.interrupt(ids[0]);
    await until(() => idsOf(rig, cluster).length === 2);
    expect(JSON.stringify(rig.proxy.calls)).not.toContain(MISTYPED);
  });

  test("at a roll's first gate leaves the old members as they were", async () => {
    const group = await newGroup(rig);
    const { cluster, apply, plan, ids } = await applied({ pools: [workers()] });
    const pools = [workers({ spec: { instanceType: 'm5.xlarge', ...inGroups(group) } })];
    const hooks = serve(rig, { afterCreate: refuse });
    expect(await failureOf(apply({ pools, allowReplace: true, rollout: { hooks } }))).toMatchObject({
      type: 'HookFailed',
    });
    expect(await groupsOf(rig, ids[0])).not.toContain(group);
    expect(await plan({ pools: [workers()] })).toEqual(['none workers']);
    expect((await rig.millwright.auditCluster({ cluster })).findings).toEqual([]);
  });

  test.for(['machines', 'pools'])(
    'after adding a group to one of its %s is undone by the old request',
    async (list) => {
      const group = await newGroup(rig);
      const entry = list === 'pools' ? workers : (options) => machine({ ...INLINE, ...options });
      const old = { [list]: [entry({})] };
      const { cluster, apply, plan, ids } = await applied(old);
      const denial = rig.faults.deny('ec2:ModifyInstanceMetadataOptions');
      const spec = { ...inGroups(group), instanceMetadataOptions: { httpPutResponseHopLimit: 2 } };
      await failureOf(apply({ [list]: [entry({ spec })] }));
      denial.remove();
      expect(await groupsOf(rig, ids[0])).toContain(group);

      expect(await plan(old)).toEqual([expect.stringMatching(/^update/)]);
      await apply(old);
      expect(await groupsOf(rig, ids[0])).not.toContain(group);
      expect(await plan(old)).toEqual([expect.stringMatching(/^none/)]);
      expect((await rig.millwright.auditCluster({ cluster })).findings).toEqual([]);
    },
  );
});

test('a scale that is canceled keeps what it has launched, and healing launches no more', async () => {
  const { cluster } = await applied({ pools: [workers({ heal: HEALING })] });
  rig.faults.noCapacity({ instances: 3 });
  const scale = await rig.millwright.start('scalePool', { cluster, name: 'workers', replicas: 20 });
  await until(async () => /waiting to launch again/.test(JSON.stringify(await scale.progress())));
  await scale.cancel();
  expect(await failureOf(scale.result())).toMatchObject({ type: 'Canceled' });

  await rig.proxy.reset();
  await afterLooks(rig, cluster);
  expect((await rig.millwright.listMachines({ cluster })).pools).toMatchObject([{ replicas: 5, running: 5 }]);
  expect(idsOf(rig, cluster)).toHaveLength(5);
});

test('the old spec, sent while a roll waits for capacity, is what the pool ends on', async () => {
  const { cluster, apply, start } = await applied({ pools: [workers()] });
  rig.faults.noCapacity({ instanceType: 'm5.xlarge' });
  const roll = await start({ pools: [workers({ spec: { instanceType: 'm5.xlarge' } })], allowReplace: true });
  await until(async () => /waiting to launch again/.test(JSON.stringify(await roll.progress())));
  expect((await failureOf(apply({ pools: [workers()] }))).message).toMatch(/would replace pool workers/);
  const back = await start({ pools: [workers()], allowReplace: true });
  await until(async () => /waiting for another/.test(JSON.stringify(await back.progress())));
  rig.proxy.configure({ capacity: [] });

  await Promise.all([roll.result(), back.result()]);
  expect(typesOf(cluster)).toEqual(['m5.large', 'm5.large']);
});

describe('a roll that has continued as new', () => {
  async function longRoll() {
    const { cluster, start } = await applied({ pools: [workers({ replicas: 6 })] });
    let [waves, isHeld] = [0, true];
    const hooks = serve(rig, {
      afterCreate: () => ++waves === 5 && until(() => !isHeld),
      beforeDelete: () => undefined,
    });
    onTestFinished(() => (isHeld = false));
    const pools = [workers({ replicas: 6, spec: { instanceType: 'm5.xlarge' } })];
    const roll = await start({ pools, allowReplace: true, rollout: { maxSurge: 1, hooks } });
    await until(() => waves > 0);
    const query = `MillwrightCluster = '${cluster.name}' AND WorkflowType = 'convergePool' AND ExecutionStatus = 'ContinuedAsNew'`;
    const untilContinued = () => until(async () => waves === 5 && (await rig.temporal.workflow.count(query)).count > 0);
    return { cluster, roll, untilContinued, letGo: () => (isHeld = false) };
  }

  test('keeps its turn', async () => {
    const { cluster, roll, untilContinued, letGo } = await longRoll();
    const scale = rig.millwright.scalePool({ cluster, name: 'workers', replicas: 1 });
    await untilContinued();
    letGo();
    expect((await roll.result()).pools).toMatchObject([{ running: 6, outdated: 0 }]);
    await scale;
    expect(typesOf(cluster)).toEqual(['m5.xlarge']);
  });

  test('is stopped by a delete', async () => {
    const { cluster, roll, untilContinued } = await longRoll();
    await untilContinued();
    await rig.millwright.deletePool({ cluster, name: 'workers' });
    expect([await failureOf(roll.result()), typesOf(cluster)]).toMatchObject([{ type: 'Aborted' }, []]);
  });
});
