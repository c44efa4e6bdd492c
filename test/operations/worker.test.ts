import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { freePort } from '../../testing/servers/ports.js';
import { machine, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { FOR_EVER, until, untilProgress } from '../support/waiting.js';

const httpAddress = `127.0.0.1:${await freePort()}`;
const get = (path) => fetch(`http://${httpAddress}${path}`);

const folder = mkdtempSync(join(tmpdir(), 'millwright-worker-'));
const writeCredentials = (id) =>
  writeFileSync(join(folder, 'credentials'), `[emulator]\naws_access_key_id = ${id}\naws_secret_access_key = none\n`);
beforeAll(() => writeCredentials('first'));
afterAll(() => rmSync(folder, { recursive: true }));

const rig = useRig({
  MILLWRIGHT_LOG_LEVEL: 'debug',
  MILLWRIGHT_HTTP_ADDRESS: httpAddress,
  MILLWRIGHT_SHUTDOWN_GRACE: '200ms',
  MILLWRIGHT_LOG_LEVLE: 'info',
  // The AWS SDK gives one notice for a profile beside keys, and another for Node 20.
  AWS_PROFILE: 'emulator',
  AWS_SHARED_CREDENTIALS_FILE: join(folder, 'credentials'),
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: '',
});

function expectOnlyJson(worker) {
  const lines = worker.log().split('\n').slice(0, -1);
  expect(lines.filter((line) => !line.startsWith('{'))).toEqual([]);
  for (const line of lines) {
    expect(JSON.parse(line)).toMatchObject({ level: expect.any(String), time: expect.any(String) });
  }
}

describe('after a throttled create, and a delete that leaves an object behind', () => {
  let cluster, made;

  beforeAll(async () => {
    cluster = rig.cluster({ s3Bucket: { bestEffortDeleteObjects: true } });
    rig.proxy.inject({ action: 'RunInstances', fault: 'throttle' });
    made = await rig.millwright.createMachine(request(cluster));
    rig.proxy.inject({ action: 'DeleteObject', fault: 'denied', times: Infinity });
    await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  });

  test('the metrics count each of them', async () => {
    expect((await (await get('/metrics')).text()).split('\n')).toEqual(
      expect.arrayContaining([
        'millwright_machine_ready_seconds_count 1',
        'millwright_aws_calls_total{service="ec2",action="RunInstances",outcome="ok"} 1',
        'millwright_aws_calls_total{service="ec2",action="RunInstances",outcome="throttled"} 1',
        'millwright_aws_throttles_total{service="ec2",action="RunInstances"} 1',
        'millwright_resources_left_behind_total{kind="object"} 1',
      ]),
    );
  });

  test('the log names the cluster, the machine and the AWS request', () => {
    const subject = { level: 'info', cluster: cluster.name, machine: 'm0' };
    const requestId = expect.stringMatching(/\w/);
    expect(rig.worker.lines()).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ ...subject, action: 'PutObject', outcome: 'ok', requestId }),
        expect.objectContaining({ ...subject, action: 'RunInstances', outcome: 'throttled', requestId }),
        expect.objectContaining({ ...subject, action: 'RunInstances', outcome: 'ok', requestId }),
        expect.objectContaining({ ...subject, msg: 'Machine is ready', instanceId: made.instanceId }),
        expect.objectContaining({ ...subject, action: 'DeleteObject', code: 'AccessDenied' }),
      ]),
    );
    expect(rig.worker.log()).not.toContain(rig.sealKey);
  });

  test("every line of the log is JSON, the AWS SDK's notices too", () => {
    expectOnlyJson(rig.worker);
    expect(rig.worker.log()).toContain('Multiple credential sources');
  });
});

test('what a delete removes at its second attempt is not counted as left behind', async () => {
  const cluster = rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups });
  const machines = [machine({ store: 'secrets-manager' }), machine({ name: 'master', role: 'control-plane' })];
  await rig.millwright.createMachines({ cluster, machines });
  const faults = ['DeleteSecret', 'DeregisterTargets'].map((action) =>
    rig.proxy.inject({ action, fault: '500', times: 3 }),
  );
  await rig.millwright.deleteCluster({ cluster });
  expect(faults.map(({ hits }) => hits)).toEqual([3, 3]);
  expect(await (await get('/metrics')).text()).not.toMatch(/left_behind_total\{kind="(secret|target)"/);
});

test('a mistyped setting is pointed out', () => {
  const msg = expect.stringMatching(/MILLWRIGHT_LOG_LEVLE.*Did you mean MILLWRIGHT_LOG_LEVEL/);
  expect(rig.worker.lines()).toContainEqual(expect.objectContaining({ level: 'warn', msg }));
});

test('a running worker is healthy and ready', async () => {
  const replies = await Promise.all(['/healthz', '/readyz?from=probe', '/other'].map(get));
  expect(replies.map(({ status }) => status)).toEqual([200, 200, 404]);
});

test('a credentials file that is renewed is read without a restart', async () => {
  rig.proxy.inject({ match: ({ accessKeyId }) => accessKeyId === 'first', fault: 'expired', times: Infinity });
  const operation = await rig.millwright.start('createMachine', request(rig.cluster(), { store: 'ignition-inline' }));
  await untilProgress(operation, /credentials/);
  writeCredentials('second');
  expect(await operation.result()).toMatchObject({ state: 'running' });
  expect(rig.worker.lines()).toContainEqual(expect.objectContaining({ level: 'warn', outcome: 'credentials' }));
});

test('SIGTERM mid-create drains and exits 0, and the next worker finishes with one instance each', async () => {
  const cluster = rig.cluster();
  const create = (name) => rig.millwright.start('createMachine', request(cluster, { name, store: 'ignition-inline' }));
  const isLaunchOf = (name) => (call) => call.action === 'RunInstances' && JSON.stringify(call.params).includes(name);
  const { worker } = rig;

  rig.proxy.configure({ pendingMs: FOR_EVER });
  const throttle = rig.proxy.inject({ match: isLaunchOf('queued-one'), fault: 'throttle', times: Infinity });
  const operations = [await create('pending-one'), await create('queued-one')];
  await untilProgress(operations[0], /^starting/);
  await throttle.hit;

  // The reply to this launch is held until the worker has begun to stop, and has had the signal twice.
  let readiness;
  async function stopWorker() {
    process.kill(worker.pid, 'SIGTERM');
    await until(() => worker.log().includes('"Stopping"'));
    process.kill(worker.pid, 'SIGTERM');
    readiness = (await get('/readyz')).status;
  }
  const launch = rig.proxy.inject({ match: isLaunchOf('sent-one'), fault: { after: stopWorker } });
  operations.push(await create('sent-one'));
  await launch.hit;

  expect(await worker.exited).toEqual({ code: 0, signal: null });
  expect(readiness).toBe(503);
  expect(worker.lines().at(-1).msg).toBe('Worker has drained');
  expectOnlyJson(worker);

  throttle.remove();
  rig.proxy.configure({ pendingMs: 0 });
  await rig.addWorker();
  const machines = await Promise.all(operations.map((operation) => operation.result()));
  expect(machines.map(({ state }) => state)).toEqual(['running', 'running', 'running']);
  expect((await rig.holdings()).map(({ id }) => id).sort()).toEqual(
    machines.map(({ instanceId }) => instanceId).sort(),
  );
  expect(rig.proxy.calls.filter(isLaunchOf('sent-one'))).toHaveLength(1);
});
