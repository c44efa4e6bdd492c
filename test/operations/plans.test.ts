import { describe, expect, test } from 'vitest';
import { describeInstance, launchForeign, tagsOf } from '../support/account.js';
import { inEmptyNamespace } from '../support/empty-namespace.js';
import { actionsOf, balancedCluster, liveOf, masters } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();

const node = (options = {}) => machine({ store: 'ignition-inline', ...options });
const pathsOf = ({ changes }) => changes.flatMap(({ fields }) => fields.map(({ path }) => path));
const groupsOf = (instance) => instance.NetworkInterfaces[0].Groups.map(({ GroupId }) => GroupId).sort();

async function newGroup(instance, GroupName) {
  return (await rig.aws.ec2.createSecurityGroup({ VpcId: instance.VpcId, GroupName, Description: 'test' })).GroupId;
}

test('a plan writes nothing and shows no data, an apply does what it shows, and the next plan is empty', async () => {
  const desired = {
    cluster: rig.cluster({ watch: false }),
    machines: [node({ name: 'a', marker: 'hunter2' }), node({ name: 'b' })],
  };
  const plan = await rig.millwright.planCluster(desired);
  expect(actionsOf(plan)).toEqual(['create a', 'create b']);
  expect(JSON.stringify(plan)).not.toContain('hunter2');
  expect(rig.proxy.count(({ write }) => write)).toBe(0);

  const applied = await rig.millwright.applyCluster({ ...desired, approved: plan.changes.map(({ id }) => id) });
  expect(applied.changes).toEqual(plan.changes);
  expect(applied.machines.map(({ name, state }) => `${name} ${state}`)).toEqual(['a running', 'b running']);

  await rig.proxy.reset();
  const sameButData = [
    node({ name: 'a', marker: 'other', fallbacks: [{ instanceType: 'm5.xlarge' }] }),
    node({ name: 'b' }),
  ];
  expect(actionsOf(await rig.millwright.planCluster({ ...desired, machines: sameButData }))).toEqual([
    'none a',
    'none b',
  ]);
  expect(rig.proxy.calls.map(({ action }) => action)).toEqual(['DescribeInstances', 'DescribeInstanceStatus']);
});

test("an update changes tags, groups and metadata options in place, and leaves other people's alone", async () => {
  const cluster = rig.cluster({ additionalTags: { old: 'x' } });
  const [{ instanceId }] = (await rig.millwright.applyCluster({ cluster, machines: [node()] })).machines;
  const before = await describeInstance(rig.aws, instanceId);
  const [theirs, ours] = [
    await newGroup(before, `${cluster.name}-theirs`),
    await newGroup(before, `${cluster.name}-ours`),
  ];
  const { NetworkInterfaceId } = before.NetworkInterfaces[0];
  await rig.aws.ec2.modifyNetworkInterfaceAttribute({ NetworkInterfaceId, Groups: [...groupsOf(before), theirs] });
  await rig.aws.ec2.createTags({ Resources: [instanceId], Tags: [{ Key: 'theirs', Value: 'y' }] });

  const { node: nodeGroup } = cluster.securityGroups;
  const changed = { ...cluster, additionalTags: { team: 'a' }, securityGroups: { node: nodeGroup } };
  const spec = { additionalSecurityGroups: [{ id: ours }], instanceMetadataOptions: { httpPutResponseHopLimit: 2 } };
  const desired = { cluster: changed, machines: [node({ spec })] };
  const applied = await rig.millwright.applyCluster(desired);
  expect(applied.changes).toMatchObject([{ action: 'update' }]);
  expect(applied.changes[0].fields).toContainEqual({ path: 'cluster.additionalTags.old', from: 'x' });

  const after = await describeInstance(rig.aws, instanceId);
  expect(tagsOf(after)).toMatchObject({ team: 'a', theirs: 'y' });
  expect(tagsOf(after)).not.toHaveProperty('old');
  expect(groupsOf(after)).toEqual([nodeGroup, ours, theirs].sort());
  expect(after.MetadataOptions.HttpPutResponseHopLimit).toBe(2);
  expect(actionsOf(await rig.millwright.planCluster(desired))).toEqual(['none m0']);
  expect(await rig.millwright.createMachine({ cluster: changed, ...node({ spec }) })).toMatchObject({
    instanceId,
    warnings: [],
  });
});

test('plans and audits see drift, and an apply mends it', async () => {
  const cluster = balancedCluster(rig, { additionalTags: { team: 'a' } });
  const desired = { cluster, machines: masters({}, ['m0', 'm1']) };
  const [first, second] = (await rig.millwright.applyCluster(desired)).machines;
  const [{ arn, port }] = cluster.controlPlaneTargetGroups;
  await rig.aws.elbv2.deregisterTargets({ TargetGroupArn: arn, Targets: [{ Id: first.instanceId, Port: port }] });
  await rig.aws.ec2.createTags({ Resources: [first.instanceId], Tags: [{ Key: 'team', Value: 'b' }] });
  const Tags = ['millwright/cluster', 'millwright/machine'].map((Key) => ({ Key }));
  await rig.aws.ec2.deleteTags({ Resources: [second.instanceId], Tags });

  const plan = await rig.millwright.planCluster(desired);
  expect(actionsOf(plan)).toEqual(['update m0', 'update m1']);
  expect(pathsOf(plan)).toEqual([
    'tags.team',
    'balancers.example-api',
    'tags.millwright/cluster',
    'tags.millwright/machine',
  ]);
  const { findings } = await rig.millwright.auditCluster({ cluster });
  expect(findings.map(({ kind, machine }) => `${kind} ${machine}`)).toEqual(['drift m0', 'drift m1']);
  expect((await rig.millwright.listMachines({ cluster })).machines).toMatchObject([
    { state: 'running' },
    { state: 'running' },
  ]);

  await rig.millwright.applyCluster(desired);
  expect(actionsOf(await rig.millwright.planCluster(desired))).toEqual(['none m0', 'none m1']);
  expect((await rig.millwright.auditCluster({ cluster })).findings).toEqual([]);
});

test('a master joins and leaves balancers in place', async () => {
  const [api, config] = rig.network.controlPlaneTargetGroups;
  const cluster = rig.cluster({ controlPlaneTargetGroups: [api] });
  const [{ instanceId }] = (await rig.millwright.applyCluster({ cluster, machines: masters({}, ['m0']) })).machines;
  await rig.millwright.applyCluster({
    cluster: { ...cluster, controlPlaneTargetGroups: [config] },
    machines: masters({}, ['m0']),
  });
  expect((await rig.holdings()).filter(({ kind }) => kind === 'target')).toEqual([
    { kind: 'target', id: `${config.arn} ${instanceId}` },
  ]);
});

describe('before any write, an apply refuses', () => {
  test('a replacement without allowReplace, naming the fields, as a repeated create does', async () => {
    const cluster = rig.cluster();
    await rig.millwright.applyCluster({ cluster, machines: [node()] });
    await rig.proxy.reset();
    const larger = node({ spec: { instanceType: 'm5.xlarge' } });
    const conflict = { type: 'Conflict', message: expect.stringContaining('spec.instanceType') };
    expect(
      await failureOf(rig.millwright.applyCluster({ cluster, machines: [node({ name: 'new' }), larger] })),
    ).toMatchObject(conflict);
    expect(await failureOf(rig.millwright.createMachine({ cluster, ...larger }))).toMatchObject(conflict);
    const retagged = await rig.millwright.createMachine({
      cluster: { ...cluster, additionalTags: { team: 'a' } },
      ...node(),
    });
    expect(retagged.warnings).toEqual([expect.stringContaining('cluster.additionalTags.team')]);
    expect(rig.proxy.count(({ write }) => write)).toBe(0);
  });

  test('what the approved plan did not show', async () => {
    const cluster = rig.cluster();
    const desired = { cluster, machines: [node({ name: 'a' })], prune: true };
    const approved = (await rig.millwright.planCluster(desired)).changes.map(({ id }) => id);
    await rig.millwright.createMachine({ cluster, ...node({ name: 'meanwhile' }) });
    const refusal = await failureOf(rig.millwright.applyCluster({ ...desired, approved }));
    expect(refusal).toMatchObject({ type: 'Conflict', message: expect.stringContaining('delete machine meanwhile') });
    expect(liveOf(rig, cluster).map(({ tags }) => tags.Name)).toEqual(['meanwhile']);
  });
});

test('only prune deletes, after beforeDelete, and a plan warns before it makes a deleted machine again', async () => {
  const cluster = rig.cluster();
  const all = ['a', 'b', 'c'].map((name) => node({ name }));
  await rig.millwright.applyCluster({ cluster, machines: all });
  expect((await rig.millwright.applyCluster({ cluster, machines: all.slice(0, 1) })).machines).toHaveLength(3);

  const seen = [];
  const server = rig.millwright.serveHooks({
    beforeDelete: ({ machines }) => seen.push([machines.map(({ name }) => name), liveOf(rig, cluster).length]),
  });
  const pruned = await rig.millwright
    .applyCluster({ cluster, machines: all.slice(0, 1), prune: true, rollout: { hooks: server.hooks } })
    .finally(() => server.close());
  expect(actionsOf(pruned)).toEqual(['none a', 'delete b', 'delete c']);
  expect(seen).toEqual([[['b', 'c'], 3]]);
  expect(liveOf(rig, cluster)).toHaveLength(1);

  const { warnings } = await rig.millwright.planCluster({
    cluster,
    machines: [...all.slice(0, 2), node({ name: 'd' })],
  });
  expect(warnings).toEqual([expect.stringMatching(/machine b was deleted on purpose/)]);
});

test('an adopted machine plans as none, and an update touches only what the request changes', async () => {
  const cluster = rig.cluster();
  const instanceID = await launchForeign(rig.aws, { Name: 'theirs' });
  const adopted = { name: 'old', role: 'node', adopt: true, spec: { instanceID } };
  await rig.millwright.applyCluster({ cluster, machines: [adopted] });
  expect(actionsOf(await rig.millwright.planCluster({ cluster, machines: [adopted] }))).toEqual(['none old']);

  await rig.proxy.reset();
  await rig.millwright.applyCluster({ cluster: { ...cluster, additionalTags: { team: 'a' } }, machines: [adopted] });
  expect(tagsOf(await describeInstance(rig.aws, instanceID))).toMatchObject({ Name: 'theirs', team: 'a' });
  expect(new Set(rig.proxy.calls.filter(({ write }) => write).map(({ action }) => action))).toEqual(
    new Set(['CreateTags']),
  );
});

test("with Temporal's memory lost, a change of tags does not cost a machine its instance", async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachine({ cluster, ...node({ spec: { additionalTags: { team: 'a', old: 'x' } } }) });
  const forgetful = await inEmptyNamespace(rig);
  const sealed = (spec) => ({ cluster, machines: [node({ spec })] });

  expect(pathsOf(await forgetful.planCluster(sealed({ instanceType: 'm5.xlarge' })))).toEqual(['spec.instanceType']);
  expect(actionsOf(await forgetful.applyCluster(sealed({ additionalTags: { team: 'b' } })))).toEqual(['update m0']);
  expect(launchesOf(rig, cluster)).toMatchObject([{ tags: { team: 'b' } }]);
  expect(launchesOf(rig, cluster)[0].tags).not.toHaveProperty('old');
});

test('deleteMachines and completeBootstrap take many names', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachines({ cluster, machines: masters() });
  await rig.millwright.completeBootstrap({ cluster, names: ['m0', 'm1'] });
  expect(await rig.kinds()).toEqual(['instance', 'instance', 'instance', 'secret']);
  const { resources } = await rig.millwright.deleteMachines({ cluster, names: ['m1', 'm2', 'never'] });
  expect(resources.map(({ machine, kind }) => `${machine} ${kind}`)).toEqual([
    'm1 instance',
    'm2 instance',
    'm2 secret',
  ]);
  expect(await rig.kinds()).toEqual(['instance']);
});
