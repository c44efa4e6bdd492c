import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { Client } from '@temporalio/client';
import { expect, onTestFinished, test } from 'vitest';
import { Millwright } from '../../client/index.js';
import { SEARCH_ATTRIBUTES } from '../../contract/core/workflows.js';
import { connectToTemporal, readTemporalSettings } from '../../worker/connection.js';
import { createLogger } from '../../worker/logging.js';
import { chooseSearchAttributes } from '../../worker/search-attributes.js';
import { request } from '../support/requests.js';
import { SERVER_NAME, startTlsGateway } from '../support/tls.js';
import { useRig } from '../support/use-rig.js';
import { spawnWorker } from '../support/worker.js';

const rig = useRig();

const [TEXT, KEYWORD] = [1, 2];

async function newNamespace() {
  const namespace = `test-${randomUUID()}`;
  const { connection, workflowService } = rig.temporal;
  await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: { seconds: 86_400 } });
  return new Client({ connection, namespace });
}

async function newGateway(options = {}) {
  const gateway = await startTlsGateway(rig.settings.TEMPORAL_ADDRESS, options);
  onTestFinished(() => gateway.stop());
  return gateway;
}

function start(changes) {
  const worker = spawnWorker({ ...rig.settings, ...changes });
  onTestFinished(() => worker.kill());
  return worker;
}

const trusting = (gateway) => ({
  TEMPORAL_ADDRESS: gateway.address,
  TEMPORAL_TLS_SERVER_NAME: SERVER_NAME,
  TEMPORAL_TLS_SERVER_CA_CERT_PATH: gateway.path('ca.pem'),
});

/** Creates and deletes a machine with no task failing on the way, and returns the create's search attributes. */
async function createAndDelete(client) {
  const millwright = new Millwright({ client, taskQueue: rig.taskQueue, sealKeys: rig.sealKey });
  const cluster = rig.cluster();
  const operation = await millwright.start('createMachine', request(cluster, { store: 'ignition-inline' }));
  expect(await operation.result()).toMatchObject({ state: 'running' });
  await millwright.deleteMachine({ cluster, name: 'm0' });
  expect(await rig.holdings()).toEqual([]);

  const handle = client.workflow.getHandle(operation.workflowId);
  expect((await handle.fetchHistory()).events.filter((event) => event.workflowTaskFailedEventAttributes)).toEqual([]);
  const { searchAttributes } = await handle.describe();
  return Object.keys(searchAttributes).filter((name) => name.startsWith('Millwright'));
}

/** The first is made by the polling connection, the second by the activities' own. */
const CALLS_OF_BOTH_CONNECTIONS = expect.arrayContaining(['PollWorkflowTaskQueue', 'UpdateWorkflowExecution']);

test('a worker adds the search attributes to a new namespace, and the first workflow can set them', async () => {
  const client = await newNamespace();
  await start({ TEMPORAL_NAMESPACE: client.options.namespace }).ready();
  expect(await createAndDelete(client)).toContain('MillwrightMachine');
});

test('with mTLS from a profile, a worker that may not add search attributes runs without them', async () => {
  const [client, gateway] = await Promise.all([newNamespace(), newGateway()]);
  const profile = `
    [profile.hosted]
    address = "${gateway.address}"
    namespace = "${client.options.namespace}"
    [profile.hosted.tls]
    server_name = "${SERVER_NAME}"
    server_ca_cert_path = "${gateway.path('ca.pem')}"
    client_cert_path = "${gateway.path('client.pem')}"
    client_key_path = "${gateway.path('client.key')}"`;
  writeFileSync(gateway.path('temporal.toml'), profile);
  const worker = start({
    TEMPORAL_CONFIG_FILE: gateway.path('temporal.toml'),
    TEMPORAL_PROFILE: 'hosted',
    TEMPORAL_ADDRESS: undefined,
    TEMPORAL_NAMESPACE: undefined,
  });
  await worker.ready();

  expect(await createAndDelete(client)).toEqual([]);
  expect(worker.log()).toMatch(/Running without search attributes. Add MillwrightCluster/);
  expect([...gateway.admitted]).toEqual(CALLS_OF_BOTH_CONNECTIONS);
});

test('with an API key, a worker uses the search attributes that an operator added', async () => {
  const [client, gateway] = await Promise.all([newNamespace(), newGateway({ apiKey: 'right-key' })]);
  const { namespace } = client.options;
  const searchAttributes = Object.fromEntries(Object.values(SEARCH_ATTRIBUTES).map((name) => [name, KEYWORD]));
  await client.connection.operatorService.addSearchAttributes({ namespace, searchAttributes });
  const worker = start({ ...trusting(gateway), TEMPORAL_NAMESPACE: namespace, TEMPORAL_API_KEY: 'right-key' });
  await worker.ready();

  expect(await createAndDelete(client)).toContain('MillwrightMachine');
  expect([...gateway.admitted]).toEqual(CALLS_OF_BOTH_CONNECTIONS);
  expect(worker.log()).not.toContain('right-key');
});

test('search attributes that are required but missing stop the start, and none are added when off', async () => {
  const { connection, options } = await newNamespace();
  const { namespace } = options;
  const choose = (mode) => chooseSearchAttributes(mode, { client: connection, namespace }, createLogger('silent'));

  expect(await choose('off')).toBe(false);
  expect((await connection.operatorService.listSearchAttributes({ namespace })).customAttributes).toEqual({});
  await connection.operatorService.addSearchAttributes({ namespace, searchAttributes: { MillwrightPhase: TEXT } });
  await expect(choose('on')).rejects.toThrow(/MILLWRIGHT_SEARCH_ATTRIBUTES is on.*MillwrightPhase.* as Keyword/);
  expect(await choose('auto')).toBe(false);
});

test.each([
  ['a wrong API key', { apiKey: 'right-key' }, { TEMPORAL_API_KEY: 'wrong-key' }, /refuses.*TEMPORAL_API_KEY.*DENIED/],
  ['no client certificate', {}, {}, /TEMPORAL_TLS.*UNAVAILABLE/],
])('a worker with %s says which settings to check', async (_, options, settings, advice) => {
  const gateway = await newGateway(options);
  const env = { TEMPORAL_CONFIG_FILE: rig.settings.TEMPORAL_CONFIG_FILE, ...trusting(gateway), ...settings };
  const stop = new AbortController();
  const logger = { warn: ({ error }, message) => stop.abort(`${message} ${error}`) };

  expect(await connectToTemporal(await readTemporalSettings(env), logger, stop.signal)).toBeUndefined();
  expect(stop.signal.reason).toMatch(advice);
});

function listeningSockets(pid) {
  const rows = ['tcp', 'tcp6'].flatMap((table) => readFileSync(`/proc/net/${table}`, 'utf8').trim().split('\n'));
  const listening = rows.map((row) => row.trim().split(/\s+/)).filter((columns) => columns[3] === '0A');
  const open = readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      return [];
    }
  });
  return listening.filter((columns) => open.includes(`socket:[${columns[9]}]`));
}

// Only Linux has /proc. This process, with the proxy's ports, shows that the search can find one.
test.runIf(process.platform === 'linux')('a worker opens no port unless asked to', () => {
  expect(listeningSockets(process.pid)).not.toEqual([]);
  expect(listeningSockets(rig.worker.pid)).toEqual([]);
});
