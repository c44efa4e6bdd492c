import { expect, test } from 'vitest';
import { featuresOf } from '../../iam/features.js';
import { iamPolicies } from '../../iam/policy.js';
import { describeInstance, launchForeign, tagsOf } from '../support/account.js';
import { runCommand } from '../support/command.js';
import { actionsOf, balancedCluster, bare, idsOf, masters, pool } from '../support/fleets.js';
import { serveAndNote } from '../support/hooks.js';
import { accessesOf, allows } from '../support/iam.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

const rig = useRig();

const HEALING = { replicas: 2, heal: { every: '300ms' } };
const engineTags = (resource) => Object.keys(tagsOf(resource)).filter((key) => key.startsWith('millwright/'));
const untag = (id) => rig.aws.ec2.deleteTags({ Resources: [id], Tags: [{ Key: 'millwright/cluster' }] });

const liveIds = async () => (await rig.holdings()).flatMap(({ kind, id }) => (kind === 'instance' ? id : [])).sort();

async function targetsOf({ controlPlaneTargetGroups: [{ arn }] }) {
  const { TargetHealthDescriptions } = await rig.aws.elbv2.describeTargetHealth({ TargetGroupArn: arn });
  return TargetHealthDescriptions.map(({ Target }) => Target.Id);
}

test('a released cluster keeps its instances, addresses and targets, and the engine knows it no more', async () => {
  const cluster = balancedCluster(rig);
  const machines = [...masters({ spec: { publicIP: true, elasticIpPool: {} } }, ['m0']), machine({ name: 'n0' })];
  await rig.millwright.applyCluster({ cluster, machines, pools: [pool(HEALING)] });
  const { hooks, calls } = serveAndNote(rig);
  await rig.millwright.setHooks({ cluster, hooks });
  const ids = idsOf(rig, cluster);

  rig.proxy.configure({ lagMs: 500 });
  rig.faults.loseReply('ec2:DeleteTags', { times: 2 });

  const { released } = await rig.millwright.releaseMachines({ cluster: bare(cluster) });
  expect(released.map(({ instanceId }) => instanceId).sort()).toEqual(ids.toSorted());
  const { worker } = iamPolicies({ features: featuresOf(cluster, machines), cluster, machines });
  expect(
    accessesOf(rig.proxy.calls, rig.account).filter(
      (access) => access.action === 'ec2:DeleteTags' && !allows(worker, access),
    ),
  ).toEqual([]);

  const records = `MillwrightCluster = '${cluster.name}' AND ExecutionStatus = 'Running'`;
  await until(async () => (await rig.temporal.workflow.count(records)).count === 0);
  expect(await rig.millwright.listMachines({ cluster })).toEqual({ machines: [] });
  expect((await rig.millwright.auditCluster({ cluster, fix: true })).findings).toEqual([]);
  await rig.millwright.deleteCluster({ cluster });

  expect(await rig.kinds()).toEqual(['address', ...Array(4).fill('instance'), 'target', 'target']);
  const instances = await Promise.all(ids.map((id) => describeInstance(rig.aws, id)));
  const filter = { Filters: [{ Name: 'tag:millwright/cluster', Values: [cluster.name] }] };
  expect(instances.flatMap(engineTags)).toEqual([]);
  expect([
    (await rig.aws.ec2.describeVolumes(filter)).Volumes,
    (await rig.aws.ec2.describeAddresses(filter)).Addresses,
  ]).toEqual([[], []]);
  expect(instances.map((one) => tagsOf(one)[`kubernetes.io/cluster/${cluster.name}`])).toEqual(Array(4).fill('owned'));
  expect(calls).toEqual([]);
});

test('a release by name takes only those, can be repeated, and can be adopted again', async () => {
  const cluster = rig.cluster();
  const desired = { cluster, machines: masters(), pools: [pool(HEALING), pool({ name: 'stays', replicas: 1 })] };
  const {
    machines: [m0],
  } = await rig.millwright.applyCluster(desired);
  const release = (words) => runCommand(`release${words} --cluster ${cluster.name}`, rig.settings);
  expect(await release('')).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
  expect((await release(' m0 workers')).stdout.match(/i-\w+/g)).toHaveLength(3);
  expect(await release(' m0')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('no machine or pool named m0'),
  });
  expect((await rig.millwright.listMachines({ cluster })).machines.map(({ name, pool }) => pool ?? name)).toEqual([
    'm1',
    'm2',
    'stays',
  ]);
  expect((await rig.millwright.planCluster(desired)).refusals).toEqual([expect.stringContaining('m0')]);

  const { bootstrap, spec, ...entry } = masters()[0];
  const adopted = await rig.millwright.createMachine({
    cluster,
    ...entry,
    adopt: true,
    spec: { ...spec, instanceID: m0.instanceId },
  });
  expect([adopted.instanceId, (await liveIds()).length]).toEqual([m0.instanceId, 6]);
});

test('a release that may not take the tags off fails, and forgets nothing', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachine(request(cluster));
  rig.faults.deny('ec2:DeleteTags');
  expect((await failureOf(rig.millwright.releaseMachines({ cluster }))).type).toBe('AccessDenied');
  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);
});

test("nothing terminates, drains or deregisters an instance that has lost the cluster's tag", async () => {
  const cluster = balancedCluster(rig);
  const desired = {
    cluster,
    machines: [...masters({}, ['m0']), machine({ name: 'n0' })],
    pools: [pool({ replicas: 1 })],
  };
  const { machines } = await rig.millwright.applyCluster(desired);
  const ids = await liveIds();
  for (const id of ids) await untag(id);

  const { hooks, calls } = serveAndNote(rig);
  const attempts = [
    ['deleteMachine', { name: 'm0', rollout: { hooks } }, 'Conflict'],
    ['applyCluster', { machines: masters({}, ['m0']), prune: true, pools: desired.pools }, 'AccessDenied'],
    ['scalePool', { name: 'workers', replicas: 0 }, 'CleanupIncomplete'],
    ['deleteMachine', { name: machines.at(-1).name }, 'CleanupIncomplete'],
    ['deleteMachine', { name: 'm0', force: true }, 'CleanupIncomplete'],
    ['deletePool', { name: 'workers' }, 'CleanupIncomplete'],
    ['deleteCluster', {}, 'CleanupIncomplete'],
  ];
  for (const [workflow, fields, refusal] of attempts) {
    // An apply would put the tag back.
    const denied = rig.faults.deny('ec2:CreateTags');
    const { type } = await failureOf(rig.millwright[workflow]({ cluster, ...fields }));
    denied.remove();
    expect([workflow, type, await liveIds()]).toEqual([workflow, refusal, ids]);
  }
  expect([calls, rig.proxy.count('TerminateInstances')]).toEqual([[], 0]);
  expect(await targetsOf(cluster)).toContain(machines[0].instanceId);
  expect(await failureOf(rig.millwright.deleteCluster({ cluster }))).toMatchObject({
    type: 'CleanupIncomplete',
    message: expect.stringMatching(/no longer has the tag.*millwright release/),
  });

  await rig.millwright.releaseMachines({ cluster });
  await rig.millwright.deleteCluster({ cluster });
  expect([ids.length, await liveIds()]).toEqual([3, ids]);
});

test('an adoption shows its instance and each difference, and a file that states the truth replaces nothing', async () => {
  const cluster = rig.cluster();
  const instanceID = await launchForeign(rig.aws);
  const { InstanceType } = await describeInstance(rig.aws, instanceID);
  const adopting = (instanceType) => ({
    cluster,
    machines: [{ name: 'm0', role: 'node', adopt: true, spec: { instanceType, instanceID } }],
  });

  expect((await rig.millwright.planCluster(adopting('m6i.4xlarge'))).changes).toMatchObject([
    {
      action: 'adopt',
      instanceId: instanceID,
      fields: [{ path: 'spec.instanceType', from: InstanceType, to: 'm6i.4xlarge' }],
    },
  ]);
  expect((await rig.millwright.applyCluster(adopting('m6i.4xlarge'))).warnings).toContainEqual(
    expect.stringContaining(`is "${InstanceType}"`),
  );
  expect(actionsOf(await rig.millwright.applyCluster(adopting(InstanceType)))).toEqual(['update m0']);
  expect(actionsOf(await rig.millwright.planCluster(adopting(InstanceType)))).toEqual(['none m0']);
  expect(rig.proxy.count('TerminateInstances')).toBe(0);
});
