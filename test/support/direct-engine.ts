import { randomInt } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, inject, vi } from 'vitest';
import { AwsSessions } from '../../activities/aws/sessions.js';
import { emulatorAt } from '../../testing/aws.js';
import { buildNetwork } from '../../testing/network.js';
import { startProxy } from '../../testing/proxy/index.js';
import { isolatedEnvironment, localEnvironment } from '../../testing/servers/environment.js';
import { readSettings } from '../../worker/settings.js';
import { awsAt } from './account.js';

/** Points the AWS SDK of the test's own process at a proxy, with dummy credentials and nothing of the user's. */
export function sessionsAt(awsEndpoint: string) {
  const isolated = isolatedEnvironment(localEnvironment({ awsEndpoint, temporalAddress: '', sealKey: '' }));
  for (const name of Object.keys({ ...process.env, ...isolated })) vi.stubEnv(name, isolated[name]);
  const { engine: settings } = readSettings({ MILLWRIGHT_RATE_LIMITS: 'off' });
  return new AwsSessions(settings, { awsCall: () => undefined });
}

/** For what needs no workflow: an account behind a proxy, and an engine that has looked nothing up before each test. */
export function useDirectEngine() {
  const direct = {};
  beforeAll(async () => {
    direct.proxy = await startProxy(inject('servers').motoEndpoint, { account: String(randomInt(1e11, 1e12)) });
    direct.aws = awsAt(direct.proxy.directEndpoint);
    direct.network = await buildNetwork(emulatorAt(direct.proxy.directEndpoint));
  });
  beforeEach(async () => {
    await direct.proxy.reset();
    direct.engine = { aws: sessionsAt(direct.proxy.endpoint) };
  });
  afterAll(() => direct.proxy?.stop());
  return direct;
}
