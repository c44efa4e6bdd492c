import { createHash, randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/core/limits.js';
import { Refusal } from '../../testing/proxy/reply.js';
import { userDataOf } from '../support/account.js';
import { launchesSent, presignedUrlIn, putSource } from '../support/bootstrap-data.js';
import { discloses, runsOn } from '../support/disclosure.js';
import { outcomesOf } from '../support/outcomes.js';
import { cloudConfig, ignition, noise, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf, until } from '../support/waiting.js';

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
  expect(settings).toMatchObject({
    count: row.count,
    sha256: digest('sha256', text),
    region: cluster.region,
    endpoint: `${rig.proxy.endpoint}/`,
  });
  expect(settings.prefix.startsWith(row.root)).toBe(true);
  const chunks = await Promise.all(
    Array.from({ length: row.count }, (_, index) => row.read(`${settings.prefix}/${index}`)),
  );
  expect(digest('sha256', gunzipSync(Buffer.concat(chunks)))).toBe(settings.sha256);

  const report = await rig.millwright.deleteMachine({ cluster, name: 'm0' });
  expect(outcomesOf(report)).toEqual(['instance deleted', ...Array(row.count).fill(`${row.kind} deleted`)]);
  expect(await rig.holdings()).toEqual([]);
});

test('chunks that were stored before one was refused are rolled back', async () => {
  rig.proxy.inject({ action: 'PutParameter', skip: 2, fault: { error: 'ParameterLimitExceeded' } });
  const bootstrap = { text: filling(4, 3_072) };

  const error = await failureOf(
    rig.millwright.createMachine(request(rig.cluster(), { store: 'parameter-store', bootstrap })),
  );

  expect(error).toMatchObject({ type: 'QuotaExceeded', details: { awsCode: 'ParameterLimitExceeded' } });
  expect(outcomesOf(error.details.cleanup).filter((outcome) => outcome === 'parameter deleted')).toHaveLength(3);
  expect(await rig.holdings()).toEqual([]);
});

describe('raw data', () => {
  const rawRequest = (cluster, bootstrap, spec = {}) =>
    request(cluster, { spec, bootstrap: { ...bootstrap, format: 'raw' } });

  test.for([
    ['TOML', Buffer.from('[settings.kubernetes]\ncluster-name = "hunter2"\n')],
    ['UTF-16 with CRLF', Buffer.from('\uFEFF<powershell>\r\necho hunter2\r\n</powershell>\r\n', 'utf16le')],
    ['gzip', gzipSync('kind: NodeConfig\n')],
    ['16,384 bytes that are not text', randomBytes(16_384)],
  ])('that is %s is the user data, byte for byte, with a warning', async ([, text]) => {
    const made = await rig.millwright.createMachine(rawRequest(rig.cluster(), { text }));

    expect((await userDataOf(rig.aws, made.instanceId)).equals(text)).toBe(true);
    expect(made.warnings).toEqual([expect.stringContaining('cannot be removed')]);
    expect(await rig.kinds()).toEqual(['instance']);
  });

  test("comes unchanged from s3Uri, with the settings that CAPA's users write for it", async () => {
    const data = gzipSync('version: v1alpha1\r\n');
    const { bootstrap } = await putSource(rig, 'talos.gz', data);
    const spec = { cloudInit: { insecureSkipSecretsManager: true }, uncompressedUserData: true };

    const made = await rig.millwright.createMachine(rawRequest(rig.cluster(), bootstrap, spec));

    expect(await userDataOf(rig.aws, made.instanceId)).toEqual(data);
  });

  test('is sealed on its way', async () => {
    const marker = noise(16);
    const { instanceId } = await rig.millwright.createMachine(
      rawRequest(rig.cluster(), { text: `token = "${marker}"` }),
    );

    const recorded = [await runsOn(rig), rig.worker.log()];
    expect(discloses(recorded, instanceId)).toBe(true);
    expect(discloses(recorded, marker)).toBe(false);
  });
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
    ['1h', []],
    ['20m', []],
  ])('of %s, signed with credentials that last an hour, warns only if it outlasts them', async ([life, warnings]) => {
    const cluster = rig.cluster({ identity: identity(), s3Bucket: { presignedURLDuration: life } });

    const made = await rig.millwright.createMachine(request(cluster));

    expect(made.warnings).toEqual(warnings);
    expect(presignedUrlIn(await userDataOf(rig.aws, made.instanceId)).searchParams.has('X-Amz-Security-Token')).toBe(
      true,
    );
  });

  const LIFE_MS = 6000;

  function expiryOf({ userData }) {
    const signedAt = presignedUrlIn(userData).searchParams.get('X-Amz-Date');
    return Date.parse(signedAt.replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:')) + LIFE_MS;
  }

  test('is signed afresh for a launch that had no capacity, or was throttled, until the first one died', async () => {
    const cluster = rig.cluster({ s3Bucket: { presignedURLDuration: `${LIFE_MS}ms` } });
    const launchesOf = (name) => launchesSent(rig).filter(({ userData }) => userData.includes(`/${name}/`));

    async function createAfter(code, name) {
      async function refuseOnceExpired() {
        await until(() => Date.now() > expiryOf(launchesOf(name)[0]));
        throw new Refusal(code);
      }
      const match = ({ params }) => Object.values(params).includes(name);
      rig.proxy.inject({ action: 'RunInstances', match, fault: { before: refuseOnceExpired } });

      const { instanceId } = await rig.millwright.createMachine(request(cluster, { name }));

      const [first, second] = launchesOf(name);
      expect((await userDataOf(rig.aws, instanceId)).toString()).toBe(second.userData);
      expect(second.at).toBeGreaterThan(expiryOf(first));
      expect(second.at).toBeLessThan(expiryOf(second));
    }

    await Promise.all([
      createAfter('InsufficientInstanceCapacity', 'no-capacity'),
      createAfter('RequestLimitExceeded', 'throttled'),
    ]);
    expect(await rig.kinds()).toEqual(['bucket', 'instance', 'instance', 'object', 'object']);
  });
});

test("with no presignedURLDuration the pointer has an s3:// address, beside the spec's settings", async () => {
  const cluster = rig.cluster({ s3Bucket: { presignedURLDuration: undefined } });
  const proxy = { httpsProxy: 'http://proxy.example:3128', noProxy: ['.internal'] };
  const settings = { version: '3.4', proxy, tls: { certificateAuthorities: ['data:,ca'] } };
  const spec = { ignition: settings, iamInstanceProfile: undefined };

  const made = await rig.millwright.createMachine(request(cluster, { spec }));

  const { id: source } = (await rig.holdings()).find(({ kind }) => kind === 'object');
  expect(JSON.parse(await userDataOf(rig.aws, made.instanceId)).ignition).toEqual({
    version: '3.4.0',
    config: { merge: [{ source, verification: { hash: `sha512-${digest('sha512', ignition())}` } }] },
    proxy,
    security: { tls: { certificateAuthorities: [{ source: 'data:,ca' }] } },
  });
  expect(made.warnings).toEqual([expect.stringContaining('spec.iamInstanceProfile is not set')]);
});
