import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { expect, onTestFinished, test } from 'vitest';
import { generateKey } from '../../sealing/keys.js';
import { localEnvironment } from '../../testing/servers/environment.js';
import { freePort } from '../../testing/servers/ports.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { registerSearchAttributes } from '../../worker/search-attributes.js';
import { until } from '../support/waiting.js';
import { spawnWorker } from '../support/worker.js';

/** A worker whose Temporal, and whose AWS, is a port that nothing listens on yet. */
function start(port, changes = {}) {
  const address = `127.0.0.1:${port}`;
  const stack = { temporalAddress: address, awsEndpoint: `http://${address}`, sealKey: generateKey() };
  const worker = spawnWorker({ ...localEnvironment(stack), ...changes });
  onTestFinished(() => worker.kill());
  return worker;
}

const untilSaid = (worker, pattern) => until(() => worker.lines().find(({ msg }) => pattern.test(msg)));

test('without a key, a worker refuses to start and names keygen', async () => {
  const worker = start(await freePort(), { MILLWRIGHT_SEAL_KEYS: '' });
  expect(await worker.exited).toEqual({ code: 2, signal: null });
  expect(worker.log()).toMatch(/^error: MILLWRIGHT_SEAL_KEYS is not set.*`millwright keygen`.*\n$/);
});

test('a worker that is still waiting for Temporal exits 0 on SIGTERM', async () => {
  const worker = start(await freePort());
  await untilSaid(worker, /^Waiting for Temporal/);
  expect(await worker.stop()).toEqual({ code: 0, signal: null });
});

test('a worker waits for Temporal and then for its namespace, and is ready only while they are there', async () => {
  const [port, httpPort] = await Promise.all([freePort(), freePort()]);
  const status = async (path) => (await fetch(`http://127.0.0.1:${httpPort}${path}`)).status;
  const worker = start(port, { TEMPORAL_NAMESPACE: 'late', MILLWRIGHT_HTTP_ADDRESS: `127.0.0.1:${httpPort}` });

  const waiting = await untilSaid(worker, /^Waiting/);
  expect(waiting).toMatchObject({
    level: 'warn',
    msg: `Waiting for Temporal at 127.0.0.1:${port}. Start it, or set TEMPORAL_ADDRESS`,
  });
  expect([await status('/healthz'), await status('/readyz')]).toEqual([200, 503]);

  const temporal = await startTemporal(await ensureTools(), { port });
  onTestFinished(() => temporal.kill());
  await untilSaid(worker, /no namespace "late".*TEMPORAL_NAMESPACE/);

  const connection = await Connection.connect({ address: temporal.address });
  const workflowExecutionRetentionPeriod = { seconds: 86_400 };
  await connection.workflowService.registerNamespace({ namespace: 'late', workflowExecutionRetentionPeriod });
  await connection.close();
  await worker.ready();
  expect(await status('/readyz')).toBe(200);

  await temporal.kill();
  expect([await status('/healthz'), await status('/readyz')]).toEqual([200, 503]);
  expect(await worker.stop()).toEqual({ code: 0, signal: null });
});

test('a worker that is stopped while it retries a call to Temporal exits 0', async () => {
  const [port, httpPort] = await Promise.all([freePort(), freePort()]);
  const temporal = await startTemporal(await ensureTools(), { port });
  onTestFinished(() => temporal.kill());
  const worker = start(port, { MILLWRIGHT_HTTP_ADDRESS: `127.0.0.1:${httpPort}` });
  await worker.ready();
  await temporal.kill();

  // A readiness probe calls Temporal, and these go on for as long as the worker answers.
  const probe = () => void fetch(`http://127.0.0.1:${httpPort}/readyz`).catch(() => undefined);
  const probes = setInterval(probe, 20);
  onTestFinished(() => clearInterval(probes));
  expect((await fetch(`http://127.0.0.1:${httpPort}/readyz`)).status).toBe(503);
  expect(await worker.stop()).toEqual({ code: 0, signal: null });
});

test('on a server that caches them, as production servers do, new search attributes are waited for', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'millwright-caching-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const caching = '--dynamic-config-value=system.forceSearchAttributesCacheRefreshOnRead=false';
  const script = `#!/bin/sh\nexec "${(await ensureTools()).temporal}" "$@" ${caching}\n`;
  writeFileSync(join(folder, 'temporal'), script, { mode: 0o755 });
  const temporal = await startTemporal({ temporal: join(folder, 'temporal') });
  onTestFinished(() => temporal.kill());
  const connection = await Connection.connect({ address: temporal.address });
  onTestFinished(() => connection.close());

  expect(await registerSearchAttributes(connection, 'default')).toBe(true);
  const client = new Client({ connection });
  const searchAttributes = { MillwrightCluster: ['prod'] };
  const handle = await client.workflow.start('any', { taskQueue: 'any', workflowId: 'first', searchAttributes });
  expect((await handle.describe()).searchAttributes).toMatchObject(searchAttributes);
});
