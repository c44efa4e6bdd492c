import { createServer } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { isolatedEnvironment, localEnvironment } from '../../testing/servers/environment.js';
import { freePort, LOOPBACK } from '../../testing/servers/ports.js';
import { startProcess } from '../../testing/servers/process.js';

const IDLE = 'setInterval(() => {}, 1000)';

function node(script, options = {}) {
  const child = startProcess(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script], options);
  onTestFinished(() => void child.kill());
  return child;
}

describe('a started process', { timeout: 30_000 }, () => {
  test('is killed if it outstays its grace', async () => {
    const child = node(`process.on('SIGTERM', () => {}); console.log('up'); ${IDLE}`, { graceMs: 50 });
    await child.waitUntil(() => child.output().includes('up'));
    expect(await child.stop()).toEqual({ code: null, signal: 'SIGKILL' });
  });

  test('that ends before it is ready is reported with its output', async () => {
    await expect(node(`console.error('no such flag')`).waitUntil(() => false)).rejects.toThrow(/ended.*no such flag/s);
    await expect(startProcess('no-such-program', []).waitUntil(() => false)).rejects.toThrow('ENOENT');
  });

  test.each(['process.exit(0)', 'process.kill(process.pid, "SIGINT")', 'process.kill(process.pid, "SIGTERM")'])(
    'ends with a parent that calls %s',
    async (ending) => {
      const port = await freePort();
      const server = `require('net').createServer().listen(${port}, '${LOOPBACK}', () => console.log('up'))`;
      const parent = node(`
        import { startProcess } from '${new URL('../../testing/servers/process.ts', import.meta.url)}';
        const child = startProcess(process.execPath, ['-e', ${JSON.stringify(server)}]);
        await child.waitUntil(() => child.output().includes('up'));
        process.stdout.write('listening', () => ${ending});`);
      await parent.exited;
      expect(parent.output()).toContain('listening');
      await expect.poll(() => freePort(port)).toBe(port);
    },
  );
});

test('a port in use is refused', async () => {
  const port = await freePort();
  const squatter = createServer().listen(port, LOOPBACK);
  onTestFinished(() => void squatter.close());
  await expect(freePort(port)).rejects.toThrow(`Port ${port}`);
});

test("an isolated environment has none of the user's credentials, profiles, endpoints or proxies", () => {
  const theirs = [
    'AWS_PROFILE',
    'AWS_ENDPOINT_URL_S3',
    'AWS_ACCESS_KEY_ID',
    'TEMPORAL_API_KEY',
    'MILLWRIGHT_TASK_QUEUE',
    'https_proxy',
  ];
  for (const name of theirs) vi.stubEnv(name, 'the user set this');
  onTestFinished(() => void vi.unstubAllEnvs());

  const settings = localEnvironment({
    temporalAddress: '127.0.0.1:1',
    awsEndpoint: 'http://127.0.0.1:2',
    sealKey: 'key',
  });
  const environment = isolatedEnvironment(settings);

  expect(Object.values(environment)).not.toContain('the user set this');
  expect(environment).toMatchObject({ ...settings, AWS_EC2_METADATA_DISABLED: 'true', PATH: process.env.PATH });
});
