import { X509Certificate } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { describeInstance, tagsOf, userDataOf } from '../support/account.js';
import { folderWith, runCommand } from '../support/command.js';
import { machine } from '../support/requests.js';
import { useRig } from '../support/use-rig.js';
import { until } from '../support/waiting.js';

const rig = useRig();

const CONTROL_PLANE = [0, 1, 2].map((ordinal) => `example-control-plane-${ordinal}`);

/** A way to run a command on examples/kubeadm, with bootstrap data of the user's own. */
function exampleCluster() {
  const folder = folderWith({
    'network.json': { cluster: rig.network },
    init: '#!/bin/sh\nkubeadm init\n',
    join: '#!/bin/sh\nkubeadm join\n',
  });
  const data = `--bootstrap ${CONTROL_PLANE[0]}=${folder}/init --bootstrap ${folder}/join`;
  return (command: string, flags = '') =>
    runCommand(
      `${command} -f kubeadm ${folder} ${command === 'create' ? data : ''} ${flags}`.split(/ +/).filter(Boolean),
      rig.settings,
    );
}

async function instances() {
  const ids = (await rig.holdings()).filter(({ kind }) => kind === 'instance').map(({ id }) => id);
  const described = await Promise.all(ids.map((id) => describeInstance(rig.aws, id)));
  return described
    .map((one) => {
      const { Name, 'sigs.k8s.io/cluster-api-provider-aws/role': role } = tagsOf(one);
      return [Name, role, one.InstanceType, one.Placement.AvailabilityZone].join(' ');
    })
    .sort();
}

const EXPECTED_CONTROL_PLANE = CONTROL_PLANE.map(
  (name, at) => `${name} control-plane m6i.xlarge us-east-1${'abc'[at]}`,
);

test('a control-plane machine has the same zone whether it is made alone or with the others', async () => {
  const run = exampleCluster();
  expect(await run('create', `--name ${CONTROL_PLANE[2]}`)).toMatchObject({ code: 0 });
  expect(await run('create', `--name ${CONTROL_PLANE.join(' ')}`)).toMatchObject({ code: 0 });
  expect(await instances()).toEqual(EXPECTED_CONTROL_PLANE);

  expect(await run('delete-cluster', '--yes')).toMatchObject({ code: 0 });
  expect(await rig.kinds()).toEqual([]);
});

test('a cluster template gives a control plane over three zones and a pool in one, and delete removes both', async () => {
  const run = exampleCluster();
  const created = await run('create');
  expect(created).toMatchObject({ code: 0 });
  // A member is tagged at its launch, before it has an id, so its Name is the pool's.
  const node = 'example-md-0 node m6i.large us-east-1b';
  expect(await instances()).toEqual([...EXPECTED_CONTROL_PLANE, node, node]);

  expect(await run('delete', '--yes')).toMatchObject({ code: 0 });
  expect(await rig.kinds()).toEqual([]);
  // Its record would otherwise tell the later tests that this cluster has been started.
  expect(await run('delete-cluster', '--yes')).toMatchObject({ code: 0 });
});

test('a dry run resolves the example with the data of its specs, and makes no keys', async () => {
  const network = { cluster: { ...rig.network, kubernetes: { endpoint: 'api.example.com:6443' } } };
  const { code, stdout, stderr } = await runCommand('create -f kubeadm - --dry-run --json', rig.settings, network);
  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout).machines.map(({ store }) => store)).toEqual(Array(4).fill('secrets-manager'));
  expect(await rig.kinds()).toEqual([]);
});

test('create launches the first master from its spec, and kubeconfig then needs only the file', async () => {
  const network = { cluster: { ...rig.network, kubernetes: { endpoint: '127.0.0.1:1' } } };
  const run = (words: string) => runCommand(`${words} -f kubeadm -`, rig.settings, network);
  expect(await run(`create ${CONTROL_PLANE.join(' ')}`)).toMatchObject({ stderr: expect.stringContaining('Apply it') });
  expect(await instances()).toEqual([]);

  // The create waits for a kubeadm that the emulator never runs.
  expect(await run(`create ${CONTROL_PLANE[0]} --no-wait`)).toMatchObject({ code: 0 });
  await until(async () => (await rig.kinds()).includes('instance'));
  const { stdout, stderr } = await runCommand('kubeconfig -f kubeadm --ttl 30m', rig.settings);
  expect(stdout, stderr).toContain('https://127.0.0.1:1');
  const { validTo } = new X509Certificate(atob(parse(stdout).users[0].user['client-certificate-data']));
  expect(Math.ceil((Date.parse(validTo) - Date.now()) / 600_000)).toBe(3);
  expect(await run('delete-cluster --yes')).toMatchObject({ code: 0 });
});

test("a subnet outside a Machine's failure domain is refused at its line, with no launch", async () => {
  const cluster = rig.cluster();
  const { spec } = machine({ store: 'secrets-manager', spec: { subnet: rig.network.subnets[0] } });
  const documents = [
    { cluster },
    { kind: 'Machine', metadata: { name: 'a' }, spec: { failureDomain: 'us-east-1b' } },
    { kind: 'AWSMachine', metadata: { name: 'a' }, spec },
  ];
  const folder = folderWith({ join: '#!/bin/sh\n' });
  const refused = await runCommand(`create -f - --bootstrap ${folder}/join`, rig.settings, documents);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/^<stdin>:1: .*us-east-1b/m) });
  expect(rig.proxy.calls.filter(({ action }) => action === 'RunInstances')).toEqual([]);
});

test('raw data reaches the instance byte for byte, with the cluster and region from the environment', async () => {
  const { name, region } = rig.cluster();
  const settings = { ...rig.settings, MILLWRIGHT_CLUSTER: name, AWS_REGION: region };
  const folder = await mkdtemp(join(tmpdir(), 'raw-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const bytes = Buffer.from('\uFEFF<powershell>\r\necho é\r\n</powershell>', 'utf16le');
  await writeFile(join(folder, 'data'), bytes);

  const request = { ...machine({ spec: { subnet: rig.network.subnets[0] } }), bootstrap: undefined };
  const flags = `--bootstrap ${join(folder, 'data')} --bootstrap-format raw --json`;
  const created = await runCommand(`create -f - ${flags}`, settings, request);
  expect(created).toMatchObject({ code: 0 });
  expect(await userDataOf(rig.aws, JSON.parse(created.stdout).machines[0].instanceId)).toEqual(bytes);

  expect(await runCommand('delete-cluster --yes', settings)).toMatchObject({ code: 0 });
  expect(await rig.kinds()).toEqual([]);
});
