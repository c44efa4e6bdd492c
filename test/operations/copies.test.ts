import { describe, expect, test } from 'vitest';
import { toTagList } from '../../activities/aws/tags.js';
import { memberName } from '../../contract/core/pools.js';
import { describeInstance, launchForeign, tagsOf } from '../support/account.js';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { actionsOf, balancedCluster, idsOf, masters, pool } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig();

const tagsOn = async (id) => tagsOf(await describeInstance(rig.aws, id));
const setTags = (id, tags) => rig.aws.ec2.createTags({ Resources: [id], Tags: toTagList(tags) });
const stateOf = (id) => rig.proxy.launches.find(({ instanceId }) => instanceId === id).state;

/** As "Launch more like this" does. */
const copyOf = async (id) => launchForeign(rig.aws, await tagsOn(id));

function expectUntouched(...ids) {
  const writes = rig.proxy.calls.filter(
    ({ write, params }) => write && ids.some((id) => Object.values(params).includes(id)),
  );
  expect([writes, ids.map(stateOf)]).toEqual([[], ids.map(() => 'running')]);
}

function expectNamed({ warnings }, ...ids) {
  for (const id of ids) expect(warnings.filter((warning) => warning.includes(id))).toHaveLength(1);
}

const adopting = (cluster, instanceID, name = 'm0') => ({
  cluster,
  machines: [{ name, role: 'node', adopt: true, spec: { instanceID } }],
});

test("a machine's copy is named and left alone by all that is done to the machine", async () => {
  const { millwright } = rig;
  const cluster = balancedCluster(rig);
  const files = (spec = {}) => ({
    cluster,
    machines: masters({ store: 'ignition-s3', spec: { publicIP: true, elasticIpPool: {}, ...spec } }, ['m0']),
    allowReplace: true,
    rollout: { hooks: false },
  });
  const [{ instanceId }] = (await millwright.applyCluster(files())).machines;
  const copy = await copyOf(instanceId);

  const plan = await millwright.planCluster(files());
  const audit = await millwright.auditCluster({ cluster, fix: true });
  const list = await millwright.listMachines({ cluster });
  expect([actionsOf(plan), audit.findings, list.machines.length]).toEqual([['none m0'], [], 1]);
  const update = await millwright.applyCluster(files({ additionalTags: { team: 'a' } }));
  const roll = await millwright.applyCluster(files({ instanceType: 'm5.xlarge' }));
  const deleted = await millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await rig.kinds()).toEqual(['bucket', 'instance']);

  const again = await millwright.createMachine({ cluster, ...files().machines[0] });
  expect(again.instanceId).not.toBe(copy);
  await millwright.releaseMachines({ cluster });
  const ofCluster = await millwright.deleteCluster({ cluster });
  for (const result of [plan, audit, list, update, roll, deleted, ofCluster]) expectNamed(result, copy);
  expectUntouched(copy);
});

test("a member's copy is named and left alone by a scale-in, a roll, healing and the deletes", async () => {
  const { millwright } = rig;
  const cluster = rig.cluster();
  const files = (spec = {}) => ({
    cluster,
    pools: [pool({ replicas: 2, heal: { every: '500ms' }, spec })],
    allowReplace: true,
  });
  const [{ instanceId: lost }] = (await millwright.applyCluster(files())).machines;
  const copy = await copyOf(lost);

  await rig.faults.interrupt(lost);
  await until(() => idsOf(rig, cluster).filter((id) => id !== copy && id !== lost).length === 2);
  const roll = await millwright.applyCluster(files({ instanceType: 'm5.xlarge' }));
  const scaled = await millwright.scalePool({ cluster, name: 'workers', replicas: 1 });
  expect([scaled.machines.length, idsOf(rig, cluster).length]).toEqual([1, 2]);
  const byName = await millwright.deleteMachine({ cluster, name: memberName('workers', copy) });
  const deleted = await millwright.deletePool({ cluster, name: 'workers' });

  for (const result of [roll, scaled, byName, deleted]) expectNamed(result, copy);
  expectUntouched(copy);
  expect(await rig.kinds()).toEqual(['instance']);
});

test.for(['kept', 'lost'])(
  "with Temporal's database %s, a cluster's delete leaves only the copies",
  async (database) => {
    const cluster = rig.cluster();
    const { machines: adopted } = adopting(cluster, await launchForeign(rig.aws), 'adopted');
    const files = { cluster, machines: [machine(), ...adopted], pools: [pool({ replicas: 1 })] };
    const { machines } = await rig.millwright.applyCluster(files);
    const copies = await Promise.all(machines.map(({ instanceId }) => copyOf(instanceId)));
    const millwright = database === 'lost' ? await inEmptyNamespace(rig) : rig.millwright;

    const action = database === 'lost' ? 'recover' : 'none';
    expect(actionsOf(await millwright.planCluster(files))).toEqual(
      ['m0', 'adopted', 'workers'].map((name) => `${action} ${name}`),
    );
    expectNamed(await millwright.deleteCluster({ cluster }), ...copies);
    expect((await rig.holdings()).map(({ id }) => id).sort()).toEqual(copies.toSorted());
    expectUntouched(...copies);
  },
);

test('a recovery by tags does not take a copy for a machine that has died', async () => {
  const cluster = rig.cluster();
  const files = { cluster, machines: [machine()], pools: [pool({ replicas: 1 })] };
  const ids = (await rig.millwright.applyCluster(files)).machines.map(({ instanceId }) => instanceId);
  const copies = await Promise.all(ids.map(copyOf));
  await rig.aws.ec2.terminateInstances({ InstanceIds: ids });

  const millwright = await inEmptyNamespace(rig);
  expect(actionsOf(await millwright.applyCluster(files))).toEqual(['create m0', 'create workers']);
  await millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual(['instance', 'instance']);
  expectUntouched(...copies);
});

test('a copy of a machine or of a member can be adopted, and then goes with its own machine', async () => {
  const cluster = rig.cluster();
  const { machines } = await rig.millwright.applyCluster({
    cluster,
    machines: [machine()],
    pools: [pool({ replicas: 1 })],
  });
  const originals = machines.map(({ instanceId }) => instanceId);
  const copies = await Promise.all(originals.map(copyOf));
  for (const [index, id] of copies.entries())
    await rig.millwright.applyCluster(adopting(cluster, id, `restored-${index}`));

  const listed = await rig.millwright.listMachines({ cluster });
  expect([listed.machines.length, listed.warnings]).toEqual([4, undefined]);
  await rig.millwright.deletePool({ cluster, name: 'workers' });
  expect(idsOf(rig, cluster).sort()).toEqual([originals[0], ...copies].sort());
  await rig.millwright.deleteMachines({ cluster, names: ['restored-0', 'restored-1'] });
  expect([idsOf(rig, cluster), await rig.kinds()]).toEqual([[originals[0]], ['bucket', 'instance', 'object']]);
});

describe('a machine that an earlier release adopted, whose tags name no instance', () => {
  async function adoptedEarlier() {
    const cluster = rig.cluster();
    const [id, older] = [await launchForeign(rig.aws), await launchForeign(rig.aws)];
    const files = adopting(cluster, id);
    await rig.millwright.applyCluster(files);
    const record = (await tagsOn(id))['millwright/record'];
    await setTags(id, { 'millwright/record': record.replace(` instance=${id}`, '') });
    return { cluster, files, id, older };
  }

  test('is told by its record from any copy, and plans no change', async () => {
    const { cluster, files, id, older } = await adoptedEarlier();
    await setTags(older, await tagsOn(id));
    const copy = await copyOf(id);

    expect(actionsOf(await rig.millwright.planCluster(files))).toEqual(['none m0']);
    expectNamed(await rig.millwright.deleteMachine({ cluster, name: 'm0' }), copy, older);
    expectNamed(await rig.millwright.deleteCluster({ cluster }), copy, older);
    expect(stateOf(id)).toBe('terminated');
    expectUntouched(copy, older);
  });

  test('is told by its age when the record is lost, even after a restart, and the recovery adds its id', async () => {
    const { files, id } = await adoptedEarlier();
    // EC2's times are in whole seconds, so a copy from the adoption's own second would look as old as the original.
    const adoptedAt = Date.now();
    await until(() => Date.now() > adoptedAt + 1000);
    const copy = await copyOf(id);
    await rig.aws.ec2.stopInstances({ InstanceIds: [id] });
    await rig.aws.ec2.startInstances({ InstanceIds: [id] });

    const applied = await (await inEmptyNamespace(rig)).applyCluster(files);
    expect([actionsOf(applied), applied.machines]).toMatchObject([['recover m0'], [{ instanceId: id }]]);
    expect((await tagsOn(id))['millwright/record']).toContain(`instance=${id}`);
    expectUntouched(copy);
  });

  test('is not guessed at when the record is lost and an older instance has its tags', async () => {
    const { cluster, files, id, older } = await adoptedEarlier();
    await setTags(older, await tagsOn(id));
    await rig.proxy.reset();
    const millwright = await inEmptyNamespace(rig);

    const refusal = { type: 'Conflict', message: expect.stringMatching(`${id}, ${older} have the same tags`) };
    expect(await failureOf(millwright.applyCluster(files))).toMatchObject(refusal);
    expect(await failureOf(millwright.createMachine({ cluster, ...machine() }))).toMatchObject(refusal);
    expectNamed(await millwright.deleteMachine({ cluster, name: 'm0' }), id, older);
    expectUntouched(id, older);

    await rig.aws.ec2.deleteTags({ Resources: [older], Tags: [{ Key: 'millwright/cluster' }] });
    expect(actionsOf(await millwright.applyCluster(files))).toEqual(['recover m0']);
  });
});
