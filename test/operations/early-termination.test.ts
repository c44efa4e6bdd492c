import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { firstArgument } from '../../sealing/first-argument.js';
import { outcomesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until } from '../support/waiting.js';

const rig = useRig();

const idsIn = ({ params }) =>
  Object.entries(params).flatMap(([name, value]) => (name.startsWith('InstanceId.') ? [value] : []));

const instancesIn = (report) =>
  outcomesOf(report)
    .filter((line) => line.startsWith('instance'))
    .sort();

async function createCluster(...others) {
  const cluster = rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  const nodes = ['a', 'b'].map((name) => machine({ name, store: 'secrets-manager' }));
  const { machines } = await rig.millwright.createMachines({ cluster, machines: [...nodes, ...others] });
  return { cluster, ids: machines.map(({ instanceId }) => instanceId) };
}

test('deleteCluster terminates its nodes in one call, and a balanced machine only after it has drained', async () => {
  const { cluster, ids } = await createCluster(machine({ name: 'c', role: 'control-plane', store: 'ignition-inline' }));
  const report = await rig.millwright.deleteCluster({ cluster, timeouts: { drain: '1s' } });

  const calls = (wanted) => rig.proxy.calls.filter(({ action }) => action === wanted);
  expect(idsIn(calls('TerminateInstances')[0])).toEqual(ids.slice(0, 2));
  const balanced = calls('TerminateInstances').find((call) => idsIn(call).includes(ids[2]));
  expect(balanced.at - calls('DeregisterTargets').at(-1).at).toBeGreaterThanOrEqual(1000);
  expect(instancesIn(report)).toEqual(Array(3).fill('instance deleted'));
  expect(await rig.kinds()).toEqual([]);
});

test('an instance that was terminated before deleteCluster began still reads as already gone', async () => {
  const { cluster, ids } = await createCluster();
  await rig.aws.ec2.terminateInstances({ InstanceIds: [ids[0]] });
  const report = await rig.millwright.deleteCluster({ cluster });
  expect(instancesIn(report)).toEqual(['instance already-gone', 'instance deleted']);
});

test.each(['500', 'denied', 'lose-reply'])(
  'when that first call meets a fault (%s), the cluster still goes',
  async (fault) => {
    const { cluster } = await createCluster();
    rig.proxy.inject({ action: 'TerminateInstances', fault });
    const report = await rig.millwright.deleteCluster({ cluster });
    expect(instancesIn(report)).toEqual(['instance deleted', 'instance deleted']);
    expect(await rig.kinds()).toEqual([]);
  },
);

test('a protected instance survives it, and its neighbour does not', async () => {
  const { cluster, ids } = await createCluster();
  await rig.aws.ec2.modifyInstanceAttribute({ InstanceId: ids[0], DisableApiTermination: { Value: true } });
  expect(await failureOf(rig.millwright.deleteCluster({ cluster }))).toMatchObject({ type: 'CleanupIncomplete' });
  expect(await rig.holdings()).toEqual([{ kind: 'instance', id: ids[0] }]);
});

test('a cancel during that call leaves no terminated machine half deleted', async () => {
  const { cluster } = await createCluster();
  const before = async () => (await operation).cancel().then(() => sleep(500));
  rig.proxy.inject({ action: 'TerminateInstances', fault: { before } });
  const operation = rig.millwright.start('deleteCluster', { cluster });

  expect(await failureOf((await operation).result())).toMatchObject({ type: 'Canceled' });
  expect(await rig.kinds()).toEqual([]);
  expect(await rig.millwright.listMachines({ cluster })).toEqual({ machines: [] });
});

async function inputsOf(type, cluster) {
  const query = `WorkflowType = '${type}' AND TaskQueue = '${rig.taskQueue}'`;
  const inputs = [];
  for await (const { workflowId, runId } of rig.temporal.workflow.list({ query })) {
    const input = await firstArgument(rig.temporal, { workflowId, runId });
    if (input.cluster.name === cluster.name) inputs.push(input);
  }
  return inputs;
}

test('plain machines go in bulk, and one whose record changes meanwhile gets a delete of its own', async () => {
  const { cluster } = await createCluster();
  rig.proxy.configure({ shuttingDownMs: FOR_EVER });
  const operation = await rig.millwright.start('deleteCluster', { cluster });
  await until(() => rig.proxy.count('DeleteSecret') >= 2);
  await rig.millwright.completeBootstrap({ cluster, name: 'b' });
  rig.proxy.configure({ shuttingDownMs: 0 });

  expect(instancesIn(await operation.result())).toEqual(['instance deleted', 'instance deleted']);
  await expect.poll(() => inputsOf('deleteInBatch', cluster), { timeout: 10_000 }).toMatchObject([{ name: 'b' }]);
  expect(await rig.kinds()).toEqual([]);
  expect(await rig.millwright.listMachines({ cluster })).toEqual({ machines: [] });
});

test('data that the bulk removal cannot delete fails the delete, and stays on record for the next', async () => {
  const { cluster } = await createCluster();
  rig.proxy.inject({ action: 'DeleteSecret', times: Infinity, fault: 'denied' });
  expect(await failureOf(rig.millwright.deleteCluster({ cluster }))).toMatchObject({ type: 'CleanupIncomplete' });
  expect(await rig.kinds()).toEqual(['secret', 'secret']);

  await rig.proxy.reset();
  await rig.millwright.deleteMachines({ cluster, names: ['a', 'b'] });
  expect(await rig.kinds()).toEqual([]);
});

test('what several bulk removals leave goes to groups that share their limits, with the time that is left', async () => {
  const cluster = rig.cluster();
  const machines = Array.from({ length: 101 }, (_, index) => machine({ name: `m${index}` }));
  await rig.millwright.createMachines({ cluster, machines });
  rig.proxy.inject({ action: 'DeleteObject', times: machines.length, fault: 'denied' });
  await rig.millwright.deleteCluster({ cluster, timeouts: { cleanup: '5m' } });

  expect(await rig.kinds()).toEqual([]);
  const group = { groups: 2, cleanupOptions: { cleanupMs: expect.toSatisfy((ms) => ms < 5 * 60_000) } };
  await expect.poll(() => inputsOf('deleteGroup', cluster), { timeout: 10_000 }).toMatchObject([group, group]);
}, 180_000);

test('a worker that is killed during the bulk removal loses nothing of the report', async () => {
  const { cluster } = await createCluster();
  rig.proxy.configure({ shuttingDownMs: FOR_EVER });
  const operation = await rig.millwright.start('deleteCluster', { cluster });
  await until(() => rig.proxy.count('DeleteSecret') >= 2);
  await rig.replaceWorker();
  rig.proxy.configure({ shuttingDownMs: 0 });

  const { resources } = await operation.result();
  const ofMachines = resources.flatMap(({ kind, machine }) => (machine ? `${machine} ${kind}` : []));
  expect(ofMachines.sort()).toEqual(['a instance', 'a secret', 'b instance', 'b secret']);
  expect(await rig.kinds()).toEqual([]);
  expect(await rig.millwright.listMachines({ cluster })).toEqual({ machines: [] });
});
