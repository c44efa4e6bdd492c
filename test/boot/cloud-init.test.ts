import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test, type TestContext } from 'vitest';
import type { MachineSpec } from '../../client/index.js';
import { cloudInitGuest } from './cloud-init.js';
import { type Engine, startEngine } from './engine.js';
import type { Fault } from './gateway.js';
import { Guest } from './guest.js';
import { type Image, IMAGES } from './images.js';
import {
  cloudConfig,
  type CloudInitPayload,
  jinja,
  largeScript,
  multipart,
  savedOnWindows,
  script,
  SECRET,
} from './payloads.js';
import { storedChunks } from './stored-chunks.js';

const STORES = {
  'secrets-manager': {},
  'ssm-parameter-store': { cloudInit: { secureSecretsBackend: 'ssm-parameter-store' } },
  s3: { cloudInit: { secureSecretsBackend: 's3' } },
  inline: { cloudInit: { insecureSkipSecretsManager: true } },
  'gzipped inline': { cloudInit: { insecureSkipSecretsManager: true }, uncompressedUserData: false },
} satisfies Record<string, Partial<MachineSpec>>;

type Store = keyof typeof STORES;

const CHUNK_STORES = [
  { store: 'secrets-manager', threeChunks: largeScript(120_000) },
  { store: 'ssm-parameter-store', threeChunks: largeScript(7_500) },
] as const;

let engine: Engine;
beforeAll(async () => void (engine = await startEngine()));
afterAll(() => engine.stop());

/** Creates a machine through the engine, and gives its user data to a guest that is ready to boot. */
async function launch(context: TestContext, image: Image, store: Store, payload: CloudInitPayload, roleLateBy = 0) {
  const machine = await engine.createMachine(STORES[store], { format: 'cloud-init', text: payload.text });
  const role = engine.gateway.newRole();
  return { ...machine, ...(await cloudInitGuest(context, { ...machine, image, payload, role, roleLateBy })) };
}

describe.for(IMAGES)('cloud-init $cloudInit', { concurrent: true }, (image) => {
  test('is the version in the image', async ({ onTestFinished }) => {
    const guest = new Guest(image);
    onTestFinished(() => guest.destroy());
    expect((await guest.run('cloud-init --version')).output).toContain(` ${image.cloudInit}.`);
  });

  describe.for(CHUNK_STORES)('with the fetcher and $store', ({ store, threeChunks }) => {
    test('a missing chunk fails the boot, and so does a reboot that could have had it', async (context) => {
      const machine = await launch(context, image, store, threeChunks);
      const [first, second] = await storedChunks(engine, store, machine.name);
      await second!.remove();

      await machine.expectToFail(
        `${store === 'secrets-manager' ? 'GetSecretValue' : 'GetParameter'} of ${second!.name} failed`,
      );
      expect((await storedChunks(engine, store, machine.name)).map(({ name }) => name)).toContain(first!.name);

      const callsAtFirstBoot = machine.role.calls.length;
      await machine.expectToFail('the first boot did not get it');
      expect(machine.role.calls).toHaveLength(callsAtFirstBoot);
    });

    test('waits out a late role and a bad network, joins the chunks and deletes them', async (context) => {
      const machine = await launch(context, image, store, threeChunks, 2);
      expect(await storedChunks(engine, store, machine.name)).toHaveLength(3);
      const faults: (Fault | undefined)[] = [
        undefined,
        'reset',
        'ThrottlingException',
        undefined,
        'AccessDeniedException',
        'InternalServiceError',
        undefined,
        'ThrottlingException',
      ];
      const expected = [...faults, undefined, undefined, undefined];
      machine.role.fault = () => faults.shift();

      await machine.expectToBoot();

      expect(machine.metadata.roleStatuses.filter((status) => status !== 200)).toEqual([404, 404]);
      expect(machine.role.calls.map(({ refusal }) => refusal)).toEqual(expected);
      expect(machine.guest.mode(`/var/lib/cloud/instances/${machine.instanceId}/millwright-user-data`)).toBe(0o600);
      expect(await storedChunks(engine, store, machine.name)).toEqual([]);
      expect(await machine.completeBootstrap()).not.toContain('left-behind');
    });
  });

  describe.for(['secrets-manager', 'ssm-parameter-store', 's3', 'inline'] as const)('from %s', (store) => {
    test.for([
      { name: 'a cloud-config', payload: cloudConfig },
      { name: 'a jinja template', payload: jinja },
      { name: 'a script', payload: script },
    ])('applies $name', async ({ payload }, context) => {
      const machine = await launch(context, image, store, payload);
      expect(machine.userData.includes(SECRET)).toBe(store === 'inline');
      await machine.expectToBoot();
    });

    test('applies MIME, and boots again once the data is gone', async (context) => {
      const machine = await launch(context, image, store, multipart);
      await machine.expectToBoot();
      expect(machine.guest.mode('/etc/join-token')).toBe(0o600);

      expect(await machine.completeBootstrap()).not.toContain('left-behind');
      const callsAtFirstBoot = machine.role.calls.length;
      await machine.expectToBoot({ ...multipart.files, '/root/every-boot': 'boot\nboot\n' });
      expect(machine.role.calls).toHaveLength(callsAtFirstBoot);
    });
  });

  test('reports an error when its object has left the bucket', async (context) => {
    const machine = await launch(context, image, 's3', script);
    expect(await machine.completeBootstrap()).toEqual(['deleted']);
    const { status, log } = await machine.boot();
    expect(status, log).toBe('error');
    expect(log).toContain('404');
  });

  test('applies gzipped inline data', async (context) => {
    const machine = await launch(context, image, 'gzipped inline', cloudConfig);
    expect(machine.userData.toString('hex', 0, 2)).toBe('1f8b');
    await machine.expectToBoot();
  });

  test.for([
    { name: 'a cloud-config', store: 'inline', payload: savedOnWindows(cloudConfig, 'utf8') },
    { name: 'MIME', store: 'secrets-manager', payload: savedOnWindows(multipart, 'utf8') },
    { name: 'a template in UTF-16', store: 's3', payload: savedOnWindows(jinja, 'utf16le') },
  ] as const)('applies $name with a byte-order mark and CRLF from $store', async ({ store, payload }, context) => {
    const machine = await launch(context, image, store, payload);
    expect(machine.warnings).toContainEqual(expect.stringContaining('CRLF'));
    await machine.expectToBoot();
  });

  test('the fetcher refuses data that was changed in the store', async (context) => {
    const machine = await launch(context, image, 'secrets-manager', script);
    const [chunk] = await storedChunks(engine, 'secrets-manager', machine.name);
    await chunk!.overwrite(gzipSync('#!/bin/sh\necho changed > /root/script\n'));
    await machine.expectToFail('its SHA-256 digest is not the one');
  });

  test('the fetcher uses a proxy for the store alone, and boots with a role that may not delete', async (context) => {
    const machine = await launch(context, image, 'secrets-manager', script);
    machine.role.fault = (action) => (action === 'DeleteSecret' ? 'AccessDeniedException' : undefined);

    // cloud-init's own client needs this to find its metadata. The fetcher's does not read a range, so it gets no help.
    await machine.expectToBoot(script.files, { http_proxy: engine.gateway.endpoint, no_proxy: '127.0.0.0/8' });

    expect(machine.metadata.roleStatuses).toEqual([200, 200]);
    expect(machine.role.calls).toEqual([
      { action: 'GetSecretValue', proxied: true },
      { action: 'DeleteSecret', proxied: true, refusal: 'AccessDeniedException' },
    ]);
    expect(await machine.completeBootstrap()).toEqual(['deleted']);
  });
});
