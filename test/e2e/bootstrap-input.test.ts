import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { MAX_BOOTSTRAP_BYTES } from '../../contract/core/limits.js';
import { parseKeys } from '../../sealing/keys.js';
import { seal } from '../../sealing/seal.js';
import { putSource } from '../support/bootstrap-data.js';
import { discloses } from '../support/disclosure.js';
import { cloudConfig, ignition, machine, noise, request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { failureOf } from '../support/waiting.js';

const rig = useRig({ MILLWRIGHT_LOG_LEVEL: 'debug' });

// Short, because a parser's message quotes only a few characters around the fault.
const SECRET = 'hunter2';

const sealed = async (data) => ({ text: undefined, sealed: await seal(Buffer.from(data), parseKeys(rig.sealKey)) });
const inS3 = async (data) => (await putSource(rig, noise(8), data)).bootstrap;

/** Sends the request past the client's own checks, and returns the problems that the engine found. */
async function refusalOf(workflow, input) {
  const error = await failureOf((await rig.startRaw(workflow, input)).result());
  expect(error.cause).toMatchObject({ type: 'InvalidRequest', nonRetryable: true });
  expect(rig.proxy.calls.filter(({ write }) => write)).toEqual([]);
  expect(discloses([error, rig.worker.log()], SECRET)).toBe(false);
  return error.cause.details[0].problems.map(({ path, message }) => `${path}: ${message}`);
}

const overLimit = cloudConfig(SECRET).padEnd(MAX_BOOTSTRAP_BYTES + 1);
const largeIgnition = ignition(SECRET).padEnd(16_385);

const mime = (boundary, part) =>
  `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=${boundary}\n\n--${boundary}\n${part}\n--${boundary}--\n`;
const raw = async (data) => ({ ...(await sealed(data)), format: 'raw' });

describe('bad data is refused before any AWS write, with its cause and without being quoted', () => {
  test.for([
    ['empty data', 'ignition-s3', () => sealed(''), /^bootstrap: the data is empty/],
    ['white space', 'secrets-manager', () => sealed('\uFEFF \r\n'), /^bootstrap: the data is empty/],
    ['empty text', 'ignition-s3', () => ({ text: '' }), /^bootstrap.insecureText: is empty/],
    ['an empty object', 'ignition-s3', () => inS3(''), /^bootstrap: the data is empty/],
    ['Ignition that is not JSON', 'ignition-s3', () => sealed(`{"a": ${SECRET}}`), /is not valid JSON/],
    ['Butane', 'ignition-s3', () => sealed(`variant: fcos\nversion: 1.5.0\nx: ${SECRET}\n`), /looks like Butane/],
    ['a cloud-config as Ignition', 'ignition-s3', () => sealed(cloudConfig(SECRET)), /Set bootstrap.format to "cloud/],
    ['Ignition as cloud-init', 'secrets-manager', () => sealed(ignition(SECRET)), /Set bootstrap.format to "ignition"/],
    [
      'a cloud-config that is not YAML',
      'secrets-manager',
      () => sealed(`#cloud-config\na: b\n${SECRET}: c: d\n`),
      /is not valid YAML \(line 3,/,
    ],
    ['cloud-init with no header', 'cloud-init-s3', () => sealed(`password: ${SECRET}`), /has no header/],
    [
      'a boundary of 42,000 characters',
      'secrets-manager',
      () => sealed(mime(SECRET.repeat(6000), `\n${cloudConfig()}`)),
      /has a MIME boundary of over 998 characters/,
    ],
    ['two million headers', 'secrets-manager', () => sealed(mime(SECRET, 'a:\n'.repeat(2e6))), /too many MIME headers/],
    [
      'a NodeConfig behind the fetcher',
      'secrets-manager',
      () => sealed(mime('b', `Content-Type: application/node.eks.aws\n\nname: ${SECRET}`)),
      /holds a NodeConfig.*insecureSkipSecretsManager/,
    ],
    [
      'raw data of 16,385 bytes',
      'secrets-manager',
      () => raw(SECRET.padEnd(16_385)),
      /16385 bytes, and EC2 takes 16384/,
    ],
    [
      'raw data for a store',
      'parameter-store',
      () => raw(SECRET),
      /^spec.cloudInit.secureSecretsBackend: cannot go with/,
    ],
    [
      'inline Ignition of 16,385 bytes',
      'ignition-inline',
      () => sealed(largeIgnition),
      /16385 bytes, and EC2 takes 16384. Use spec.ignition.storageType ClusterObjectStore/,
    ],
    [
      'an inline cloud-config of 16,385 bytes',
      'cloud-init-inline',
      () => sealed(cloudConfig(SECRET).padEnd(16_385)),
      /16385 bytes, and EC2 takes 16384. Remove insecureSkipSecretsManager, or set uncompressedUserData: false/,
    ],
    [
      'more than Parameter Store takes',
      'parameter-store',
      () => sealed(cloudConfig(SECRET + noise(530_000))),
      /takes 393216 \(128 chunks\). Set spec.cloudInit.secureSecretsBackend to "s3"/,
    ],
    [
      'more than Secrets Manager takes',
      'secrets-manager',
      () => inS3(cloudConfig(SECRET + noise(4_200_000))),
      /takes 3145728 \(64 chunks\)/,
    ],
    [
      'an object in UTF-16 with no byte-order mark',
      'cloud-init-s3',
      () => inS3(Buffer.from(cloudConfig(SECRET), 'utf16le')),
      /is not UTF-8 text/,
    ],
    ['a seal that inflates past 8 MiB', 'cloud-init-s3', () => sealed(overLimit), /^bootstrap.sealed: inflates past/],
    ['an object over 8 MiB', 'cloud-init-s3', () => inS3(overLimit), /^bootstrap.s3Uri: the object is 8388609 bytes/],
    ['an object that inflates past 8 MiB', 'cloud-init-s3', () => inS3(gzipSync(overLimit)), /inflates past/],
    [
      'an object that is missing',
      'ignition-s3',
      async () => ({ text: undefined, s3Uri: `${(await inS3(ignition())).s3Uri}.missing` }),
      /^bootstrap.s3Uri: .*NoSuchKey/,
    ],
    [
      'a bucket that is missing',
      'ignition-s3',
      () => ({ text: undefined, s3Uri: 's3://no-such-bucket/a' }),
      /^bootstrap.s3Uri: .*NoSuchBucket/,
    ],
    ['plain data as sealed', 'ignition-s3', () => ({ text: undefined, sealed: ignition(SECRET) }), /not a compact JWE/],
    ['plain data as s3Uri', 'ignition-s3', () => ({ text: undefined, s3Uri: ignition(SECRET) }), /must look like s3:/],
    ['plain data as the format', 'ignition-s3', () => ({ format: cloudConfig(SECRET) }), /^bootstrap.format: /],
    ['text that is not a string', 'ignition-s3', () => ({ text: { token: SECRET } }), /^bootstrap.insecureText: /],
  ])('%s', async ([, store, makeBootstrap, cause]) => {
    const input = request(rig.cluster(), { store, bootstrap: await makeBootstrap() });
    expect(await refusalOf('createMachine', input)).toEqual([expect.stringMatching(cause)]);
  });

  test('a pointer that its certificate authorities make too large', async () => {
    const spec = { ignition: { tls: { certificateAuthorities: [`data:,${noise(16_384)}`] } } };
    const input = request(rig.cluster(), { spec, bootstrap: await sealed(ignition(SECRET)) });
    expect(await refusalOf('createMachine', input)).toEqual([
      expect.stringMatching(/EC2 takes 16384. Give spec.ignition.tls.certificateAuthorities as URLs/),
    ]);
  });

  test.for([
    ['spec.uncompressedUserData', { uncompressedUserData: false }],
    ['spec.ignition', { ignition: { version: '3.4' } }],
  ])('raw data with %s', async ([path, spec]) => {
    const input = request(rig.cluster(), { spec, bootstrap: await raw(SECRET) });
    expect(await refusalOf('createMachine', input)).toEqual([expect.stringMatching(`^${path}: .*format raw`)]);
  });

  test('an object in another region', async () => {
    const input = request(rig.cluster(), { bootstrap: await inS3(ignition(SECRET)) });
    rig.proxy.inject({ action: 'GetObject', fault: { error: 'PermanentRedirect', status: 301 } });
    expect(await refusalOf('createMachine', input)).toEqual([
      "bootstrap.s3Uri: its bucket is in another region. Use one in the cluster's region, us-east-1",
    ]);
  });

  test('in a batch, every bad machine is named and no good one is begun', async () => {
    const machines = [
      machine({ name: 'good' }),
      machine({ name: 'not-json', bootstrap: await inS3(`{"a": ${SECRET}}`) }),
      machine({ name: 'too-large', store: 'ignition-inline', bootstrap: await sealed(largeIgnition) }),
    ];
    expect(await refusalOf('createMachines', { cluster: rig.cluster(), machines })).toEqual([
      expect.stringMatching(/^machines\[1\].bootstrap: the data is not valid JSON/),
      expect.stringMatching(/^machines\[2\].bootstrap: .*16385 bytes/),
    ]);
  });
});

test('a source that the worker may not read is an AccessDenied that names the action', async () => {
  const bootstrap = await inS3(ignition());
  rig.proxy.inject({ action: 'GetObject', times: Infinity, fault: 'denied' });

  const error = await failureOf(rig.millwright.createMachine(request(rig.cluster(), { bootstrap })));

  expect(error).toMatchObject({ type: 'AccessDenied', message: expect.stringContaining('s3:GetObject') });
  expect(rig.proxy.calls.filter(({ write }) => write)).toEqual([]);
});
