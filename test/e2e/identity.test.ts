import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DescribeRegionsCommand } from '@aws-sdk/client-ec2';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { presign } from '../../activities/stores/s3.js';
import { awsAt, REGION } from '../support/account.js';
import { sessionsAt } from '../support/direct-engine.js';
import { outcomesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';
import { sent } from '../support/wire.js';

const rig = useRig();

const role = (name, externalId) => ({ roleArn: `arn:aws:iam::${rig.account}:role/${name}`, externalId });
const signersOf = (calls) => [...new Set(calls.map(({ accessKeyId }) => accessKeyId))];

afterEach(() => vi.useRealTimers());

describe('a cluster with an identity', () => {
  test('has its role assumed once, and every other call and the presigned URL signed by it', async () => {
    const cluster = rig.cluster({ identity: role('installer', 'shibboleth') });
    await rig.millwright.createMachine(request(cluster));
    await rig.millwright.deleteCluster({ cluster });

    const [assumption, ...others] = rig.proxy.calls;
    expect(assumption).toMatchObject({
      action: 'AssumeRole',
      accessKeyId: rig.settings.AWS_ACCESS_KEY_ID,
      params: { RoleArn: cluster.identity.roleArn, ExternalId: 'shibboleth' },
    });
    expect(signersOf(others)).toEqual([expect.stringMatching(/^ASIA/)]);
    expect(atob(sent(others, 'RunInstances')[0].UserData)).toContain(`X-Amz-Credential=${signersOf(others)[0]}`);
    expect(await rig.kinds()).toEqual([]);
  });

  test("fails by name if the role is denied, never falls back on the worker's own, and works once allowed", async () => {
    const machine = request(rig.cluster({ identity: role('forbidden') }), { store: 'ignition-inline' });
    const denial = rig.proxy.inject({ action: 'AssumeRole', fault: 'denied', times: Infinity });
    const error = await failureOf(rig.millwright.createMachine(machine));

    expect(error).toMatchObject({ type: 'AccessDenied', message: expect.stringContaining('sts:AssumeRole') });
    expect(rig.proxy.calls.filter(({ action }) => action !== 'AssumeRole')).toEqual([]);
    denial.remove();
    expect((await rig.millwright.createMachine(machine)).state).toBe('running');
  });

  test('assumes the role again when AWS says that the credentials have expired', async () => {
    rig.proxy.inject({ action: 'RunInstances', fault: 'expired' });
    await rig.millwright.createMachine(
      request(rig.cluster({ identity: role('revoked') }), { store: 'ignition-inline' }),
    );
    expect(signersOf(rig.proxy.calls.filter(({ action }) => action === 'RunInstances'))).toHaveLength(2);
    expect(await rig.kinds()).toEqual(['instance']);
  });

  test('renews the credentials halfway through their life, for calls and presigned URLs alike', async () => {
    const aws = await sessionsAt(rig.proxy.endpoint).open({ region: REGION, identity: role('long-lived') });
    const startedAt = Date.now();
    async function signersAfter(minutes) {
      vi.setSystemTime(startedAt + minutes * 60_000);
      await aws.clients.ec2.send(new DescribeRegionsCommand({}));
      const url = new URL(await presign(aws, { bucket: 'data', key: 'config' }, 60_000));
      return [rig.proxy.calls.at(-1).accessKeyId, url.searchParams.get('X-Amz-Credential').split('/')[0]];
    }

    const [first] = await signersAfter(0);
    expect(await signersAfter(25)).toEqual([first, first]);
    const [renewed, presigner] = await signersAfter(35);
    expect([renewed === first, presigner]).toEqual([false, renewed]);
    expect(rig.proxy.count('AssumeRole')).toBe(2);
  });
});

describe('a presigned URL', () => {
  const OBJECT = { bucket: 'data', key: 'config' };
  const HOUR = 3_600_000;
  const signerOf = (url) => new URL(url).searchParams.get('X-Amz-Credential').split('/')[0];

  test('carries no checksum', async () => {
    const aws = await sessionsAt(rig.proxy.endpoint).open({ region: REGION });
    expect(await presign(aws, OBJECT, HOUR)).not.toMatch(/checksum/i);
  });

  test('is signed by a new session of the role, if that would last longer', async () => {
    const aws = await sessionsAt(rig.proxy.endpoint).open({ region: REGION, identity: role('signer') });
    const first = signerOf(await presign(aws, OBJECT, HOUR));
    expect(rig.proxy.count('AssumeRole')).toBe(1);
    vi.setSystemTime(Date.now() + HOUR / 3);
    expect(signerOf(await presign(aws, OBJECT, HOUR / 2))).toBe(first);
    expect(signerOf(await presign(aws, OBJECT, HOUR))).not.toBe(first);
  });

  test("has the worker's own credentials asked for again when they would not last, but not every time", async () => {
    const folder = mkdtempSync(join(tmpdir(), 'credentials-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const issue = (AccessKeyId, lifeMs) =>
      writeFileSync(
        join(folder, 'issued'),
        JSON.stringify({ Version: 1, AccessKeyId, SecretAccessKey: 'none', Expiration: new Date(Date.now() + lifeMs) }),
      );
    writeFileSync(join(folder, 'config'), `[default]\ncredential_process = cat ${join(folder, 'issued')}\n`);
    const sessions = sessionsAt(rig.proxy.endpoint);
    vi.stubEnv('AWS_ACCESS_KEY_ID', undefined);
    vi.stubEnv('AWS_CONFIG_FILE', join(folder, 'config'));

    issue('fading', HOUR / 10);
    const aws = await sessions.open({ region: REGION });
    issue('fresh', HOUR);
    expect(signerOf(await presign(aws, OBJECT, 60_000))).toBe('fading');
    expect(signerOf(await presign(aws, OBJECT, HOUR))).toBe('fresh');
    issue('needless', HOUR);
    expect(signerOf(await presign(aws, OBJECT, 2 * HOUR))).toBe('fresh');
  });
});

test.each([
  ['cn-north-1', 'aws-cn'],
  ['us-gov-west-1', 'aws-us-gov'],
])('in %s, the bucket is made there and its policy has %s ARNs', async (region, partition) => {
  const { ec2, s3 } = awsAt(rig.proxy.directEndpoint, region);
  const [{ SubnetId }] = (await ec2.describeSubnets({})).Subnets;
  const s3Bucket = {
    presignedURLDuration: undefined,
    controlPlaneIAMInstanceProfile: 'masters',
    nodesIAMInstanceProfiles: ['a', 'b'],
  };
  const identity = { roleArn: `arn:${partition}:iam::${rig.account}:role/installer` };
  const cluster = rig.cluster({ region, identity, subnets: [{ id: SubnetId }], securityGroups: undefined, s3Bucket });
  const Bucket = cluster.s3Bucket.name;
  const roles = (...names) => ({ AWS: names.map((name) => `arn:${partition}:iam::${rig.account}:role/${name}`) });

  const machine = await rig.millwright.createMachine(request(cluster, { spec: { iamInstanceProfile: 'a' } }));
  expect(machine.providerID).toMatch(`aws:///${region}`);
  expect((await s3.getBucketLocation({ Bucket })).LocationConstraint).toBe(region);
  expect(JSON.parse((await s3.getBucketPolicy({ Bucket })).Policy).Statement).toMatchObject([
    { Principal: roles('masters'), Resource: `arn:${partition}:s3:::${Bucket}/control-plane/*` },
    { Principal: roles('a', 'b'), Resource: `arn:${partition}:s3:::${Bucket}/node/*` },
  ]);

  const report = await rig.millwright.deleteCluster({ cluster });
  expect(outcomesOf(report)).toEqual(['instance deleted', 'object deleted', 'bucket deleted']);
  expect(new Set(rig.proxy.calls.map((call) => call.region))).toEqual(new Set([region]));
});
