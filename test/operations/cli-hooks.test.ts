import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test, vi } from 'vitest';
import { serveCommands } from '../../cli/hooks.js';
import { buildProgram } from '../../cli/program.js';
import { readPlan } from '../../cli/saved-plan.js';
import { freePort } from '../../testing/servers/ports.js';
import { runCommand, startCommand } from '../support/command.js';
import { idsOf, pool } from '../support/fleets.js';
import { SERVER_NAME, startTlsGateway } from '../support/tls.js';
import { useRig } from '../support/use-rig.js';

const rig = useRig();

/** What 0.3.0's `plan --prune --kubeconfig admin.conf --out` saved, for a cluster with one member in pool `workers`. */
const PLAN_OF_030 = fileURLToPath(new URL('../fixtures/saved-plan-0.3.0.json', import.meta.url));

/** Calls the hook that `--after-keep` makes of a command. Returns its result, and what went to standard error. */
async function afterKeep(command: string, input = {}) {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const millwright = { serveHooks: (hooks) => ({ hooks }) };
  const hooks = serveCommands({ millwright }, 'subject', { afterKeep: command });
  const result = await hooks.afterKeep({ machines: [], ...input }, new AbortController());
  return { ...result, said: write.mock.calls.map(([text]) => text).join('') };
}

test.each([
  ['true', []],
  ['echo node/a uncordoned', []],
  [`echo '{"kind": "Node"}'`, []],
  [`echo '{"unfit":["i-1"]}'`, ['i-1']],
  [`printf 'uncordoned\\n{\\n  "unfit": [\\n    "i-1"\\n  ]\\n}\\n{"unfit":["i-2"]}\\ndone'`, ['i-1', 'i-2']],
])('--after-keep finds what is unfit in the output of: %s', async (command, unfit) => {
  expect((await afterKeep(command)).unfit).toEqual(unfit);
});

test('--after-keep fails on a list that is not JSON, which might name an unfit master', async () => {
  await expect(afterKeep(`echo '{"unfit": [i-1]}'`)).rejects.toMatchObject({ type: 'HookFailed' });
});

test.each([
  [{ machines: [{ name: 'm0' }], outdated: ['n1'] }, 'm0'],
  [{ abandoned: { name: 'm1' } }, 'the abandoned launch of m1'],
  [{ outdated: ['n1', 'n2'] }, 'outdated n1, n2'],
])('--after-keep says what it runs for, and shows what the command prints: %j', async (input, subject) => {
  expect((await afterKeep('echo chatter', input)).said).toBe(`Running --after-keep for ${subject}\nchatter\n`);
});

test("a command's error has the end of its standard error, though its child holds the pipe", async () => {
  await expect(afterKeep('sleep 2 >/dev/null & seq 1000 >&2; echo no route >&2; exit 3')).rejects.toThrow(
    /^the --after-keep command exited with 3: .{400,500} 1000 no route$/,
  );
});

test('every command that takes --before-delete or --before-launch takes --after-keep', () => {
  const taking = (...flags) =>
    buildProgram()
      .commands.filter(({ options }) => options.some(({ long }) => flags.includes(long)))
      .map((command) => command.name());
  expect(taking('--after-keep')).toEqual(taking('--before-delete', '--before-launch'));
});

test('a plan that 0.3.0 saved with its four hooks still applies', async () => {
  const { cluster } = await readPlan(PLAN_OF_030, { kubeconfig: 'admin.conf' });
  await rig.millwright.applyCluster({ cluster: rig.cluster(cluster), pools: [pool({ replicas: 1 })] });
  const flags = '--before-launch true --after-create true --before-delete true --after-delete true';
  const { code, stderr } = await runCommand(`apply --plan ${PLAN_OF_030} ${flags}`, rig.settings);
  expect([code, idsOf(rig, cluster)], stderr).toEqual([0, []]);
  expect(stderr).toContain('Running --before-delete for workers-');
});

test('hooks has the health endpoints of a worker, and is ready only while Temporal answers', async () => {
  const gateway = await startTlsGateway(rig.settings.TEMPORAL_ADDRESS, { apiKey: 'key' });
  const address = `127.0.0.1:${await freePort()}`;
  const statuses = () =>
    Promise.all(
      ['healthz', 'readyz', 'metrics'].map(async (path) => (await fetch(`http://${address}/${path}`)).status),
    );
  const words = `hooks --cluster ${rig.cluster().name} --region ${rig.region} --before-delete true`;
  const settings = { ...rig.settings, MILLWRIGHT_HTTP_ADDRESS: address };
  const hooks = startCommand(words, {
    ...settings,
    TEMPORAL_ADDRESS: gateway.address,
    TEMPORAL_API_KEY: 'key',
    TEMPORAL_TLS_SERVER_NAME: SERVER_NAME,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: gateway.path('ca.pem'),
  });
  try {
    await hooks.untilPrinted(/Serving them/);
    expect(await statuses()).toEqual([200, 200, 200]);
    expect(await runCommand(words, settings)).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringMatching(/MILLWRIGHT_HTTP_ADDRESS: .*EADDRINUSE/),
    });
  } finally {
    gateway.stop();
  }
  expect(await statuses()).toEqual([200, 503, 200]);
  hooks.child.kill('SIGTERM');
  expect(await hooks.ended).toMatchObject({ code: 0 });
});
