import { expect, inject, onTestFinished, test, vi } from 'vitest';
import { startStack } from '../../testing/index.js';
import { answers, freePort } from '../../testing/servers/ports.js';
import { awsAt, IMAGE } from '../support/account.js';
import { startCommand } from '../support/command.js';
import { ignition } from '../support/requests.js';

test("a stack works whatever the caller's environment says, leaves that alone, and stops all of itself", async () => {
  const unreachable = 'http://127.0.0.1:1';
  const own = {
    AWS_ENDPOINT_URL: unreachable,
    AWS_USE_FIPS_ENDPOINT: 'true',
    http_proxy: unreachable,
    MILLWRIGHT_TASK_QUEUE: 'mine',
  };
  for (const [name, value] of Object.entries(own)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const before = { ...process.env };
  const stack = await startStack({ servers: inject('servers') });
  onTestFinished(stack.stop);

  const request = {
    cluster: stack.cluster(),
    name: 'a',
    role: 'node',
    spec: stack.spec(),
    bootstrap: { format: 'ignition', text: ignition() },
  };
  const lost = stack.faults.loseReply('ec2:Run*', { times: 1 });
  expect(await stack.millwright.createMachine(request)).toMatchObject({ state: 'running', warnings: [] });
  expect(lost.hits).toBe(1);
  expect((await stack.holdings()).map(({ kind }) => kind)).toEqual(['instance', 'bucket', 'object']);
  expect(() => stack.faults.deny('DeleteObject')).toThrow('service:Operation');
  expect((await fetch(`${stack.proxy.endpoint}/%zz`)).status).toBe(400);
  expect(process.env).toEqual(before);

  await stack.stop();
  expect(await stack.ended).toBe('The worker');
  expect(await answers(stack.proxy.endpoint)).toBe(false);
});

test('a setting that the worker refuses fails the start, in its words', async () => {
  const starting = startStack({ servers: inject('servers'), settings: { MILLWRIGHT_LAG_WINDOW: 'soon' } });
  await expect(starting).rejects.toThrow('MILLWRIGHT_LAG_WINDOW');
});

test('dev prints its links and settings, honours client tokens, and stops its servers on Ctrl-C', async () => {
  const port = await freePort();
  const dev = startCommand(`dev --aws-port ${port}`, { MILLWRIGHT_CLUSTER: 'mine' });
  const [, uiUrl] = await dev.untilPrinted(/Ready, with the web UI at (\S+)\. /);
  const { ec2 } = awsAt(`http://127.0.0.1:${port}`);
  const launch = async () =>
    (await ec2.runInstances({ ImageId: IMAGE, MinCount: 1, MaxCount: 1, ClientToken: 'a' })).Instances[0].InstanceId;
  expect(await launch()).toBe(await launch());

  dev.child.kill('SIGINT');
  const { code, stdout } = await dev.ended;
  expect(code).toBe(0);
  expect(stdout).toContain(`export AWS_ENDPOINT_URL=http://127.0.0.1:${port}\n`);
  expect(stdout).toMatch(/^unset MILLWRIGHT_CLUSTER$/m);
  expect(stdout.split(`${uiUrl}/namespaces/default/workflows?query=`)).toHaveLength(4);
  expect(await answers(uiUrl)).toBe(false);
});
