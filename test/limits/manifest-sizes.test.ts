import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { checkBootstrapData, checkRequestSize } from '../../client/manifests/data-checks.js';
import type { LoadedManifests } from '../../client/manifests/manifests.js';
import { CLUSTER, FREE_SPEC, load, yaml } from '../fixtures/manifests.js';

const KiB = 1024;

/** A script that gzip cannot bring much under this size. */
const script = (kib: number) => ({ text: `#!/bin/sh\n# ${randomBytes(kib * KiB).toString('base64')}\n` });

// With no subnet: sizes are checked even while something else is missing.
const machine = (name: string, cloudInit: object) => ({ name, role: 'node', spec: { ...FREE_SPEC, cloudInit } });
const [INLINE, SSM, S3] = [
  { insecureSkipSecretsManager: true },
  { secureSecretsBackend: 'ssm-parameter-store' },
  { secureSecretsBackend: 's3' },
];

async function checkAll(lists: object, options: object) {
  const cluster = { ...CLUSTER, s3Bucket: { name: 'data' } };
  const manifests = (await load(yaml({ cluster, ...lists }), options)) as LoadedManifests;
  manifests.validate();
  await checkBootstrapData(manifests);
  await checkRequestSize(manifests);
}

const pools = [{ name: 'p', replicas: 1, spec: { ...FREE_SPEC, cloudInit: S3 } }];

test.each([
  ['inline', { machines: [machine('a', S3), machine('b', INLINE)] }, 10, 13, /user data would be \d+ bytes/],
  ['in Parameter Store', { machines: [machine('a', SSM)] }, 20, 1000, /^bootstrap: /],
  [
    'as a request',
    { machines: [machine('a', S3), machine('b', S3)] },
    1400,
    1600,
    /^request: is \d+ bytes once sealed/,
  ],
  ['for a pool', { pools }, 700, 800, /makes the pool \d+ bytes once sealed/],
])('data is refused once it is too large %s', { timeout: 60_000 }, async (_, lists, fits, tooLarge, message) => {
  await expect(checkAll(lists, { bootstrap: script(fits) })).resolves.toBeUndefined();
  await expect(checkAll(lists, { bootstrap: script(tooLarge) })).rejects.toThrow(message);
});

test('a problem with data that was given by name says which', async () => {
  const machines = [machine('a', INLINE), machine('b', INLINE)];
  const bootstrapFor = { a: script(1), b: script(20) };
  await expect(checkAll({ machines }, { bootstrapFor })).rejects.toThrow(/^bootstrap: for b, /);
});
