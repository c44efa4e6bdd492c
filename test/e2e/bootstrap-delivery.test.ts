import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/limits.js';
import { userDataOf } from '../support/account.js';
import { launchesSent, outcomes, presignedUrlIn, putSource } from '../support/bootstrap-data.js';
import { cloudConfig, ignition, noise, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig();

const digest = (algorithm, data) => createHash(algorithm).update(data).digest('hex');

/** A cloud-config whose gzip ends in the middle of its last chunk. */
const filling = (chunks, chunkBytes) => cloudConfig(noise(Math.round(((chunks - 0.5) * chunkBytes) / 0.756)));

test.for([
  {
    store: 'secrets-manager',
    kind: 'secret',
    root: 'aws.cluster.x-k8s.io/',
    count: 64,
    chunkBytes: 49_152,
    read: async (SecretId) => (await rig.aws.secrets.getSecretValue({ SecretId })).SecretBinary,
  },
  {
    store: 'parameter-store',
    kind: 'parameter',
    root: '/cluster.x-k8s.io/',
    count: 128,
    chunkBytes: 3_072,
    async read(Name) {
      const { Parameter } = await rig.aws.ssm.getParameter({ Name, WithDecryption: true });
      expect(Parameter.Type).toBe('SecureString');
      return Buffer.from(Parameter.Value, 'base64');
    },
  },
])('$store takes $count chunks, which join into the data and all go on delete', async (row) => {
  const cluster = rig.cluster();
  const text = filling(row.count, row.chunkBytes);
  const { bootstrap } = await putSource(rig, row.store, text);
  await rig.markBaseline();

  const { instanceId } = await rig.millwright.createMachine(request(cluster, { store: row.store, bootstrap }));

  const settings = JSON.parse(/^\{"store".*/m.exec(await userDataOf(rig.aws, instanceId))[0]);
  expect(settings).toMatchObject({ count: row.count, sha256: digest('sha256', text) });
  expect(settings.prefix.startsWith(row.root)).toBe(true);
  const chunks = await Promise.all(
    Array.from({ length: row.count }, (_, index) => row.read(`${settings.prefix}/${index}`)),
  );
  expect(digest('sha256', gunzipSync(Buffer.concat(chunks)))).toBe(settings.sha256);

  const report = await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(outcomes(report)).toEqual(['instance deleted', ...Array(row.count).fill(`${row.kind} deleted`)]);
  expect(await rig.holdings()).toEqual([]);
});

test('the fetcher is sent to the endpoint and region that the worker uses', async () => {
  const { instanceId } = await rig.millwright.createMachine(request(rig.cluster(), { store: 'secrets-manager' }));
  expect((await userDataOf(rig.aws, instanceId)).toString()).toContain(
    `"region":"us-east-1","endpoint":"${rig.proxy.endpoint}/"`,
  );
});

test('chunks that were stored before one was refused are rolled back', async () => {
  rig.proxy.inject({ action: 'PutParameter', skip: 2, fault: { error: 'ParameterLimitExceeded' } });
  const bootstrap = { text: filling(4, 3_072) };

  const error = await failureOf(
    rig.millwright.createMachine(request(rig.cluster(), { store: 'parameter-store', bootstrap })),
  );

  expect(error).toMatchObject({ type: 'QuotaExceeded', details: { awsCode: 'ParameterLimitExceeded' } });
  expect(outcomes(error.details.cleanup).filter((outcome) => outcome === 'parameter deleted')).toHaveLength(3);
  expect(await rig.holdings()).toEqual([]);
});

describe('s3Uri', () => {
  test('delivers 8 MiB, and no clean-up touches the source', async () => {
    const cluster = rig.cluster();
    const text = ignition('x'.repeat(MAX_BOOTSTRAP_BYTES - ignition('').length));
    const { bootstrap, object } = await putSource(rig, 'a folder/bootstrap+1.ign', text);
    await rig.markBaseline();

    const { instanceId } = await rig.millwright.createMachine(request(cluster, { bootstrap }));

    const pointer = await userDataOf(rig.aws, instanceId);
    expect(pointer.toString()).toContain(`sha512-${digest('sha512', text)}`);
    expect(digest('sha512', await (await fetch(presignedUrlIn(pointer))).text())).toBe(digest('sha512', text));

    await rig.millwright.completeBootstrap({ cluster, name: 'm0' });
    await rig.millwright.deleteCluster({ cluster });
    expect(await rig.holdings()).toEqual([]);
    expect((await rig.aws.s3.headObject(object)).ContentLength).toBe(MAX_BOOTSTRAP_BYTES);
  });

  test("a source in the bucket that the engine made outlives the cluster's delete", async () => {
    const cluster = rig.cluster();
    await rig.millwright.createMachine(request(cluster));
    const source = { Bucket: cluster.s3Bucket.name, Key: 'node/m1' };
    await rig.aws.s3.putObject({ ...source, Body: ignition() });
    const s3Uri = `s3://${source.Bucket}/${source.Key}`;
    await rig.millwright.createMachine(request(cluster, { name: 'm1', bootstrap: { text: undefined, s3Uri } }));

    const { warnings } = await rig.millwright.deleteCluster({ cluster });

    expect(warnings).toEqual([expect.stringContaining(`bucket ${source.Bucket} stays`)]);
    expect(await rig.holdings()).toEqual([
      { kind: 'bucket', id: source.Bucket },
      { kind: 'object', id: s3Uri },
    ]);
  });
});

describe('a presigned URL', () => {
  const identity = () => ({ roleArn: `arn:aws:iam::${rig.account}:role/installer` });

  test.for([
    ['2h', [expect.stringMatching(/credentials expire before presignedURLDuration \(2h/)]],
    ['20m', []],
  ])('of %s, signed with credentials that last an hour, warns only if it outlasts them', async ([life, warnings]) => {
    const cluster = rig.cluster({ identity: identity(), s3Bucket: { presignedURLDuration: life } });

    const made = await rig.millwright.createMachine(request(cluster));

    expect(made.warnings).toEqual(warnings);
    expect(presignedUrlIn(await userDataOf(rig.aws, made.instanceId)).searchParams.has('X-Amz-Security-Token')).toBe(
      true,
    );
  });

  const LIFE_MS = 4000;

  function expiryOf({ userData }) {
    const signedAt = presignedUrlIn(userData).searchParams.get('X-Amz-Date');
    return Date.parse(signedAt.replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:')) + LIFE_MS;
  }

  test.for(['InsufficientInstanceCapacity', 'RequestLimitExceeded'])(
    'is signed afresh for a launch that met %s until the first one had expired',
    async (error) => {
      const cluster = rig.cluster({ s3Bucket: { presignedURLDuration: `${LIFE_MS}ms` } });
      const refusals = rig.proxy.inject({ action: 'RunInstances', times: Infinity, fault: { error } });
      const creating = rig.millwright.createMachine(request(cluster));
      await refusals.hit;
      const [first] = launchesSent(rig);
      await sleep(expiryOf(first) - Date.now());
      refusals.remove();

      const { instanceId } = await creating;

      const last = launchesSent(rig).at(-1);
      expect((await userDataOf(rig.aws, instanceId)).toString()).toBe(last.userData);
      expect(last.at).toBeGreaterThanOrEqual(expiryOf(first));
      expect(expiryOf(last)).toBeGreaterThan(last.at);
      expect(await rig.kinds()).toEqual(['bucket', 'instance', 'object']);
    },
  );

  test('is not made for Ignition with no presignedURLDuration, which needs a role instead', async () => {
    const cluster = rig.cluster({ s3Bucket: { presignedURLDuration: undefined } });

    const made = await rig.millwright.createMachine(request(cluster, { spec: { iamInstanceProfile: undefined } }));

    const { source } = JSON.parse(await userDataOf(rig.aws, made.instanceId)).ignition.config.merge[0];
    expect(await rig.holdings()).toContainEqual({ kind: 'object', id: source });
    expect(made.warnings).toContainEqual(expect.stringContaining('spec.iamInstanceProfile is not set'));
  });
});
