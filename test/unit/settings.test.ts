import { expect, test } from 'vitest';
import { DEFAULT_RATE_LIMITS } from '../../activities/aws/rate-limits.js';
import { readTemporalSettings } from '../../worker/connection.js';
import { readKeys, readSettings, SettingsError, unknownSettings } from '../../worker/settings.js';

const NO_FILE = { TEMPORAL_CONFIG_FILE: '/nonexistent/temporal.toml' };

test('settings that are unset or empty take their defaults', () => {
  expect(readSettings({ MILLWRIGHT_TASK_QUEUE: '', MILLWRIGHT_HTTP_ADDRESS: '' })).toEqual({
    taskQueue: 'millwright',
    logLevel: 'info',
    httpAddress: undefined,
    searchAttributes: 'auto',
    shutdownGraceMs: 5000,
    engine: {
      rateLimits: DEFAULT_RATE_LIMITS,
      lagWindowMs: 300_000,
      masterDrainMs: 20_000,
      heartbeatMs: 6000,
      iamWaitMs: 120_000,
      pollIntervalMs: 1000,
      awsTimeoutMs: 20_000,
    },
  });
});

test.each([
  ['0.0.0.0:9090', { host: '0.0.0.0', port: 9090 }],
  ['[::1]:80', { host: '::1', port: 80 }],
  ['localhost:65535', { host: 'localhost', port: 65535 }],
])('the HTTP address %s is understood', (MILLWRIGHT_HTTP_ADDRESS, address) => {
  expect(readSettings({ MILLWRIGHT_HTTP_ADDRESS }).httpAddress).toEqual(address);
});

test('rate limits are changed or lifted one by one, or all lifted', () => {
  const limits = (MILLWRIGHT_RATE_LIMITS) => readSettings({ MILLWRIGHT_RATE_LIMITS }).engine.rateLimits;
  expect(limits('RunInstances=10/0.5, Describe=off')).toEqual({
    ...DEFAULT_RATE_LIMITS,
    RunInstances: { burst: 10, perSecond: 0.5 },
    Describe: undefined,
  });
  expect(limits('off')).toEqual({});
});

test.each([
  ['MILLWRIGHT_LOG_LEVEL', 'loud', /debug.*error/],
  ['MILLWRIGHT_SEARCH_ATTRIBUTES', 'true', /auto.*off/],
  ['MILLWRIGHT_HTTP_ADDRESS', '9090', /host and port/],
  ['MILLWRIGHT_HTTP_ADDRESS', '127.0.0.1:0', /1 to 65535/],
  ['MILLWRIGHT_HTTP_ADDRESS', '127.0.0.1:65536', /1 to 65535/],
  ['MILLWRIGHT_LAG_WINDOW', '300', /duration such as/],
  ['MILLWRIGHT_POLL_INTERVAL', '2m', /between 10ms and 1m/],
  ['MILLWRIGHT_SHUTDOWN_GRACE', '1000h', /between 0s and 24h/],
  ['MILLWRIGHT_RATE_LIMITS', 'Launch=5/2', /"Launch=5\/2" must read/],
  ['MILLWRIGHT_RATE_LIMITS', 'RunInstances=5/0', /must read/],
  ['MILLWRIGHT_RATE_LIMITS', 'RunInstances=0/2', /must read/],
])('%s=%s is refused by name', (name, value, advice) => {
  const read = () => readSettings({ [name]: value });
  expect(read).toThrow(SettingsError);
  expect(read).toThrow(new RegExp(`^${name}: .*${advice.source}`));
});

test('every bad setting is named at once', () => {
  expect(() => readSettings({ MILLWRIGHT_LOG_LEVEL: 'loud', MILLWRIGHT_IAM_WAIT: 'soon' })).toThrow(
    /^MILLWRIGHT_LOG_LEVEL: .*\nMILLWRIGHT_IAM_WAIT: .*$/,
  );
});

test('a bad key is refused without being repeated', () => {
  const read = () => readKeys({ MILLWRIGHT_SEAL_KEYS: 'hunter2' });
  expect(read).toThrow(SettingsError);
  expect(read).toThrow(/^(?!.*hunter2)MILLWRIGHT_SEAL_KEYS.*keygen/);
});

test('a variable that is no setting gets a warning, with the setting that it resembles and never its value', () => {
  const known = { MILLWRIGHT_SEAL_KEYS: 'key', MILLWRIGHT_CACHE_DIR: '/cache', MILLWRIGHT_IAM_WAIT: '1s', HOME: '/' };
  const unknown = { MILLWRIGHT_SEAL_KEY: 'key', millwright_task_queue: 'a', MILLWRIGHT_SERVICE_HOST: 'b' };
  expect(unknownSettings({ ...known, ...unknown })).toEqual([
    'MILLWRIGHT_SEAL_KEY is not a setting, and is ignored. Did you mean MILLWRIGHT_SEAL_KEYS?',
    'millwright_task_queue is not a setting, and is ignored. Did you mean MILLWRIGHT_TASK_QUEUE?',
    'MILLWRIGHT_SERVICE_HOST is not a setting, and is ignored',
  ]);
});

test('an API key turns TLS on, and an empty one does not', async () => {
  const read = (TEMPORAL_API_KEY) => readTemporalSettings({ ...NO_FILE, TEMPORAL_API_KEY, TEMPORAL_NAMESPACE: '' });
  expect(await read('key')).toMatchObject({ namespace: 'default', options: { apiKey: 'key', tls: true } });
  expect((await read('')).options.tls).toBeUndefined();
});

test.each([
  [{ TEMPORAL_ADDRESS: 'http://127.0.0.1/' }, /http:\/\/127.0.0.1/],
  [{ TEMPORAL_PROFILE: 'absent' }, /'absent' not found/],
  [{ TEMPORAL_TLS_CLIENT_CERT_PATH: '/nonexistent/client.pem' }, /client\.pem/],
  [{ TEMPORAL_TLS_CLIENT_CERT_DATA: 'no certificate', TEMPORAL_TLS_CLIENT_KEY_DATA: 'no key' }, /PEM/],
])("Temporal's settings %j are refused, not waited on", async (env, cause) => {
  const reading = readTemporalSettings({ ...NO_FILE, ...env });
  await expect(reading).rejects.toThrow(SettingsError);
  await expect(reading).rejects.toThrow(cause);
});
