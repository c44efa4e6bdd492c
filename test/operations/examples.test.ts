import { delimiter, dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ensureTools } from '../../testing/servers/tools.js';
import { describeInstance, tagsOf } from '../support/account.js';
import { folderWith, runCommand, startCommand, startProgram } from '../support/command.js';
import { useRig } from '../support/use-rig.js';
import { CLI } from '../support/worker.js';

const rig = useRig();

test('installer.js installs the OpenShift control plane, and only its masters stay', async () => {
  const network = join(folderWith({ 'network.json': { cluster: rig.network } }), 'network.json');

  const installed = await startProgram([process.execPath, 'installer.js', 'openshift', network], rig.settings).ended;
  expect(installed).toMatchObject({ code: 0, stderr: '' });
  expect(installed.stdout.match(/is running as aws:\/\/\/us-east-1[abc]\/i-/g)).toHaveLength(4);
  const holdings = await rig.holdings();
  const instances = holdings.filter(({ kind }) => kind === 'instance').map(({ id }) => describeInstance(rig.aws, id));
  const places = (await Promise.all(instances)).map((one) => `${tagsOf(one).Name} ${one.Placement.AvailabilityZone}`);
  expect(places.sort()).toEqual([
    'example-master-0 us-east-1a',
    'example-master-1 us-east-1b',
    'example-master-2 us-east-1c',
  ]);
  expect(await rig.kinds()).toEqual([...Array(3).fill('instance'), ...Array(6).fill('target')]);

  expect((await runCommand(`delete-cluster -f openshift ${network} --yes`, rig.settings)).code).toBe(0);
  expect(await rig.kinds()).toEqual([]);
});

test('the kubeadm node goes through its fallbacks, from spot to on-demand', async () => {
  rig.proxy.inject({ action: 'RunInstances', times: 3, fault: { error: 'InsufficientInstanceCapacity', status: 500 } });
  const created = await runCommand('create -f kubeadm-spot --name spot-0', rig.settings);
  expect(created).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/spot-0 +running .* m6i\.large +us-east-1a/),
  });

  const [a, b] = rig.network.subnets.map(({ id }) => id);
  const launches = rig.proxy.calls
    .filter(({ action }) => action === 'RunInstances')
    .map(({ params }) => JSON.stringify(params));
  expect(
    launches.map((sent) => [/m\w+\.large/.exec(sent)[0], /subnet-\w+/.exec(sent)[0], sent.includes('"0.10"')]),
  ).toEqual([
    ['m6i.large', a, true],
    ['m5.large', a, true],
    ['m6i.large', b, true],
    ['m6i.large', a, false],
  ]);
  expect(await rig.kinds()).toEqual(['instance', 'secret']);

  await runCommand('delete -f kubeadm-spot --name spot-0', rig.settings);
  expect(await rig.kinds()).toEqual([]);
});

test("temporal-cli.sh creates and deletes the machine of request.json with Temporal's own command", async () => {
  const installed = folderWith({ millwright: `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n` });
  const PATH = [installed, dirname((await ensureTools()).temporal), process.env.PATH].join(delimiter);
  const { code, stdout, stderr } = await startProgram(['sh', 'temporal-cli.sh'], { ...rig.settings, PATH }).ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });

  const [made, report] = stdout.split(/^(?=\{)/m).map((text) => JSON.parse(text).result);
  // Temporal's command prints an empty list as null.
  expect([made.state, made.warnings ?? []]).toEqual(['running', []]);
  expect(report.resources).toMatchObject([{ id: made.instanceId, outcome: 'deleted' }, { kind: 'secret' }]);
  expect(await rig.kinds()).toEqual([]);
});

test('dev takes faults, and each command that it prints runs as printed, with no millwright on PATH', async () => {
  const dev = startCommand('dev', {});
  onTestFinished(async () => {
    dev.child.kill('SIGTERM');
    await dev.ended;
  });
  const { input: printed } = await dev.untilPrinted(/Ready, with/);
  const exported = [...printed.matchAll(/^export (\w+)=(.*)/gm)];
  const settings = Object.fromEntries(exported.map(([, name, value]) => [name, value]));
  const run = (words: string, changes = {}) => runCommand(words, { ...settings, ...changes });
  const ending = (code: number, text: string) => ({ code, stderr: expect.stringContaining(text) });

  expect(await run('fault deny ec2:RunInstance')).toMatchObject(ending(2, 'such as ec2:RunInstances'));
  expect(await run('fault fail ec2:RunInstances <b>')).toMatchObject(ending(2, 'is no error code'));
  expect(await run('fault clear', { MILLWRIGHT_FAULT_PORT: '' })).toMatchObject(ending(3, 'Run `millwright dev`'));
  await run('fault fail ec2:RunInstances VcpuLimitExceeded');
  expect(await run('create -f request.json')).toMatchObject(ending(1, 'VcpuLimitExceeded'));
  await run('fault clear');

  const commands = printed.match(/(?<=^# {3}).* (-f|fault) .*/gm);
  const script = [...exported.map(([line]) => line), 'test -n "$AWS_DEFAULT_REGION"', ...commands].join('\n');
  const ran = await startProgram(['/bin/sh', '-ec', script], { PATH: '/nonexistent' }).ended;
  expect([commands.length, ran.code]).toEqual([5, 0]);
});
