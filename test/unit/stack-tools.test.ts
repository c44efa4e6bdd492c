import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';

vi.mock('@temporalio/testing', () => ({
  TestWorkflowEnvironment: { createLocal: () => Promise.reject(new Error('offline')) },
}));

let root;

function putOnPath(name, script = '') {
  writeFileSync(join(root, name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${script}\n`, { mode: 0o755 });
}

/** Notes its arguments, and puts a working moto_server under the prefix. */
const fakeConda = () =>
  `echo "$@" >> "${root}/installs"; mkdir -p "$5/bin"; cp "${root}/temporal" "$5/bin/moto_server"`;
const installs = () => readFileSync(join(root, 'installs'), 'utf8').trim().split('\n');

beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'millwright-tools-'));
  vi.stubEnv('PATH', root);
  vi.stubEnv('MILLWRIGHT_CACHE_DIR', join(root, 'cache'));
});

afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(root, { recursive: true });
});

test('tools on PATH are used as they are', async () => {
  putOnPath('temporal');
  putOnPath('moto_server');
  expect(await ensureTools()).toEqual({ temporal: join(root, 'temporal'), moto: join(root, 'moto_server') });
  expect(existsSync(join(root, 'cache'))).toBe(false);
});

test('a tool that does not run is installed from conda-forge, once however many ask', async () => {
  putOnPath('temporal');
  putOnPath('moto_server', 'exit 127');
  putOnPath('mamba', fakeConda());
  const expected = { temporal: join(root, 'temporal'), moto: join(root, 'cache/bin/moto_server') };
  expect(await Promise.all([ensureTools(), ensureTools()])).toEqual([expected, expected]);
  expect(installs()).toEqual([
    expect.stringMatching(/--override-channels --channel conda-forge moto\S* flask flask-cors$/),
  ]);
});

test('a half-finished install is thrown away, and a failing installer gives way to the next', async () => {
  const debris = join(root, 'cache/moto_server/debris');
  mkdirSync(debris, { recursive: true });
  putOnPath('temporal');
  putOnPath('micromamba', 'exit 1');
  putOnPath('conda', fakeConda());
  await ensureTools();
  expect(installs()).toHaveLength(1);
  expect(existsSync(debris)).toBe(false);
});

test('when nothing can install them, the error says what to install', async () => {
  const log = vi.fn();
  await expect(ensureTools({ log })).rejects.toThrow(
    /^.*Install the Temporal CLI.*\n.*pipx install "moto\[server\]".*$/,
  );
  expect(log).toHaveBeenCalledWith("Could not install temporal with the Temporal SDK's download: offline");
});

test("a server gets a user's name, and none of the user's accounts, servers or proxies", async () => {
  const variables = ['AWS_PROFILE', 'TEMPORAL_API_KEY', 'MILLWRIGHT_TASK_QUEUE', 'https_proxy'];
  for (const name of variables) vi.stubEnv(name, 'the-users-own');
  vi.stubEnv('USER', undefined);
  putOnPath('temporal', `env > "${root}/env"`);
  await expect(startTemporal({ temporal: join(root, 'temporal') })).rejects.toThrow('ended before it was ready');
  expect(readFileSync(join(root, 'env'), 'utf8')).toMatch(/^USER=millwright$/m);
  expect(readFileSync(join(root, 'env'), 'utf8')).not.toContain('the-users-own');
});
