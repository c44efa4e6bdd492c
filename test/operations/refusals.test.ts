import { expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { actionsOf, balancedCluster, liveOf, masters, pool } from '../support/fleets.js';
import { serve } from '../support/hooks.js';
import { launchesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

// Requests that would cost a cluster its control plane.

const rig = useRig();

const UNHOOKED = { allowReplace: true, rollout: { hooks: false } };
const LARGER = { spec: { instanceType: 'm5.xlarge' } };
const at = (minor, names = ['m0', 'm1']) => masters({ kubernetesVersion: `v1.${minor}.2` }, names);

async function expectRefused(request: () => Promise<unknown>, pattern: RegExp) {
  const { writes } = rig.proxy;
  expect(await failureOf(request())).toMatchObject({ type: 'Conflict', message: expect.stringMatching(pattern) });
  expect(rig.proxy.writes).toBe(writes);
}

async function expectApplyRefused(desired, pattern: RegExp) {
  expect((await rig.millwright.planCluster(desired)).refusals.join()).toMatch(pattern);
  await expectRefused(() => rig.millwright.applyCluster(desired), pattern);
}

test('a master is neither replaced nor pruned without a beforeDelete, or word that none is needed', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachines({ cluster, machines: masters({}, ['m0', 'm1']) });
  const noHook = /No beforeDelete hook.*m\d.*--kubeconfig.*hooks: false/;
  const roll = { cluster, machines: masters(LARGER, ['m0']), allowReplace: true };
  await expectApplyRefused(roll, noHook);
  await expectApplyRefused({ ...roll, rollout: { hooks: serve(rig, { afterCreate() {} }) } }, noHook);
  await expectApplyRefused({ cluster, machines: masters({}, ['m0']), prune: true }, noHook);
  await expectRefused(() => rig.millwright.replaceMachine({ cluster, ...roll.machines[0] }), noHook);

  const run = (words) => runCommand(words, rig.settings, roll);
  expect(await run('apply -f - --yes')).toMatchObject({ code: 1, stderr: expect.stringMatching(noHook) });
  expect((await run('plan -f - --before-delete true')).stdout).not.toMatch(/refused/);
  expect((await run('apply -f - --yes --before-delete true')).code).toBe(0);
  expect((await run('replace m0 -f - --skip-hooks')).code).toBe(0);
  await rig.millwright.setHooks({ cluster, hooks: serve(rig, { beforeDelete() {} }) });
  await rig.millwright.applyCluster({ cluster, machines: roll.machines, prune: true });
  expect(liveOf(rig, cluster)).toHaveLength(1);
});

test('versions go one minor at a time, masters first, and back only from a roll that is unfinished', async () => {
  const cluster = rig.cluster();
  const apply = (machines, pools = []) => ({ cluster, machines, pools, ...UNHOOKED });
  await rig.millwright.createMachines({ cluster, machines: at(31) });
  await expectApplyRefused(apply(at(33)), /skips a minor.*1\.32 first/);
  await expectRefused(
    () => rig.millwright.replaceMachine({ cluster, ...at(33)[0], rollout: { hooks: false } }),
    /skips/,
  );
  await expectApplyRefused(apply(at(31), [pool({ kubernetesVersion: 'v1.32.0' })]), /Pool workers.*masters first/);
  const node = machine({ name: 'n', kubernetesVersion: 'v1.32.0' });
  await expectRefused(() => rig.millwright.createMachine({ cluster, ...node }), /newer than the control plane/);

  await rig.millwright.applyCluster(apply(at(32, ['m0'])));
  await expectApplyRefused(apply(at(33)), /skips a minor/);
  await rig.millwright.applyCluster(apply(at(31)));

  await rig.millwright.applyCluster(apply([node, ...at(32)]));
  expect(
    launchesOf(rig, cluster)
      .map(({ tags }) => tags.Name)
      .slice(-3),
  ).toEqual(['m0', 'm1', 'n']);
  await expectApplyRefused(apply(at(31)), /cannot be taken back/);
});

test('the only master keeps its instance when its successor would need its interface', async () => {
  const cluster = rig.cluster();
  const { NetworkInterface } = await rig.aws.ec2.createNetworkInterface({ SubnetId: rig.network.subnets[0].id });
  const spec = { networkInterfaces: [NetworkInterface.NetworkInterfaceId] };
  await rig.millwright.createMachines({ cluster, machines: masters({ spec }, ['m0']) });
  const [larger] = masters({ spec: { ...spec, ...LARGER.spec } }, ['m0']);
  await expectApplyRefused({ cluster, machines: [larger], ...UNHOOKED }, /no quorum. Add masters first/);
  await expectRefused(
    () => rig.millwright.replaceMachine({ cluster, ...larger, rollout: { hooks: false } }),
    /no quorum/,
  );
});

test('the last master is not pruned or made a node, and the dry run of a delete says nothing of that', async () => {
  const cluster = rig.cluster();
  await rig.millwright.createMachines({ cluster, machines: masters({}, ['m0']) });
  await expectApplyRefused({ cluster, prune: true, ...UNHOOKED }, /last running.*deleteCluster/);
  await expectApplyRefused({ cluster, machines: [machine()], ...UNHOOKED }, /last running/);
  const dryRun = await runCommand('delete-cluster -f - --dry-run', rig.settings, { cluster });
  expect(dryRun).toMatchObject({ code: 0, stdout: expect.not.stringContaining('refused') });

  await rig.millwright.applyCluster({ cluster, machines: masters({}, ['m1']), prune: true, ...UNHOOKED });
  expect(liveOf(rig, cluster).map(({ tags }) => tags.Name)).toEqual(['m1']);
});

test('balancers and groups are given up only by an empty list, written out', async () => {
  const cluster = balancedCluster(rig);
  const machines = masters({}, ['m0']);
  await rig.millwright.createMachines({ cluster, machines });
  const { controlPlaneTargetGroups, securityGroups, ...bare } = cluster;
  // A node's create puts a cluster with no balancers on record.
  await rig.millwright.applyCluster({ cluster: { ...bare, securityGroups }, machines: [machine({ name: 'n' })] });
  await expectApplyRefused(
    { cluster: { ...bare, securityGroups }, machines },
    /leaves out cluster.controlPlaneTargetGroups/,
  );
  await expectApplyRefused(
    { cluster: { ...bare, controlPlaneTargetGroups }, machines },
    /leaves out cluster.securityGroups/,
  );

  const emptied = { cluster: { ...bare, controlPlaneTargetGroups: [], securityGroups: {} }, machines };
  expect((await runCommand('apply -f - --yes', rig.settings, emptied)).code).toBe(0);
  expect(await rig.kinds()).not.toContain('target');
  expect(await rig.millwright.planCluster({ cluster: bare, machines })).toMatchObject({ refusals: [] });

  await rig.millwright.applyCluster({ cluster, machines });
  await rig.millwright.deleteCluster({ cluster });
  expect(actionsOf(await rig.millwright.applyCluster({ cluster: bare, machines }))).toEqual(['create m0']);
});

test('a master that was deleted on purpose comes back only by name, and one that was pruned by an apply too', async () => {
  const cluster = rig.cluster();
  const machines = masters();
  await rig.millwright.applyCluster({ cluster, machines });
  await rig.millwright.deleteMachines({ cluster, names: ['m0', 'm1'] });
  await expectApplyRefused({ cluster, machines }, /m0, m1 was deleted on purpose.*by name/);
  await rig.millwright.createMachine({ cluster, ...machines[0] });
  await rig.millwright.replaceMachine({ cluster, ...machines[1] });

  await rig.millwright.applyCluster({ cluster, machines: machines.slice(1), prune: true, ...UNHOOKED });
  expect(actionsOf(await rig.millwright.applyCluster({ cluster, machines }))).toEqual([
    'create m0',
    'none m1',
    'none m2',
  ]);
});

test('a create that is run again leaves a pool that has been scaled as it is', async () => {
  const cluster = rig.cluster();
  const create = () => runCommand('create -f -', rig.settings, { cluster, pools: [pool({ replicas: 1 })] });
  expect([(await create()).code, (await create()).code]).toEqual([0, 0]);
  await rig.millwright.scalePool({ cluster, name: 'workers', replicas: 4 });
  expect(await create()).toMatchObject({ code: 1, stderr: expect.stringMatching(/differs in replicas.*apply/) });
  expect(liveOf(rig, cluster)).toHaveLength(4);
});
