import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { expect, inject, onTestFinished, test } from 'vitest';
import { MOVED } from '../../activities/runtime/old-runs.js';
import { dataConverter } from '../../examples/own-worker/codec.js';
import { REVISION } from '../../model/migration.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { spawnWorker } from '../../testing/servers/worker.js';
import { OWN_WORKER, startProgram } from '../support/command.js';
import { idsOf, liveOf, pool } from '../support/fleets.js';
import { launchesOf, recordOf } from '../support/outcomes.js';
import { machine, request, unsealed } from '../support/requests.js';
import { STALLED_LISTING } from '../support/rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';
import { PATIENCE_MS } from './old-work.js';
import { RELEASES } from './release.js';
import { runsOn, startOnRelease, stopRelease, unmoved } from './upgrade.js';

// The migration itself: who runs it, what it survives, and what it leaves alone.

async function startOn(version, servers = inject('servers')) {
  const started = await startOnRelease(servers, RELEASES[version]);
  onTestFinished(async () => {
    await started.old.close();
    await started.rig.stop();
  });
  return started;
}

const inline = (name) => machine({ name, store: 'ignition-inline' });
const named = (count, prefix) => Array.from({ length: count }, (_, index) => inline(`${prefix}${index}`));

test('a worker is killed in the middle, two then run at once, and each run is moved once', async () => {
  const { rig, old } = await startOn('0.2.0');
  const cluster = rig.cluster();
  const atRest = named(30, 'm');
  await old.createMachines({ cluster, machines: atRest });
  const healing = rig.cluster();
  await old.applyCluster({ cluster: healing, pools: [pool({ replicas: 1, heal: { every: '1s' } })] });
  const holdCreates = async (prefix) => {
    rig.proxy.configure({ pendingMs: FOR_EVER });
    const held = named(4, prefix).map(async (one) => ({
      operation: await old.start('createMachine', { cluster, ...one }),
    }));
    for (const one of held) await untilProgress((await one).operation, /^starting/, PATIENCE_MS);
    return Promise.all(held);
  };
  const held = await holdCreates('late');
  await stopRelease(rig, held);
  await rig.proxy.interrupt(idsOf(rig, healing)[0]);

  // This is how a worker leaves a record if it dies between the two steps of its move.
  await recordOf(rig, cluster, 'm0').terminate(MOVED);
  const racing = [spawnWorker(rig.settings), spawnWorker(rig.settings)];
  rig.workers.push(...racing);
  const ended = "WorkflowType = 'machineRecord' AND ExecutionStatus = 'Terminated'";
  await until(async () => (await runsOn(rig, ended)).length > 1, PATIENCE_MS);
  await Promise.all(racing.map((worker) => worker.kill()));
  expect(await unmoved(rig)).not.toEqual([]);

  await Promise.all([rig.addWorker(), rig.addWorker()]);
  rig.proxy.configure({ pendingMs: 0 });
  await Promise.all(held.map(({ operation }) => operation.result()));
  const open = "WorkflowType = 'machineRecord' AND ExecutionStatus = 'Running'";
  await expect
    .poll(async () => [await unmoved(rig), (await runsOn(rig, open)).length], { timeout: PATIENCE_MS })
    .toEqual([[], 34]);
  expect(await runsOn(rig, ended)).toHaveLength(34);
  expect(await runsOn(rig, "WorkflowType = 'createMachine'")).toHaveLength(8);
  expect(launchesOf(rig, cluster)).toHaveLength(34);
  expect((await rig.millwright.auditCluster({ cluster })).findings).toEqual([]);
  await until(() => liveOf(rig, healing).length === 1, PATIENCE_MS);
});

test('with no listing, a request moves the records and the claimants that it meets', async () => {
  const temporal = await startTemporal(await ensureTools(), { dynamicConfig: STALLED_LISTING });
  onTestFinished(() => temporal.kill());
  const { rig, old } = await startOn('0.1.0', { ...inject('servers'), temporalAddress: temporal.address });
  const cluster = rig.cluster();
  rig.proxy.configure({ capacity: [{ instances: 0 }] });
  const held = { operation: await old.start('createMachine', { cluster, ...inline('m0') }) };
  await untilProgress(held.operation, /waiting to try again/, PATIENCE_MS);
  await stopRelease(rig, [held]);

  await rig.addWorker();
  await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await failureOf(held.operation.result())).toMatchObject({ type: 'Aborted' });
  expect(await rig.kinds()).toEqual([]);
});

test("a user's own worker moves our work with no change to its code, and touches none of theirs", async () => {
  const { rig, release } = await startOn('0.3.0');
  await rig.worker.kill();
  const client = new Client({ connection: rig.temporal.connection, dataConverter });
  const start = (type, workflowId, args, options = {}) =>
    client.workflow.start(type, {
      workflowId: `${workflowId}/${rig.account}`,
      taskQueue: rig.taskQueue,
      args,
      ...options,
    });
  const startWorker = (path) => startProgram([process.execPath, path], rig.settings);
  const storedFor = async ({ name }) => (await rig.holdings()).filter(({ id }) => id.includes(name));
  const stored = (cluster, options) => unsealed(request(cluster, { store: 'secrets-manager', ...options }));

  const before = startWorker(join(release.folder, 'examples/own-worker/worker.js'));
  const [expiring, cluster, canceled] = [rig.cluster(), rig.cluster(), rig.cluster()];
  await (await start('createMachine', 'expiring', [stored(expiring, { bootstrap: { ttl: '15s' } })])).result();
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const installer = await start('addNode', 'installer', [stored(cluster)]);
  const toCancel = await start('addNode', 'canceled', [stored(canceled)]);
  await until(() => liveOf(rig, cluster).length + liveOf(rig, canceled).length === 2, PATIENCE_MS);
  before.child.kill('SIGKILL');
  await before.ended;
  expect(await storedFor(expiring)).toHaveLength(1);

  const namesake = await start('machineRecord', 'namesake', [], { taskQueue: `${rig.taskQueue}-theirs` });
  const newer = await start('machineRecord', 'newer', [], { memo: { workflowRevision: REVISION + 1 } });
  const [{ workflowId: childId, runId: childRunId }] = (await toCancel.describe()).raw.pendingChildren;
  startWorker(OWN_WORKER);
  await until(async () => (await client.workflow.getHandle(childId).describe()).runId !== childRunId, PATIENCE_MS);
  await toCancel.cancel();
  await failureOf(toCancel.result());
  expect([...liveOf(rig, canceled), ...(await storedFor(canceled))]).toEqual([]);

  rig.proxy.configure({ pendingMs: 0 });
  expect(await installer.result()).toContain(idsOf(rig, cluster)[0]);
  expect(launchesOf(rig, cluster)).toHaveLength(1);
  await expect.poll(() => storedFor(expiring), { timeout: PATIENCE_MS, interval: 500 }).toEqual([]);
  for (const handle of [installer, namesake, newer])
    expect((await handle.describe()).runId).toBe(handle.firstExecutionRunId);
  for (const handle of [namesake, newer]) {
    expect((await handle.describe()).status.name).toBe('RUNNING');
    await handle.terminate();
  }
});
