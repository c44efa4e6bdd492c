import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import {
  CreateBucketCommand,
  HeadObjectCommand,
  ListObjectVersionsCommand,
  PutBucketVersioningCommand,
  PutObjectCommand,
} from '@aws-sdk/client-s3';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ignitionPointer } from '../../bootstrap/ignition.js';
import { readPayload } from '../../bootstrap/payload.js';
import { type Engine, startEngine } from './engine.js';
import { Guest } from './guest.js';
import { bootIgnition } from './ignition.js';
import { TRIXIE } from './images.js';
import { SECRET } from './payloads.js';
import { listen } from './server.js';

const UNIT = '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n';

function config(version = '3.2.0', token = SECRET) {
  const file = { path: '/etc/join-token', mode: 0o600, contents: { source: `data:,${token}` } };
  const content = {
    ignition: { version },
    passwd: { users: [{ name: 'core', sshAuthorizedKeys: ['ssh-ed25519 AAAA'] }] },
    storage: { files: [file] },
    systemd: { units: [{ name: 'join.service', enabled: true, contents: UNIT }] },
  };
  return JSON.stringify(content, null, 2);
}

function objectOf(pointer: Buffer) {
  const { pathname } = new URL(JSON.parse(pointer.toString()).ignition.config.merge[0].source);
  const [, Bucket, ...key] = decodeURIComponent(pathname).split('/');
  return { Bucket, Key: key.join('/') };
}

async function boot(userData: Buffer) {
  const guest = new Guest(TRIXIE);
  onTestFinished(() => guest.destroy());
  return { guest, ...(await bootIgnition(guest, userData)) };
}

async function expectToBoot(userData: Buffer, token = SECRET) {
  const { guest, succeeded, output } = await boot(userData);
  expect(succeeded, output).toBe(true);
  expect(guest.read('/etc/join-token') === token, 'the file holds the token').toBe(true);
  expect(guest.mode('/etc/join-token')).toBe(0o600);
  expect(guest.read('/etc/passwd')).toContain('\ncore:');
  expect(guest.read('/home/core/.ssh/authorized_keys.d/ignition')).toBe('ssh-ed25519 AAAA\n');
  expect(guest.read('/etc/systemd/system/join.service')).toBe(UNIT);
}

async function expectToFail(userData: Buffer, cause: string) {
  const { guest, succeeded, output } = await boot(userData);
  expect(succeeded).toBe(false);
  expect(output).toContain(cause);
  expect(guest.read('/etc/join-token')).toBeUndefined();
}

describe('Ignition, on a machine from the engine', () => {
  let engine: Engine;
  beforeAll(async () => void (engine = await startEngine()));
  afterAll(() => engine.stop());

  async function versionsOf(pointer: Buffer) {
    const { Bucket, Key } = objectOf(pointer);
    const listed = await engine.aws.s3.send(new ListObjectVersionsCommand({ Bucket, Prefix: Key }));
    return [...(listed.Versions ?? []), ...(listed.DeleteMarkers ?? [])];
  }

  test.each(['3.0', '3.1', '3.2', '3.3'] as const)('follows a %s pointer to the bucket', async (version) => {
    const { userData } = await engine.createMachine(
      { ignition: { version } },
      { format: 'ignition', text: config(`${version}.0`) },
    );
    expect(userData.toString()).not.toContain(SECRET);
    await expectToBoot(userData);
  });

  test('reads inline data, which is not gzipped even when the spec asks', async () => {
    const spec = { ignition: { storageType: 'UnencryptedUserData' }, uncompressedUserData: false } as const;
    await expectToBoot((await engine.createMachine(spec, { format: 'ignition', text: config() })).userData);
  });

  test.each([
    ['ClusterObjectStore', 'utf16le'],
    ['UnencryptedUserData', 'utf8'],
  ] as const)(
    'reads a config from %s that was saved in %s with a byte-order mark and CRLF',
    async (storageType, encoding) => {
      const text = Buffer.from(`\uFEFF${config().replaceAll('\n', '\r\n')}`, encoding);
      await expectToBoot(
        (await engine.createMachine({ ignition: { storageType } }, { format: 'ignition', text })).userData,
      );
    },
  );

  test("gets 4 MB sent by s3Uri, and the caller's object stays", async () => {
    const token = randomBytes(2_000_000).toString('hex');
    const object = { Bucket: 'installer', Key: 'bootstrap.ign' };
    const CreateBucketConfiguration = { LocationConstraint: 'eu-west-1' } as const;
    await engine.aws.s3.send(new CreateBucketCommand({ Bucket: object.Bucket, CreateBucketConfiguration }));
    await engine.aws.s3.send(new PutObjectCommand({ ...object, Body: config('3.2.0', token) }));

    const machine = await engine.createMachine({}, { format: 'ignition', s3Uri: 's3://installer/bootstrap.ign' });
    await expectToBoot(machine.userData, token);

    await machine.completeBootstrap();
    expect((await engine.aws.s3.send(new HeadObjectCommand(object))).ContentLength).toBeGreaterThan(token.length);
  });

  test('refuses an object that was changed in the bucket', async () => {
    const { userData } = await engine.createMachine({}, { format: 'ignition', text: config() });
    await engine.aws.s3.send(new PutObjectCommand({ ...objectOf(userData), Body: config('3.2.0', 'changed') }));
    await expectToFail(userData, 'hash verification failed');
  });

  test('cannot get the config after its ttl', async () => {
    const { userData } = await engine.createMachine({}, { format: 'ignition', text: config(), ttl: '1s' });
    await expect.poll(() => versionsOf(userData), { timeout: 30_000 }).toEqual([]);
    await expectToFail(userData, 'resource not found');
  });

  test('cannot get the config after completeBootstrap, of which a versioned bucket keeps no version', async () => {
    const { Bucket } = objectOf((await engine.createMachine({}, { format: 'ignition', text: config() })).userData);
    await engine.aws.s3.send(
      new PutBucketVersioningCommand({ Bucket, VersioningConfiguration: { Status: 'Enabled' } }),
    );
    const machine = await engine.createMachine({}, { format: 'ignition', text: config() });
    expect(await versionsOf(machine.userData)).toHaveLength(1);

    expect(await machine.completeBootstrap()).toEqual(['deleted']);

    expect(await versionsOf(machine.userData)).toEqual([]);
    await expectToFail(machine.userData, 'resource not found');
  });
});

// These need a source that the emulator cannot be: Ignition skips the proxy for loopback, and moto has no TLS.
describe('Ignition, on a pointer', async () => {
  const payload = await readPayload('ignition', Buffer.from(config()));

  test('trusts its certificate authority', async () => {
    const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout -';
    const pem = execFileSync('openssl', request.split(' '), { stdio: 'pipe', encoding: 'utf8' });
    const certificate = pem.slice(pem.indexOf('-----BEGIN CERTIFICATE'));
    const bucket = await listen(
      createTlsServer({ key: pem, cert: certificate }, (_request, response) => response.end(payload.data)),
    );
    onTestFinished(bucket.close);

    const tls = { certificateAuthorities: [`data:text/plain;base64,${Buffer.from(certificate).toString('base64')}`] };
    await expectToBoot(ignitionPointer({ payload, source: `https://${bucket.address}/config`, tls }));
  });

  test('goes through its proxy', async () => {
    const asked: unknown[] = [];
    const proxy = await listen(
      createServer(({ url }, response) => {
        asked.push(url);
        response.end(payload.data);
      }),
    );
    onTestFinished(proxy.close);

    const source = 'http://bucket.invalid/config';
    await expectToBoot(ignitionPointer({ payload, source, proxy: { httpProxy: `http://${proxy.address}` } }));
    expect(asked).toEqual([source]);
  });
});
