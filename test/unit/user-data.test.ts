import { createHash, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { SSMClient } from '@aws-sdk/client-ssm';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { CHUNK_STORES } from '../../activities/stores/index.js';
import { type FetcherOptions, fetcherUserData, includeOnceUserData } from '../../bootstrap/cloud-init.js';
import { checkDelivery } from '../../bootstrap/delivery.js';
import { ignitionPointer } from '../../bootstrap/ignition.js';
import { type Payload, readPayload } from '../../bootstrap/payload.js';
import { MAX_USER_DATA_BYTES } from '../../contract/core/limits.js';

vi.setConfig({ testTimeout: 30_000 });

const ignition = (version: string): Payload => ({
  format: 'ignition',
  data: Buffer.from(JSON.stringify({ ignition: { version } })),
  ignitionVersion: version,
  warnings: [],
});
const digest = (algorithm: string, data: Buffer) => createHash(algorithm).update(data).digest('hex');

describe('an Ignition pointer', () => {
  const source = 'https://bucket.example/node/a?X-Amz-Signature=abc&X-Amz-Expires=60';
  const proxy = { httpProxy: 'http://proxy.example', httpsProxy: 'https://proxy.example', noProxy: ['.internal'] };
  const tls = { certificateAuthorities: ['data:,one', 'data:,two'] };
  const pointer = (payloadVersion: string, options: object = {}) =>
    JSON.parse(ignitionPointer({ payload: ignition(payloadVersion), source, ...options }).toString()).ignition;

  test.each([
    ['2.2.0', undefined, '2.2.0', 'append'],
    ['2.2.0', '2.3', '2.3.0', 'append'],
    ['3.2.0', undefined, '3.2.0', 'merge'],
    ...[0, 1, 2, 3, 4, 5, 6].map((minor) => ['3.2.0', `3.${minor}`, `3.${minor}.0`, 'merge']),
  ] as [string, string | undefined, string, string][])(
    'for a %s config and spec version %s is %s and uses %s',
    (payloadVersion, version, expected, verb) => {
      const hash = `sha512-${digest('sha512', ignition(payloadVersion).data)}`;
      expect(pointer(payloadVersion, { version })).toEqual({
        version: expected,
        config: { [verb]: [{ source, verification: { hash } }] },
      });
    },
  );

  test('carries the proxy, and each certificate authority once', () => {
    const repeated = { certificateAuthorities: [...tls.certificateAuthorities, 'data:,one'] };
    expect(pointer('3.1.0', { proxy, tls: repeated })).toMatchObject({
      proxy,
      security: { tls: { certificateAuthorities: [{ source: 'data:,one' }, { source: 'data:,two' }] } },
    });
  });

  test('treats an empty proxy and an empty list of authorities as none', () => {
    const empty = { proxy: { httpProxy: '', noProxy: [] }, tls: { certificateAuthorities: [] } };
    expect(pointer('2.0.0', empty)).toEqual(pointer('2.0.0'));
  });

  test.each([
    ['3.2.0', { version: '2.3' }, /^spec.ignition.version: is 2.3, but the config is version 3.2.0/],
    ['2.3.0', { version: '3.4' }, /^spec.ignition.version: is 3.4, but the config is version 2.3.0/],
    ['3.2.0', { version: '3.7' }, /^spec.ignition.version: must be/],
    ['3.0.0', { proxy }, /^spec.ignition.proxy: needs Ignition spec 3.1.0/],
    ['3.2.0', { version: '3.0', proxy }, /^spec.ignition.proxy: needs Ignition spec 3.1.0/],
    ['2.1.0', { tls }, /^spec.ignition.tls: needs Ignition spec 2.2.0/],
  ])('for a %s config refuses %j', (payloadVersion, options, message) => {
    expect(() => pointer(payloadVersion, options)).toThrow(message);
  });
});

describe('the fetcher', () => {
  const source = readFileSync(new URL('../../bootstrap/fetcher.py', import.meta.url), 'utf8');
  const options: FetcherOptions = {
    store: 'secrets-manager',
    prefix: `aws.cluster.x-k8s.io/millwright/${'c'.repeat(253)}/${'m'.repeat(253)}/0123456789abcdef`,
    count: 64,
    data: Buffer.from('#!/bin/sh\necho hunter2\n'),
    region: 'cn-north-1',
    endpoint: 'https://secretsmanager.cn-north-1.amazonaws.com.cn',
  };

  test('fits in user data with room to spare, is the same every time and does not hold the data', () => {
    const userData = fetcherUserData(options);
    expect(userData.length).toBeLessThan(MAX_USER_DATA_BYTES - 2048);
    expect(fetcherUserData(options)).toEqual(userData);
    expect(userData.toString()).not.toContain('hunter2');
  });

  test.each([
    ['secrets-manager', { region: 'eu-west-1' }, 'https://secretsmanager.eu-west-1.amazonaws.com/'],
    ['secrets-manager', { region: 'cn-north-1' }, 'https://secretsmanager.cn-north-1.amazonaws.com.cn/'],
    ['ssm-parameter-store', { region: 'us-iso-east-1' }, 'https://ssm.us-iso-east-1.c2s.ic.gov/'],
    [
      'ssm-parameter-store',
      { region: 'us-east-1', useFipsEndpoint: true },
      'https://ssm-fips.us-east-1.amazonaws.com/',
    ],
    ['ssm-parameter-store', { region: 'us-east-1', endpoint: 'https://a.example:8443/b' }, 'https://a.example:8443/b/'],
  ])('is pointed at %s with %j by an address that takes no call to find', async (store, settings, expected) => {
    const config = {
      ...settings,
      ignoreConfiguredEndpointUrls: true,
      credentials: { accessKeyId: 'tester', secretAccessKey: 'none' },
      requestHandler: { handle: () => Promise.reject(new Error('Nothing may be sent')) },
    };
    const offline = { secrets: new SecretsManagerClient(config), ssm: new SSMClient(config) };
    expect(await CHUNK_STORES[store].endpoint({ clients: { offline } })).toBe(expected);
  });

  test('is sent unchanged whatever its settings hold, which follow as ASCII JSON', () => {
    const hostile = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('\n--millwright--\n', '"""', '$&', '\\'));
    fc.assert(
      fc.property(hostile, hostile, (prefix, endpoint) => {
        const userData = fetcherUserData({ ...options, prefix, endpoint });
        const [, , code, settings = '', end] = userData
          .toString()
          .split(/\n--millwright(?:\nContent-Type: .*\n\n|--\n)/);
        const { data, ...expected } = { ...options, prefix, endpoint };

        expect(code).toBe(source);
        expect(JSON.parse(settings)).toEqual({ ...expected, sha256: digest('sha256', data) });
        expect(end).toBe('');
        expect(userData.every((byte) => byte < 0x80)).toBe(true);
      }),
    );
  });
});

test('an include starts with the literal line that makes cloud-init cache it', () => {
  expect(includeOnceUserData('https://bucket.example/a?b=c').toString()).toBe(
    '#include-once\nhttps://bucket.example/a?b=c\n',
  );
});

describe('the check of a delivery', () => {
  const payload = (format, data): Payload => ({ ...ignition('3.2.0'), format, data: Buffer.from(data) });
  const script = payload('cloud-init', '#!/bin/sh\ntrue\n');
  const inline = { cloudInit: { insecureSkipSecretsManager: true } };
  const inlineIgnition = { ignition: { storageType: 'UnencryptedUserData' } };
  const backend = (secureSecretsBackend) => ({ cloudInit: { secureSecretsBackend } });

  test('gzips inline data only on request, and the same way every time', () => {
    expect(checkDelivery(script, inline).userData).toEqual(script.data);
    const compressed = checkDelivery(script, { ...inline, uncompressedUserData: false }).userData;
    expect(gunzipSync(compressed)).toEqual(script.data);
    expect(compressed.readUInt32LE(4), 'the time stamp in the gzip header').toBe(0);
  });

  test('never gzips Ignition', () => {
    const spec = { ...inlineIgnition, uncompressedUserData: false };
    expect(checkDelivery(ignition('3.2.0'), spec).userData).toEqual(ignition('3.2.0').data);
  });

  test.each([
    ['cloud-init', inline, 'Remove insecureSkipSecretsManager'],
    ['ignition', inlineIgnition, 'Use spec.ignition.storageType'],
    ['raw', {}, 'Raw data has no other store'],
  ])('takes 16,384 bytes of %s inline, and refuses one more with the size and the way out', (format, spec, wayOut) => {
    expect(checkDelivery(payload(format, Buffer.alloc(16_384)), spec).userData).toHaveLength(16_384);
    expect(() => checkDelivery(payload(format, Buffer.alloc(16_385)), spec)).toThrow(
      `bootstrap: the instance's user data would be 16385 bytes, and EC2 takes 16384. ${wayOut}`,
    );
  });

  test('refuses what its store cannot hold, and a pointer that cannot fit', () => {
    const large = payload('cloud-init', randomBytes(400_000));
    expect(checkDelivery(large, {})).toEqual({ store: 'secrets-manager', chunkCount: 9, warnings: [] });
    expect(() => checkDelivery(large, backend('ssm-parameter-store'))).toThrow('128 chunks');
    const tls = { certificateAuthorities: ['data:,'.padEnd(16_384, 'a')] };
    expect(() => checkDelivery(ignition('3.2.0'), { ignition: { tls } })).toThrow('certificateAuthorities');
  });

  test('lets a NodeConfig go nowhere but into the user data, even beside a part that is repaired', async () => {
    const part = 'Content-Type: Application/Node.EKS.AWS\n\nkind: NodeConfig\n';
    const text = `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n--b\n${part}\n--b\n\n#!/bin/é\n--b--\n`;
    const nodeConfig = await readPayload('cloud-init', Buffer.from(text));

    for (const spec of [{}, backend('ssm-parameter-store'), backend('s3')]) {
      expect(() => checkDelivery(nodeConfig, spec)).toThrow(/NodeConfig.*insecureSkipSecretsManager.*"raw"/);
    }
    const { userData, warnings } = checkDelivery(nodeConfig, inline);
    expect(userData.toString()).toContain(`--b\n${part}\n--b\n`);
    expect(warnings).toEqual([]);
  });
});
