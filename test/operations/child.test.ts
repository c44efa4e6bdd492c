import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { DefaultLogger, NativeConnection, bundleWorkflowCode, Worker } from '@temporalio/worker';
import { beforeAll, expect, test } from 'vitest';
import { sealRequest, unwrapFailure } from '../../client/index.js';
import { requestSchemas } from '../../contract/schemas/requests.js';
import { folderWith, startProgram } from '../support/command.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until } from '../support/waiting.js';

const rig = useRig();
const taskQueue = `parents-${randomUUID()}`;

// The parents have a worker with no activities, and a bundle that has none of the engine's workflows.
beforeAll(async () => {
  const workflowsPath = fileURLToPath(new URL('../support/parents/calls.js', import.meta.url));
  const workflowBundle = await bundleWorkflowCode({ workflowsPath, logger: new DefaultLogger('WARN') });
  const connection = await NativeConnection.connect({ address: rig.settings.TEMPORAL_ADDRESS });
  const worker = await Worker.create({ connection, taskQueue, workflowBundle });
  const running = worker.run();
  return async () => {
    worker.shutdown();
    await running;
    await connection.close();
  };
});

const start = (type, ...calls) =>
  rig.temporal.workflow.start(type, { taskQueue, workflowId: randomUUID(), args: [rig.taskQueue, calls] });
const run = async (type, ...calls) => (await start(type, ...calls)).result();
const sealed = (input) => sealRequest('createMachine', input, rig.sealKey);
const launches = () => rig.proxy.calls.filter(({ action }) => action === 'RunInstances');
const untilJoining = (parent) => until(async () => (await parent.describe()).raw.pendingActivities[0]?.lastStartedTime);

test('a bundle has a function for each public workflow', async () => {
  expect((await run('functionNames')).sort()).toEqual(Object.keys(requestSchemas).sort());
});

test('a rerun does not launch the bootstrap machine that the first run deleted', async () => {
  const input = request(rig.cluster(), { name: 'bootstrap', role: 'control-plane' });
  const { cluster, name } = input;
  const create = async (changes = {}) => [
    'createMachine',
    await sealed({ ...input, ...changes }),
    { key: cluster.name },
  ];
  const [first] = await run('calls', await create(), ['deleteMachine', { cluster, name }]);

  expect(await run('calls', await create())).toEqual([first]);
  expect(await run('caught', await create({ role: 'node' }))).toMatchObject({ isTyped: true, type: 'Conflict' });
  const keyless = await run('caught', ['createMachine', await sealed(input)]);
  expect(keyless).toMatchObject({ type: 'InvalidRequest', problems: [{ path: 'key' }] });
  expect(launches()).toHaveLength(1);
});

test('plain text is refused before a child starts', async () => {
  const parent = await start('caught', ['createMachine', request(rig.cluster()), { key: randomUUID() }]);
  expect(await parent.result()).toMatchObject({ type: 'InvalidRequest', problems: [{ path: 'bootstrap.text' }] });
  const { events } = await parent.fetchHistory();
  expect(events.filter((event) => event.startChildWorkflowExecutionInitiatedEventAttributes)).toEqual([]);
});

test("a failure is the library's, fails a parent that lets it pass, and is tried again by a rerun", async () => {
  const input = request(rig.cluster(), { store: 'ignition-inline', timeouts: { capacity: '0s' } });
  const call = ['createMachine', await sealed(input), { key: input.cluster.name }];
  rig.faults.noCapacity();
  const { type, message, details } = await failureOf(rig.millwright.createMachine(input));
  expect([type, details.awsCode]).toEqual(['NoCapacity', 'InsufficientInstanceCapacity']);

  expect(await run('caught', call)).toEqual({ isTyped: true, type, message, details });
  expect(unwrapFailure((await failureOf(run('calls', call))).cause)).toMatchObject({ type, message, details });
  await rig.faults.clear();
  expect(await run('calls', call)).toMatchObject([{ state: 'running' }]);
});

async function startHeldCreate() {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const call = [
    'createMachine',
    await sealed(request(rig.cluster(), { store: 'secrets-manager' })),
    { key: randomUUID() },
  ];
  const parent = await start('calls', call);
  await until(() => launches().length > 0);
  return { call, parent };
}

test('a rerun joins the child of a parent that was terminated', async () => {
  const { call, parent } = await startHeldCreate();
  await parent.terminate();
  const rerun = await start('calls', call);
  await untilJoining(rerun);
  rig.proxy.configure({ pendingMs: 0 });
  expect(await rerun.result()).toMatchObject([{ state: 'running' }]);
  expect(launches()).toHaveLength(1);
});

test.each(['started', 'joined'])('a canceled parent ends once the child that it %s has rolled back', async (how) => {
  const { call, parent } = await startHeldCreate();
  const canceled = how === 'started' ? parent : await start('calls', call);
  if (how === 'joined') await untilJoining(canceled);
  await canceled.cancel();
  await failureOf(canceled.result());
  expect(await rig.kinds()).toEqual([]);
  expect((await canceled.describe()).status.name).toBe('CANCELLED');
  if (how === 'joined') expect((await failureOf(parent.result())).cause).toMatchObject({ type: 'Canceled' });
});

test('a child with no key is canceled when its parent is terminated', async () => {
  const input = request(rig.cluster(), { store: 'ignition-inline' });
  await rig.millwright.createMachine(input);
  rig.proxy.inject({ action: 'DescribeInstances', times: Infinity, fault: '500' });
  const parent = await start('calls', ['awaitHealthy', { cluster: input.cluster }]);
  const child = await until(async () => (await parent.describe()).raw.pendingChildren.find(({ runId }) => runId));
  await parent.terminate();
  expect(await failureOf((await rig.millwright.attach(child.workflowId)).result())).toMatchObject({ type: 'Canceled' });
});

test('examples/own-worker installs a cluster although its worker is killed, and a rerun launches nothing', async () => {
  const network = join(folderWith({ 'network.json': { cluster: rig.network } }), 'network.json');
  const settings = { ...rig.settings, MILLWRIGHT_TASK_QUEUE: `${rig.taskQueue}-own` };
  const startWorker = () => startProgram([process.execPath, 'own-worker/worker.js'], settings);
  const files = ['openshift', 'own-worker/workers.yaml', network];
  const install = (more = {}) =>
    startProgram([process.execPath, 'own-worker/install.js', ...files], { ...settings, ...more }).ended;

  const first = startWorker();
  const held = rig.proxy.inject({ action: 'TerminateInstances', times: Infinity, fault: '500' });
  const installing = install();
  await Promise.race([held.hit, installing.then((ended) => expect.unreachable(JSON.stringify(ended)))]);
  first.child.kill('SIGKILL');
  await first.ended;
  expect(launches()).toHaveLength(4);
  held.remove();
  startWorker();

  const installed = await installing;
  expect(installed).toMatchObject({ code: 0, stderr: '' });
  expect(installed.stdout.match(/(?<=^example-)\S+(?= aws:)/gm).join()).toBe(
    'master-0,master-1,master-2,worker-0,worker-1',
  );
  expect(await install()).toEqual(installed);
  // Another ID has other keys, as if the namespace no longer retained the first run.
  expect(await install({ INSTALL_ID: randomUUID() })).toEqual(installed);
  expect(launches()).toHaveLength(6);
  expect(await rig.kinds()).toEqual([...Array(5).fill('instance'), ...Array(6).fill('target')]);
}, 180_000);
