import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readBootSigns } from '../../activities/diagnosis/boot-signs.js';
import { hintsFrom } from '../../activities/diagnosis/hints.js';

const NOW = Date.parse('2026-01-01T12:00:00Z');
const SECRET = 'X-Amz-Signature=5ecre7';
const GROUP = 'arn:aws:elasticloadbalancing:us-east-1:1:targetgroup/api/0123';
const FETCHER = '[  9.1] cloud-init[612]: Millwright could not load the bootstrap data:';
const FINISHED = 'Cloud-init v. 24.4-0ubuntu1 finished at Thu, 01 Jan 2026';

function hintsFor({ console: output = 'Linux version 6.8', machine, ...changes }) {
  return hintsFrom({
    machine: { instanceId: 'i-1', state: 'running', launchedAt: '2026-01-01T11:58:00Z', ...machine },
    statusChecks: { system: 'ok', instance: 'ok', ebs: 'ok' },
    events: [],
    targets: [],
    bootstrap: { stored: false },
    boot: output === null ? undefined : readBootSigns(output),
    now: NOW,
    ...changes,
  });
}

const old = { launchedAt: '2026-01-01T11:00:00Z' };
const inSecrets = { stored: true, store: 'secrets-manager' };
const target = (state, reason) => ({ targets: [{ id: GROUP, state, reason }] });

test.each([
  ['a machine that is well', {}, []],
  ['a console that may not be read', { console: null }, []],
  ['an empty console', { console: '\r\n' }, [/console is empty/]],
  ['no instance yet', { machine: { instanceId: '', state: 'pending' }, console: null }, [/no instance yet/]],

  [
    'a fetcher that is denied',
    { console: `${FETCHER} GetSecretValue of x failed with AccessDeniedException` },
    [/--for node/],
  ],
  [
    'a fetcher that is too late',
    { console: `${FETCHER} GetParameter of x failed with ParameterNotFound` },
    [/bootstrap\.ttl/],
  ],
  [
    'a fetcher with no route',
    { console: `${FETCHER} no answer from https://x/: timed out\r\n${FINISHED}` },
    [/NAT gateway/],
  ],
  ['a fetcher with another fault', { console: `${FETCHER} ${SECRET}\nAccessDenied elsewhere` }, [/has the cause/]],
  [
    'a fetcher with no role',
    { console: `${FETCHER} no role credentials (IPv4: HTTP Error 404; IPv6: Network is unreachable)` },
    [/iamInstanceProfile/],
  ],

  [
    'Ignition with a URL that expired',
    {
      console: `ignition[4]: GET https://b/k?${SECRET}: attempt #1\r\nignition[4]: failed to fetch config: unable to fetch resource\r\n`,
    },
    [/^Ignition could not.*presigned URL had expired/],
  ],
  ['Ignition with no object', { console: 'ignition[4]: failed to acquire config: resource not found' }, [/was gone/]],
  [
    'Ignition with no route',
    { console: 'Ignition failed: RequestError: send request failed\ncaused by: dial tcp 10.0.0.1:443: i/o timeout' },
    [/NAT gateway/],
  ],
  [
    'Ignition waiting for a server',
    { console: `GET https://api-int:22623/c?${SECRET}: attempt #48` },
    [/keeps asking/],
  ],
  ['Ignition that got its answer', { console: 'GET https://x/c: attempt #48\nGET result: OK' }, []],
  ['Ignition waiting a moment for the network', { console: 'GET http://x/user-data: attempt #3' }, []],
  [
    'Ignition that worked after a reboot',
    { console: 'Ignition failed: i/o timeout\nIgnition: user-provided config was applied' },
    [],
  ],

  ['data that expired', { dataExpiredAt: NOW }, [/expired at 2026-01-01T12:00:00/]],
  ['data that expired after a good boot', { dataExpiredAt: NOW, console: FINISHED }, []],
  ['data that expired on a healthy target', { dataExpiredAt: NOW, ...target('healthy') }, []],
  [
    'data that expired before a boot',
    { dataExpiredAt: NOW, console: `${FETCHER} ResourceNotFoundException\n${FINISHED}` },
    [/was gone/, /expired at/],
  ],
  ['secrets that were never read', { machine: old, bootstrap: inSecrets }, [/still stored/]],
  ['secrets of a new machine', { bootstrap: inSecrets }, []],
  ["a pool's secrets, which no member deletes", { machine: { ...old, pool: 'p' }, bootstrap: inSecrets }, []],
  ['an object, which no machine deletes', { machine: old, bootstrap: { stored: true, store: 's3' } }, []],

  [
    'failed checks',
    { statusChecks: { system: 'impaired', instance: 'impaired', ebs: 'impaired' } },
    [/AWS's host/, /operating system/, /a disk/],
  ],
  ['checks that have only begun', { statusChecks: { instance: 'initializing' }, ...target('initial') }, []],
  ['a target that times out', target('unhealthy', 'Target.Timeout'), [/unhealthy in api\. .*security groups/]],
  ['a target that was removed', target('unused', 'Target.NotRegistered'), [/millwright apply/]],
  [
    'a classic balancer',
    { targets: [{ id: 'api', state: 'unhealthy', reason: 'It failed.' }] },
    [/in api\. It failed/],
  ],

  [
    'a spot interruption',
    { machine: { state: 'terminated' }, stateCode: 'Server.SpotInstanceTermination', ...target('unused') },
    [/spot instance back.*millwright replace/],
  ],
  [
    'a spot interruption in a pool',
    { machine: { state: 'terminated', pool: 'p' }, stateCode: 'Server.SpotInstanceTermination' },
    [/pool that heals/],
  ],
  ['a key that may not be used', { machine: { state: 'terminated' }, stateCode: 'Client.InternalError' }, [/KMS/]],
  ['a stop with no reason', { machine: { state: 'stopped' } }, [/is stopped/]],
  [
    'events',
    { events: [{ code: 'instance-retirement', notBefore: '2026-02-01' }, { code: 'system-reboot' }] },
    [/instance-retirement for 2026-02-01\. Replace/, /system-reboot\. Expect/],
  ],
])('%s', (_, evidence, expected) => {
  const hints = hintsFor(evidence);
  expect(hints).toEqual(expected.map((pattern) => expect.stringMatching(pattern)));
  expect(hints.join()).not.toContain('5ecre7');
});

test('the fetcher still prints the words that are looked for', () => {
  const source = readFileSync(new URL('../../bootstrap/fetcher.py', import.meta.url), 'utf8');
  expect(source).toContain('"Millwright could not load the bootstrap data: "');
  expect(source).toContain('"no role credentials ');
});
