import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { readSettings, unknownSettings } from '../../worker/settings.js';

const read = (name) => readFileSync(new URL(`../../${name}`, import.meta.url), 'utf8');
const { services, networks } = parse(read('docker-compose.yml'), { merge: true });
const { environment } = services.worker;

test('every port is published on loopback only', () => {
  const ports = Object.values(services).flatMap(({ ports = [] }) => ports);
  expect(new Set(ports.map((port) => port.split(':')[0]))).toEqual(new Set(['127.0.0.1']));
});

test('every image is pinned to a release', () => {
  const bases = [...read('Dockerfile').matchAll(/^FROM (\S+:\S+)/gm)].map(([, image]) => image);
  expect(bases).toHaveLength(1);
  for (const image of [...bases, services.temporal.image, services.moto.image]) expect(image).toMatch(/:\d+\.\d+\.\d+/);
});

test("the worker has no route out, and takes nothing but its key from the user's shell", () => {
  expect(services.worker.networks.map((name) => networks[name])).toEqual([{ internal: true }]);
  const fromShell = Object.entries(environment).filter(([, value]) => value === null || value.includes('$'));
  expect(fromShell).toEqual([['MILLWRIGHT_SEAL_KEYS', expect.stringMatching(/^\$\{MILLWRIGHT_SEAL_KEYS:\?/)]]);
});

test("the worker's settings are valid, its health is checked on its port, and it gets time to drain", () => {
  const { httpAddress, shutdownGraceMs, engine } = readSettings(environment);
  expect(unknownSettings(environment)).toEqual([]);
  expect(services.worker.healthcheck.test.join(' ')).toContain(`:${httpAddress.port}/readyz`);
  expect(parseInt(services.worker.stop_grace_period) * 1000).toBeGreaterThan(shutdownGraceMs + engine.awsTimeoutMs);
});

test('the image is given every folder that the build compiles', () => {
  const { include } = JSON.parse(read('tsconfig.json'));
  expect(read('.dockerignore').split('\n')).toEqual(expect.arrayContaining(include.map((folder) => `!${folder}`)));
});
