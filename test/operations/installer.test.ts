import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { ConnectionError, Millwright, MillwrightError, sealBootstrap } from '../../client/index.js';
import { freePort } from '../../testing/servers/ports.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { dataConverter } from '../../examples/own-worker/codec.js';
import { EXAMPLES, OWN_WORKER, runCommand, startProgram } from '../support/command.js';
import { machine, request, unsealed } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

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

test('progress is an iterator that ends with the operation, and a signal ends only the wait', async () => {
  rig.proxy.configure({ pendingMs: FOR_EVER });
  const input = request(rig.cluster(), { store: 'ignition-inline' });
  const reason = new Error('enough');
  const signal = AbortSignal.abort(reason);
  expect(await failureOf(rig.millwright.createMachine({ ...input, name: 'never' }, { signal }))).toBe(reason);

  const operation = await rig.millwright.start('createMachine', input);
  const stop = new AbortController();
  const waiting = failureOf(operation.result({ signal: stop.signal }));
  async function watchUntilStarting() {
    for await (const { machines } of operation.watch({ signal: stop.signal })) {
      if (machines[0].phase === 'starting') stop.abort(reason);
    }
  }
  expect(await Promise.all([failureOf(watchUntilStarting()), waiting])).toEqual([reason, reason]);

  const seen = [];
  for await (const progress of operation.watch()) {
    expect(progress).not.toEqual(seen.at(-1));
    seen.push(progress);
    rig.proxy.configure({ pendingMs: 0 });
  }
  expect([seen[0], seen.at(-1)].map(({ machines }) => machines[0].phase)).toEqual(['starting', 'ready']);
  expect(await rig.kinds()).toEqual(['instance']);
});

test('a hook is retried until it returns, and HookFailed is final', async () => {
  const input = request(rig.cluster(), { store: 'ignition-inline' });
  const old = await rig.millwright.createMachine(input);
  const calls = [];
  const note = (hook: string, { machines }) => calls.push(`${hook} ${machines[0].instanceId}`);

  const patient = rig.millwright.serveHooks({
    afterCreate(given) {
      if (note('after', given) === 1) throw new Error('not yet');
    },
    beforeDelete: (given) => note('before', given),
  });
  onTestFinished(() => patient.close());
  const { instanceId } = await rig.millwright.replaceMachine({ ...input, rollout: { hooks: patient.hooks } });
  expect(calls).toEqual([`after ${instanceId}`, `after ${instanceId}`, `before ${old.instanceId}`]);

  const refusing = rig.millwright.serveHooks({
    afterCreate: () => Promise.reject(new MillwrightError('HookFailed', 'wrong kernel')),
  });
  onTestFinished(() => refusing.close());
  const failure = await failureOf(rig.millwright.replaceMachine({ ...input, rollout: { hooks: refusing.hooks } }));
  expect(failure).toMatchObject({ type: 'HookFailed', message: expect.stringContaining('wrong kernel') });
  expect(await rig.holdings()).toMatchObject([{ id: instanceId }]);
});

test('the worker, the command line and its hooks share the codec that a setting names', async () => {
  const codec = { MILLWRIGHT_DATA_CONVERTER: join(EXAMPLES, 'own-worker/codec.js') };
  const settings = { ...rig.settings, ...codec, MILLWRIGHT_TASK_QUEUE: `${rig.taskQueue}-codec` };
  const worker = await rig.addWorker(settings);
  onTestFinished(() => worker.kill());
  const input = request(rig.cluster(), { store: 'ignition-inline' });
  expect((await runCommand('create -f -', settings, input)).code).toBe(0);

  const { code, stderr } = await runCommand('replace m0 -f - --after-create cat', settings, input);
  expect([code, stderr]).toEqual([0, expect.stringContaining(`{"cluster":{"name":"${input.cluster.name}"`)]);
  const { events } = await rig.temporal.workflow.getHandle(/workflow (\S+)/.exec(stderr)[1]).fetchHistory();
  const [payload] = events[0].workflowExecutionStartedEventAttributes.input.payloads;
  expect(Buffer.from(payload.metadata.encoding).toString()).toBe('binary/gzip');
  await until(async () => (await runCommand('clusters', rig.settings)).stdout.includes(input.cluster.name));

  for (const [path, why] of [
    ['absent.js', 'cannot be loaded'],
    ['own-worker/workflows.js', 'must export `dataConverter`'],
  ]) {
    const refused = await runCommand('clusters', { ...settings, MILLWRIGHT_DATA_CONVERTER: path });
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining(`${path} ${why}`) });
  }
});

test('a server that does not answer is a ConnectionError', async () => {
  const connection = { address: `127.0.0.1:${await freePort()}`, connectTimeout: 100, tls: false };
  expect(await failureOf(Millwright.connect({ connection }))).toBeInstanceOf(ConnectionError);
});

test('a program that closes its client while Temporal is down ends cleanly', async () => {
  const server = await startTemporal(await ensureTools());
  onTestFinished(() => server.kill());
  const program = `
    import { once } from 'node:events';
    import { setTimeout } from 'node:timers/promises';
    import { Millwright } from 'millwright-aws';
    const millwright = await Millwright.connect();
    millwright.serveHooks({ afterCreate() {} });
    console.log('serving');
    await once(process.stdin, 'data');
    await setTimeout(500);
    await millwright.close();`;
  const running = startProgram([process.execPath, '--input-type=module', '-e', program], {
    ...rig.settings,
    TEMPORAL_ADDRESS: server.address,
  });
  await running.untilPrinted(/serving/);
  await server.kill();
  running.child.stdin.end('go');
  expect(await running.ended).toMatchObject({ code: 0, stderr: '' });
});

test('the JSON Schemas accept what each workflow takes, returns and fails with', async () => {
  const cluster = rig.cluster();
  const requests = {
    createMachine: request(cluster),
    createMachines: { cluster, machines: [machine({ name: 'm1' })], onFailure: 'rollback' },
    listMachines: { cluster, names: ['m0'] },
    setHooks: { cluster, hooks: false },
    auditCluster: { cluster, fix: true, by: null },
    awaitHealthy: { cluster, timeout: null },
    releaseMachines: { cluster, names: ['nobody'] },

    completeBootstrap: { cluster, name: 'm0' },
    deleteMachine: { cluster, name: 'm0', force: true, timeouts: { drain: '0s', cleanup: '1h0m0s' } },
    deleteBootstrapBucket: { cluster },
    deleteCluster: { cluster },
  };
  for (const [workflow, input] of Object.entries(unsealed(requests))) {
    const [takes, returns] = [published(`${workflow}.request`), published(`${workflow}.result`)];
    takes.parse(input);
    takes.parse({ ...input, cluster: { ...cluster, identity: null, eksClusterName: '' } });
    expect(takes.safeParse({ ...input, cluster: null }).success).toBe(false);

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
  await startProgram([process.execPath, OWN_WORKER], settings).untilPrinted(/The worker is starting/);
  const client = new Client({ connection: rig.temporal.connection, dataConverter });
  const millwright = new Millwright({ client, taskQueue, sealKeys: rig.sealKey });
  const cluster = rig.cluster({ securityGroups: rig.network.securityGroups });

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

  await millwright.applyCluster({ cluster, machines: [] });
  const withoutCodec = await Promise.all(
    ['clusters', 'operations', `history --cluster ${cluster.name}`].map((words) => runCommand(words, rig.settings)),
  );
  expect(withoutCodec.map(({ code }) => code)).toEqual([0, 0, 0]);

  rig.faults.noCapacity();
  const unplaced = [{ ...args[0], name: 'm2', timeouts: { capacity: '0s' } }];
  expect(
    await client.workflow.execute('addNode', { taskQueue, workflowId: `no room ${cluster.name}`, args: unplaced }),
  ).toBeNull();

  await millwright.deleteCluster({ cluster });
  expect(await rig.kinds()).toEqual([]);
});
