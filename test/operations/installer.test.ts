import { readFileSync } from 'node:fs';
import { Client } from '@temporalio/client';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { ConnectionError, Millwright, MillwrightError, sealBootstrap } from '../../client/index.js';
import { dataConverter } from '../../examples/own-worker/codec.js';
import { freePort } from '../../testing/servers/ports.js';
import { startProgram } from '../support/command.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, untilProgress } from '../support/waiting.js';

const rig = useRig();

function published(name: string) {
  return z.fromJSONSchema(JSON.parse(readFileSync(new URL(`../../schemas/${name}.json`, import.meta.url), 'utf8')));
}

test('an operation can be watched, found again by its ID and canceled', async () => {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const input = request(rig.cluster(), { store: 'secrets-manager' });
  const options = { workflowId: `mine ${rig.account}` };
  const operation = await rig.millwright.start('createMachine', input, options);
  await untilProgress(operation, /^starting/);
  published('progress').parse(await operation.progress());
  expect(await failureOf(rig.millwright.start('createMachine', input, options))).toMatchObject({ type: 'Conflict' });

  const again = await rig.millwright.attach(options.workflowId);
  expect(again).toMatchObject({ workflow: 'createMachine', runId: operation.runId });
  await again.cancel();
  const error = await failureOf(operation.result());
  expect(error).toBeInstanceOf(MillwrightError);
  expect(error.type).toBe('Canceled');
  expect(await rig.kinds()).toEqual([]);
});

test('a server that does not answer is a ConnectionError', async () => {
  const connection = { address: `127.0.0.1:${await freePort()}`, connectTimeout: 100, tls: false };
  expect(await failureOf(Millwright.connect({ connection }))).toBeInstanceOf(ConnectionError);
});

test('the JSON Schemas accept what each workflow takes, returns and fails with', async () => {
  const cluster = rig.cluster();
  const requests = {
    createMachine: request(cluster),
    createMachines: { cluster, machines: [machine({ name: 'm1' })], onFailure: 'rollback' },
    listMachines: { cluster, names: ['m0'] },
    auditCluster: { cluster, fix: true },
    completeBootstrap: { cluster, name: 'm0' },
    deleteMachine: { cluster, name: 'm0', force: true, timeouts: { drain: '0s', cleanup: '1h0m0s' } },
    deleteBootstrapBucket: { cluster },
    deleteCluster: { cluster },
  };
  for (const [workflow, input] of Object.entries(requests)) {
    const [takes, returns] = [published(`${workflow}.request`), published(`${workflow}.result`)];
    takes.parse(input);
    expect(takes.safeParse({ ...input, misspelt: true }).success).toBe(false);
    const result = await (await rig.startRaw(workflow, input)).result();
    returns.parse({ ...result, addedLater: true });
    expect(returns.safeParse({}).success).toBe(false);
  }

  const machines = [machine({ spec: { ami: { id: 'ami-0000000a' } } })];
  const { details } = await failureOf(rig.millwright.createMachines({ cluster, machines }));
  expect(published('failureDetails').parse(details)).toMatchObject({ machines: [{ outcome: 'failed' }] });
});

test("the engine runs in a user's worker, beside their workflow and under their payload codec", async () => {
  const taskQueue = `${rig.taskQueue}-own`;
  const settings = { ...rig.settings, MILLWRIGHT_TASK_QUEUE: taskQueue };
  await startProgram([process.execPath, 'own-worker/worker.js'], settings).untilPrinted(/The worker is starting/);
  const client = new Client({ connection: rig.temporal.connection, dataConverter });
  const millwright = new Millwright({ client, taskQueue, sealKeys: rig.sealKey });
  const cluster = rig.cluster();

  const node = request(cluster, { store: 'secrets-manager' });
  const args = [{ ...node, bootstrap: await sealBootstrap(node.bootstrap, rig.sealKey) }];
  const adding = await client.workflow.start('addNode', { taskQueue, workflowId: `add ${cluster.name}`, args });
  const providerID = await adding.result();
  const { events } = await adding.fetchHistory();
  const { input } = events.map((event) => event.startChildWorkflowExecutionInitiatedEventAttributes).find(Boolean);
  expect(Buffer.from(input.payloads[0].metadata.encoding).toString()).toBe('binary/gzip');

  await millwright.createMachines({ cluster, machines: [machine({ name: 'm1' })] });
  expect(await millwright.listMachines({ cluster })).toMatchObject({
    machines: [{ name: 'm0', providerID, warnings: [] }, { name: 'm1' }],
  });
  expect(await millwright.auditCluster({ cluster })).toMatchObject({ findings: [] });
  expect(await rig.kinds()).toEqual(['bucket', 'instance', 'instance', 'object']);
  const changed = request(cluster, { store: 'secrets-manager', role: 'control-plane' });
  expect(await failureOf(millwright.createMachine(changed))).toMatchObject({ type: 'Conflict' });

  await millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);
});
