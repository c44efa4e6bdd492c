import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { outcomesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, FOR_EVER, until, untilProgress } from '../support/waiting.js';

// What AWS documents, and an emulator alone would never answer.
const rig = useRig({ MILLWRIGHT_LAG_WINDOW: '5m', MILLWRIGHT_IAM_WAIT: '4s' });

const inline = (cluster, options) => request(cluster, { store: 'ignition-inline', ...options });
const create = (cluster, options) => rig.millwright.createMachine(inline(cluster, options));
const remove = (cluster, options) => rig.millwright.deleteMachine({ cluster, name: 'm0', ...options });

test('the root volume goes with the instance whatever the image says, and the data volumes that it keeps stay', async () => {
  const disks = ['/dev/sda1', '/dev/sdb', '/dev/sdc'].map((deviceName) => ({ deviceName, deleteOnTermination: false }));
  rig.proxy.publish({ images: [{ imageId: 'ami-0keeps', disks }] });
  const cluster = rig.cluster();
  await create(cluster, {
    spec: { ami: { id: 'ami-0keeps' }, nonRootVolumes: [{ deviceName: '/dev/sdc', size: 50 }] },
  });
  expect((await rig.aws.ec2.describeVolumes({})).Volumes).toHaveLength(3);
  const report = await remove(cluster);
  expect(outcomesOf(report)).toEqual(['instance deleted', 'volume left-behind', 'volume left-behind']);
  const { Volumes } = await rig.aws.ec2.describeVolumes({});
  expect(Volumes.map(({ Size }) => Size).sort()).toEqual([50, 8]);
});

test('a security group that EC2 does not know is waited for, but not for ever', async () => {
  const fault = { error: 'InvalidGroup.NotFound' };
  rig.proxy.inject({ action: 'RunInstances', fault, times: 2 });
  expect((await create(rig.cluster())).state).toBe('running');
  rig.proxy.inject({ action: 'RunInstances', fault, times: Infinity });
  expect((await failureOf(create(rig.cluster()))).type).toBe('InvalidRequest');
});

describe('a termination', () => {
  test('that is denied for an instance which EC2 does not show yet is sent again', async () => {
    rig.proxy.configure({ policyByTags: true, lagMs: FOR_EVER });
    const failing = failureOf(create(rig.cluster(), { timeouts: { ready: '1s' } }));
    await until(() => rig.proxy.count(({ code }) => code === 'UnauthorizedOperation') >= 2);
    rig.proxy.configure({ lagMs: 0 });
    expect(outcomesOf((await failing).details.cleanup)).toEqual(['instance deleted']);
    expect(await rig.kinds()).toEqual([]);
  });

  test('that is denied is sent again if only a later read shows the instance', async () => {
    rig.proxy.configure({ lagMs: FOR_EVER });
    const endLag = () => (rig.proxy.configure({ lagMs: 0 }), true);
    rig.proxy.inject({ action: 'TerminateInstances', match: endLag, fault: 'denied' });
    const error = await failureOf(create(rig.cluster(), { timeouts: { ready: '1s' } }));
    expect(outcomesOf(error.details.cleanup)).toEqual(['instance deleted']);
  });

  test('that is denied is final if an earlier read has shown the instance', async () => {
    const cluster = rig.cluster();
    await create(cluster);
    rig.proxy.inject({ action: 'TerminateInstances', fault: 'denied' });
    expect((await failureOf(remove(cluster))).type).toBe('CleanupIncomplete');
  });

  test('fails at once on stop protection, which force does not lift', async () => {
    const cluster = rig.cluster();
    const { instanceId: InstanceId } = await create(cluster);
    await rig.aws.ec2.modifyInstanceAttribute({ InstanceId, DisableApiStop: { Value: true } });

    const error = await failureOf(remove(cluster, { force: true }));
    expect(error.message).toContain(`--instance-id ${InstanceId} --no-disable-api-stop`);
    expect([rig.proxy.count('TerminateInstances'), rig.proxy.count('ModifyInstanceAttribute')]).toEqual([1, 0]);
  });
});

test('machines in healthy zones are watched and deleted while another zone is disrupted', async () => {
  const cluster = rig.cluster();
  rig.proxy.configure({ pendingMs: FOR_EVER, shuttingDownMs: 300 });
  const [well, ill] = ['m0', 'm1'].map((name, zoneIndex) => create(cluster, { name, zoneIndex }));
  await until(() => rig.proxy.count('RunInstances') === 2);
  rig.proxy.configure({ disruptedZones: ['us-east-1b'], pendingMs: 0 });

  expect((await well).state).toBe('running');
  expect(outcomesOf(await remove(cluster))).toEqual(['instance deleted']);
  rig.proxy.configure({ disruptedZones: [] });
  expect((await ill).state).toBe('running');
});

describe('an access key', () => {
  test('that EC2 does not know is waited for, and blamed in the end', async () => {
    rig.proxy.inject({ action: 'RunInstances', fault: 'unknown-key', times: 2 });
    expect((await create(rig.cluster())).state).toBe('running');
    rig.proxy.inject({ action: 'RunInstances', fault: 'unknown-key', times: Infinity });
    expect(await failureOf(create(rig.cluster()))).toMatchObject({
      type: 'AccessDenied',
      message: expect.stringContaining("refusing the worker's access key"),
    });
  });

  test('that has expired is waited for past that time, with the reason shown', async () => {
    const expiry = rig.proxy.inject({ action: 'RunInstances', fault: 'expired', times: Infinity });
    const creating = await rig.millwright.start('createMachine', inline(rig.cluster()));
    await untilProgress(creating, /credentials/);
    const { at } = await expiry.hit;
    await until(() => rig.proxy.calls.at(-1).at - at > 4500);
    expiry.remove();
    expect((await creating.result()).state).toBe('running');
  });

  test('in a region that is not enabled fails the request, which says so', async () => {
    rig.proxy.inject({ match: ({ region }) => region === 'af-south-1', fault: 'unknown-key', times: Infinity });
    expect(await failureOf(create(rig.cluster({ region: 'af-south-1' })))).toMatchObject({
      type: 'AccessDenied',
      message: expect.stringContaining('cluster.region is not enabled'),
    });
  });

  test('that is rotated under a running worker is read again', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'rotated-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const file = join(folder, 'credentials');
    const issue = (key) => writeFileSync(file, `[default]\naws_access_key_id = ${key}\naws_secret_access_key = none\n`);
    issue('before');
    await rig.replaceWorker({ AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '', AWS_SHARED_CREDENTIALS_FILE: file });
    const cluster = rig.cluster();
    await create(cluster);

    issue('after');
    rig.proxy.configure({ unknownKeys: ['before'] });
    expect(outcomesOf(await remove(cluster))).toEqual(['instance deleted']);
    expect(rig.proxy.count(({ code }) => code === 'AuthFailure')).toBeGreaterThan(0);
  });
});
