import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { generateKey } from '../../sealing/keys.js';
import { describeInstance, tagsOf } from '../support/account.js';
import { folderWith, runCommand, startCommand, untilAsked } from '../support/command.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { until } from '../support/waiting.js';

const rig = useRig();

const run = (words: string | string[], input?: object, settings = {}) =>
  runCommand(words, { ...rig.settings, ...settings }, input);
const inline = (name: string, spec = {}) => machine({ name, spec, store: 'ignition-inline' });
const fileWith = (request: object) => join(folderWith({ 'request.json': request }), 'request.json');
const instanceIds = async () => (await rig.holdings()).map(({ id }) => id).sort();

function pool(name: string, replicas: number) {
  const { role, ...rest } = inline(name);
  return { ...rest, replicas };
}

test('plan shows old and new, and apply changes nothing that it was not allowed to', async () => {
  const cluster = rig.cluster();
  const before = { cluster, machines: ['m1', 'm2', 'm10'].map((name) => inline(name)) };
  await rig.millwright.createMachines(before);
  const made = await instanceIds();
  const after = {
    cluster,
    machines: [
      inline('m10', { additionalTags: { team: 'blue' } }),
      inline('m2', { instanceType: 'm5.xlarge' }),
      inline('m3'),
    ],
  };

  const [same, plain, strict, unallowed, unasked] = await Promise.all([
    run('plan -f - --exit-code', before),
    run('plan -f - --prune', after),
    run('plan -f - --exit-code --json', after),
    run('apply -f - --yes', after),
    run('apply -f - --allow-replace', after),
  ]);
  expect(same).toMatchObject({ code: 0, stdout: 'No changes.\n' });
  expect(plain.code).toBe(0);
  expect(plain.stdout.match(/^[-+~].*/gm)).toEqual([
    '- delete machine m1',
    '-/+ replace machine m2',
    '+ create machine m3',
    '~ update machine m10',
  ]);
  expect(plain.stdout).toMatch(/m2\n +spec\.instanceType: +"m5\.large" -> "m5\.xlarge"\n/);
  expect([strict.code, JSON.parse(strict.stdout).changes.length]).toEqual([4, 3]);
  expect(unallowed).toMatchObject({ code: 1, stderr: expect.stringMatching(/replaces m2.*--allow-replace/) });
  expect(unasked).toMatchObject({ code: 2, stderr: expect.stringContaining('Add --yes') });
  expect(await instanceIds()).toEqual(made);

  const applied = await run('apply -f - --prune --allow-replace --yes --json', after);
  const byName = Object.fromEntries(JSON.parse(applied.stdout).machines.map((one) => [one.name, one]));
  expect(Object.keys(byName).sort()).toEqual(['m10', 'm2', 'm3']);
  expect(byName.m2.instanceType).toBe('m5.xlarge');
  expect(tagsOf(await describeInstance(rig.aws, byName.m10.instanceId)).team).toBe('blue');
  expect(await instanceIds()).toHaveLength(3);
});

test('a yes covers the plan that was shown, and not what has changed since', async () => {
  const cluster = rig.cluster();
  const words = `apply -f ${fileWith({ cluster, machines: [inline('a')] })} --prune`;
  const [declined, overtaken] = await Promise.all([untilAsked(words, rig.settings), untilAsked(words, rig.settings)]);
  expect(declined.shown).toMatch(new RegExp(`\\+ create machine a[^]* of account ${rig.account}\\?`));
  expect((await declined.answer('n')).code).toBe(130);

  const { instanceId } = await rig.millwright.createMachine({ cluster, ...inline('latecomer') });
  expect(await overtaken.answer('y')).toMatchObject({ code: 1, stdout: expect.stringMatching(/Conflict.*latecomer/) });
  expect(await instanceIds()).toEqual([instanceId]);
});

test('a hook gets JSON, stops with the command, and is served again by the attach that it suggests', async () => {
  const request = { cluster: rig.cluster(), ...inline('m0') };
  const old = await rig.millwright.createMachine(request);
  const folder = folderWith({});
  // The first run hangs in a child of the shell, which must be ended too.
  const hook = `cd ${folder}; [ -e started ] || { sh -c 'trap "touch ended; exit" TERM; touch started; sleep 999 & wait'; }; cat > input; echo said`;
  const replacing = startCommand(
    ['replace', 'm0', '-f', '-', '--json', '--before-delete', hook],
    rig.settings,
    request,
  );
  await until(() => existsSync(join(folder, 'started')));
  replacing.child.kill('SIGTERM');
  const detached = await replacing.ended;
  expect(detached).toMatchObject({
    code: 130,
    stderr: expect.stringMatching(/millwright attach \S+ --before-delete 'cd /),
  });
  await until(() => existsSync(join(folder, 'ended')));
  expect(await instanceIds()).toContain(old.instanceId);

  const [{ workflowId }] = JSON.parse(detached.stdout).error.details.workflows;
  const attached = await run(['attach', workflowId, '--json', '--before-delete', hook]);
  expect(attached.stderr).toContain('said');
  expect(await instanceIds()).toEqual(JSON.parse(attached.stdout).machines.map(({ instanceId }) => instanceId));
  expect(JSON.parse(readFileSync(join(folder, 'input'), 'utf8'))).toMatchObject({
    cluster: { name: request.cluster.name, region: 'us-east-1' },
    machines: [{ name: 'm0', instanceId: old.instanceId }],
  });
});

test('a hook whose command does not exist fails at once, and the old instance stays', async () => {
  const request = { cluster: rig.cluster(), ...inline('m0') };
  const { instanceId } = await rig.millwright.createMachine(request);
  const { code, stderr } = await run('replace m0 -f - --after-create ./absent.sh', request);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/error: HookFailed: .*exited with 127/)]);
  expect(await instanceIds()).toEqual([instanceId]);
});

test("create, scale and delete cover the files' pools, and a delete asks first on a terminal", async () => {
  const cluster = rig.cluster();
  const bystander = await rig.millwright.createMachine({ cluster, ...inline('bystander') });
  const file = fileWith({ cluster, machines: [inline('m0')], pools: [pool('workers', 2), pool('spare', 1)] });
  const created = await run(`create -f ${file}`);
  expect(created).toMatchObject({ code: 0, stdout: expect.stringMatching(/^m0 +running[^]*^workers +2\/2 /m) });
  expect(created.stdout).not.toContain('bystander');
  expect((await run(`scale workers --replicas 3 -f ${file}`)).stdout).toMatch(/^workers +3\/3 /m);
  expect(await instanceIds()).toHaveLength(6);

  const [{ name: member }] = (await rig.millwright.listMachines({ cluster })).machines.filter((one) => one.pool);
  const [files, named, whole, mistyped, asked] = await Promise.all([
    run(`delete -f ${file} --dry-run`),
    run(`delete ${member} absent --cluster ${cluster.name} --dry-run`),
    run(`delete-cluster -f ${file} --dry-run`),
    run(`delete-pool worker -f ${file}`),
    untilAsked(`delete -f ${file}`, rig.settings),
  ]);
  const doomed = (text: string) => [...text.matchAll(/^- delete (\w+ \S+)/gm)].map(([, what]) => what);
  expect(doomed(files.stdout)).toEqual(['machine m0', 'pool spare', 'pool workers']);
  expect(doomed(named.stdout)).toEqual([`machine ${member}`]);
  expect(named.stderr).toContain('has no machine named absent');
  expect(doomed(whole.stdout)).toEqual(['machine bystander', ...doomed(files.stdout)]);
  expect(mistyped).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('no pool named worker, or it was empty. Did you mean workers?'),
  });
  expect(doomed(asked.shown)).toEqual(doomed(files.stdout));
  expect((await asked.answer('')).code).toBe(130);
  expect(await instanceIds()).toHaveLength(6);

  const deleted = await run(`delete -f ${file} --yes`);
  expect(deleted.code).toBe(0);
  expect(deleted.stderr).not.toContain('has no');
  expect(await instanceIds()).toEqual([bystander.instanceId]);
});

test("describe opens the console only with the worker's key", async () => {
  const request = { cluster: rig.cluster(), ...machine() };
  const { instanceId } = await rig.millwright.createMachine(request);
  rig.proxy.setCondition(instanceId, { console: '\x1b[32mOK\x1b[0m booted\r\ntoken abc\x07\r\n' });
  const [opened, sealed] = await Promise.all([
    run('describe m0 -f - --console', request),
    run('describe m0 -f - --console --json', request, { MILLWRIGHT_SEAL_KEYS: generateKey() }),
  ]);
  expect(opened.stdout).toMatch(new RegExp(`^Instance: +${instanceId}$[^]*^Bootstrap data: +stored .*until `, 'm'));
  expect(opened.stdout.split('\nConsole:\n')[1]).toBe('OK booted\ntoken abc\\u0007\n');

  const [described] = JSON.parse(sealed.stdout).machines;
  expect(described).toMatchObject({ instanceId, bootstrap: { stored: true } });
  expect(described).not.toHaveProperty('console');
  expect(sealed.stderr).toContain("lacks the worker's key");
});

test("doctor exits 1 when a check fails, such as the caller's key, and asks before it launches", async () => {
  const file = fileWith({ cluster: rig.cluster() });
  const [matching, differing, asked] = await Promise.all([
    run(`doctor -f ${file}`),
    run(`doctor -f ${file} --json`, undefined, { MILLWRIGHT_SEAL_KEYS: generateKey() }),
    untilAsked(`doctor -f request.json --launch`, rig.settings),
  ]);
  expect(matching).toMatchObject({ code: 0, stdout: expect.stringMatching(`Account ${rig.account}: .* 0 failed`) });
  const failed = JSON.parse(differing.stdout).checks.filter(({ outcome }) => outcome === 'failed');
  expect([differing.code, failed]).toMatchObject([1, [{ detail: expect.stringContaining('MILLWRIGHT_SEAL_KEYS') }]]);

  expect(asked.shown).toContain(`of account ${rig.account}`);
  expect((await asked.answer('no')).code).toBe(130);
  expect(rig.proxy.calls.filter(({ action }) => action === 'RunInstances')).toEqual([]);
});
