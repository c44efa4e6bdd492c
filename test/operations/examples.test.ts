import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { findTools } from '../../testing/servers/tools.js';
import { describeInstance, tagsOf } from '../support/account.js';
import { folderWith, runCommand, startProgram } from '../support/command.js';
import { request } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { until } from '../support/waiting.js';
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
  const PATH = [dirname((await findTools()).temporal), process.env.PATH].join(delimiter);
  const { code, stdout, stderr } = await startProgram(['sh', 'temporal-cli.sh'], { ...rig.settings, PATH }).ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });

  const [made, report] = stdout.split(/^(?=\{)/m).map((text) => JSON.parse(text).result);
  expect(made).toMatchObject({ state: 'running', warnings: [expect.stringContaining('bootstrap.text')] });
  expect(report.resources).toMatchObject([{ id: made.instanceId, outcome: 'deleted' }, { kind: 'secret' }]);
  expect(await rig.kinds()).toEqual([]);
});

/** It notes its calls, and knows the nodes that the test writes beside it. */
const KUBECTL = `#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >> calls
[ "$1" = get ] || exit 0
cat nodes.json
`;

test.each([
  ['roll.js', (file: string) => ['hooks/roll.js', file]],
  [
    'run.js',
    (file: string) => [
      ...[CLI, 'apply', '-f', file, '--allow-replace', '--yes'],
      ...['--after-create', 'node hooks/run.js wait', '--before-delete', 'node hooks/run.js drain'],
    ],
  ],
])('hooks/%s waits for the new node and drains the old one, by a stand-in for kubectl', async (_, argumentsFor) => {
  const input = request(rig.cluster(), { store: 'ignition-inline' });
  const old = await rig.millwright.createMachine(input);
  const nodes = (providerIDs: object) => ({
    items: Object.entries(providerIDs).map(([name, providerID]) => ({ metadata: { name }, spec: { providerID } })),
  });
  const folder = folderWith({
    kubectl: KUBECTL,
    calls: '',
    'nodes.json': nodes({ old: old.providerID, other: 'aws:///us-east-1a/i-0' }),
    'request.json': { ...input, spec: { ...input.spec, instanceType: 'm5.xlarge' } },
  });
  const calls = () => readFileSync(join(folder, 'calls'), 'utf8').trimEnd().split('\n');
  const PATH = [folder, dirname(process.execPath), process.env.PATH].join(delimiter);
  const rolling = startProgram([process.execPath, ...argumentsFor(join(folder, 'request.json'))], {
    ...rig.settings,
    PATH,
  });

  await until(() => calls().length > 1);
  const successor = (await rig.holdings()).find(({ id }) => id !== old.instanceId);
  const { AvailabilityZone } = (await describeInstance(rig.aws, successor.id)).Placement;
  const joined = nodes({ old: old.providerID, new: `aws:///${AvailabilityZone}/${successor.id}` });
  writeFileSync(join(folder, 'nodes.json'), JSON.stringify(joined));

  expect((await rolling.ended).code).toBe(0);
  expect(calls().filter((call) => !call.startsWith('get nodes'))).toEqual([
    expect.stringMatching(/^wait --for=condition=Ready \S+ node\/new$/),
    expect.stringMatching(/^drain (--\S+ )+old$/),
  ]);
  expect(await rig.holdings()).toEqual([successor]);
});
