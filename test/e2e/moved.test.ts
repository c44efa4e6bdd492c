import { Client } from '@temporalio/client';
import { expect, test } from 'vitest';
import { dataConverter } from '../../examples/own-worker/codec.js';
import { STAMP } from '../../model/migration.js';
import { OWN_WORKER, startProgram } from '../support/command.js';
import { launchesOf } from '../support/outcomes.js';
import { request, unsealed } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

// The next release will move today's requests, some of which have been moved before. test/upgrade/ has the earlier ones.

const rig = useRig();

async function move(workflowId: string) {
  const { runId } = await rig.millwright.attach(workflowId);
  const options = { workflowId: runId, taskQueue: rig.taskQueue, args: [{ workflowId, runId }], memo: STAMP };
  await rig.temporal.workflow.execute('moveRequest', options);
}

async function movedTwice() {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const input = request(rig.cluster(), { store: 'secrets-manager' });
  const operation = await rig.millwright.start('createMachine', input);
  for (let moves = 0; moves < 2; moves++) {
    await untilProgress(await rig.millwright.attach(operation.workflowId), /^starting/);
    await move(operation.workflowId);
  }
  return { operation, cluster: input.cluster };
}

test('a create that is moved twice makes one instance', async () => {
  const { operation, cluster } = await movedTwice();
  rig.proxy.configure({ pendingMs: 0 });
  const { instanceId } = await operation.result();
  expect(launchesOf(rig, cluster)).toMatchObject([{ instanceId }]);
});

test('a create that is canceled before it has its lock again undoes what its earlier runs made', async () => {
  const { operation } = await movedTwice();
  await operation.cancel();
  expect(await failureOf(operation.result())).toMatchObject({ type: 'Canceled' });
  expect(await rig.kinds()).toEqual([]);
});

test('a replacement that is moved while the old instance ends happens once, and afterDelete is told', async () => {
  const input = request(rig.cluster(), { store: 'ignition-inline' });
  const { instanceId } = await rig.millwright.createMachine(input);
  const told = [];
  const { hooks } = rig.millwright.serveHooks({ afterDelete: ({ machines }) => void told.push(...machines) });
  const held = rig.proxy.inject({ action: 'TerminateInstances', times: Infinity, fault: '500' });
  const operation = await rig.millwright.start('replaceMachine', { ...input, rollout: { hooks } });
  await held.hit;
  await move(operation.workflowId);
  held.remove();

  await operation.result();
  expect(launchesOf(rig, input.cluster)).toHaveLength(2);
  expect(told).toMatchObject([{ instanceId, state: 'terminated' }]);
});

test("a parent's cancel reaches a child that has been moved", async () => {
  const taskQueue = `${rig.taskQueue}-own`;
  const settings = { ...rig.settings, MILLWRIGHT_TASK_QUEUE: taskQueue };
  await startProgram([process.execPath, OWN_WORKER], settings).untilPrinted(/The worker is starting/);
  const { workflow } = new Client({ connection: rig.temporal.connection, dataConverter });
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const input = unsealed(request(rig.cluster(), { store: 'secrets-manager' }));
  const parent = await workflow.start('addNode', { taskQueue, workflowId: taskQueue, args: [input] });
  await until(() => launchesOf(rig, input.cluster).length > 0);
  const [{ workflowId, runId }] = (await parent.describe()).raw.pendingChildren;
  await workflow.execute('moveRequest', { workflowId: runId, taskQueue, args: [{ workflowId, runId }], memo: STAMP });

  await parent.cancel();
  await failureOf(parent.result());
  expect(await rig.kinds()).toEqual([]);
});
