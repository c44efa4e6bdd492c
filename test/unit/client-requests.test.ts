import { randomBytes } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { summaryFor, workflowIdFor } from '../../client/run-names.js';
import { prepareRequest } from '../../client/prepare.js';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/core/limits.js';
import { parseRequest } from '../../contract/validation/index.js';
import { generateKey, parseKeys } from '../../sealing/keys.js';
import { unseal } from '../../sealing/seal.js';
import { BOOTSTRAP, CLUSTER, MACHINE, REQUEST, SPEC } from '../fixtures/manifests.js';

const KEY = generateKey();

const withText = (text: string | Uint8Array) => ({ ...BOOTSTRAP, text });
const opened = (sealed = '') => unseal(sealed, parseKeys(KEY));

describe('sealing', () => {
  test.each([['#cloud-config\n# é\n'], [new Uint8Array([0x1f, 0x8b, 0xff, 0])]])('%j leaves sealed', async (text) => {
    const input = { ...REQUEST, bootstrap: { ...withText(text), ttl: '5m' } };
    const { bootstrap } = await prepareRequest('createMachine', input, KEY);

    expect(bootstrap).toEqual({ format: 'cloud-init', ttl: '5m', sealed: expect.any(String) });
    expect(await opened(bootstrap?.sealed)).toEqual(Buffer.from(text));
    expect(input.bootstrap.text).toBe(text);
  });

  test('without a key, text is refused and not sent', async () => {
    await expect(prepareRequest('createMachine', REQUEST, undefined)).rejects.toThrow(/bootstrap: .*millwright keygen/);
  });

  test('a request with nothing to seal needs no sound key', async () => {
    const byUri = { ...REQUEST, bootstrap: { format: 'cloud-init' as const, s3Uri: 's3://bucket/key' } };
    expect(await prepareRequest('createMachine', byUri, 'nonsense')).toEqual(byUri);
  });
});

describe('sizes', () => {
  test('data that would not open is refused, along with the other problems', async () => {
    const input = { ...REQUEST, name: 'A', bootstrap: withText(Buffer.alloc(MAX_BOOTSTRAP_BYTES + 1)) };
    await expect(prepareRequest('createMachine', input, KEY)).rejects.toMatchObject({
      problems: [{ path: 'name' }, { path: 'bootstrap.text' }],
    });
  });

  test('a request too large for Temporal points to s3Uri', async () => {
    const input = { ...REQUEST, bootstrap: withText(randomBytes(1_600_000)) };
    await expect(prepareRequest('createMachine', input, KEY)).rejects.toThrow('bootstrap.s3Uri');
  });

  test('empty bytes are refused like empty text', async () => {
    const input = { ...REQUEST, bootstrap: withText(new Uint8Array()) };
    await expect(prepareRequest('createMachine', input, KEY)).rejects.toThrow('bootstrap.text: is empty');
  });
});

describe('a batch', () => {
  test('sends repeated data once', async () => {
    const bootstrap = withText(randomBytes(300_000));
    const machines = Array.from({ length: 200 }, (_, index) => ({ ...MACHINE, name: `node-${index}`, bootstrap }));

    const request = await prepareRequest('createMachines', { cluster: CLUSTER, machines }, KEY);

    expect(request.machines.filter((machine) => machine.bootstrap)).toEqual([]);
    expect((await opened(request.bootstrap?.sealed)).equals(Buffer.from(bootstrap.text))).toBe(true);
  });

  test('still gives each machine its own data, ttl included', async () => {
    const large = randomBytes(500).toString('hex');
    const machines = [
      { ...MACHINE, name: 'uses-shared', bootstrap: undefined },
      { ...MACHINE, name: 'a', bootstrap: withText(large) },
      { ...MACHINE, name: 'b', bootstrap: withText(Buffer.from(large)) },
      { ...MACHINE, name: 'c', bootstrap: { ...withText(large), ttl: '1m' } },
      { ...MACHINE, name: 'adopted', adopt: true, spec: { ...SPEC, instanceID: 'i-1' }, bootstrap: undefined },
    ];

    const sent = await prepareRequest(
      'createMachines',
      { cluster: CLUSTER, machines, bootstrap: withText('shared') },
      KEY,
    );

    const request = parseRequest('createMachines', sent);
    const received = request.machines.slice(0, 4).map(({ bootstrap = request.bootstrap }) => bootstrap);
    const texts = await Promise.all(received.map(async (bootstrap) => String(await opened(bootstrap?.sealed))));
    expect(texts).toEqual(['shared', large, large, large]);
    expect(received.map((bootstrap) => bootstrap?.ttl)).toEqual([undefined, undefined, undefined, '1m']);
    expect(request.machines.filter(({ bootstrap }) => bootstrap).map(({ name }) => name)).toEqual(['uses-shared', 'c']);
  });
});

describe('labels', () => {
  test('a workflow ID is readable and new each time', () => {
    expect(workflowIdFor('createMachine', REQUEST)).toMatch(/^createMachine\/prod\/node-0\/[0-9a-f]{12}$/);
    expect(workflowIdFor('createMachine', REQUEST)).not.toBe(workflowIdFor('createMachine', REQUEST));
  });

  test('a name in a summary does not become a link', () => {
    expect(summaryFor('deleteMachine', { cluster: CLUSTER, name: 'www.example.com' })).toBe(
      'Delete machine www\\.example.com from cluster prod (us-west-2)',
    );
  });
});
