import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { folderWith, runCommand } from '../support/command.js';
import { request } from '../support/requests.js';
import { until } from '../support/waiting.js';
import { useCluster } from './cluster.js';
import { NEW_VERSION, OLD_VERSION } from './programs.js';

const cluster = useCluster({ masters: 1, nodes: 1, certificateFiles: true, withoutProviderIds: true });

const MASTER = 'example-control-plane-0';

const writesToAws = () => cluster.rig.proxy.calls.filter(({ action }) => !/^(Describe|Get|List)/.test(action)).length;

/** Until the test ends. */
function editForNow(file: string, change: (text: string) => string) {
  const original = readFileSync(join(cluster.folder, file), 'utf8');
  cluster.edit(file, change);
  onTestFinished(() => cluster.edit(file, () => original));
}

const otherType = (text: string) => text.replace(/m6i\./g, 'm7i.');

test('a roll with only the init data is refused, and nothing is launched', async () => {
  editForNow('secrets/bootstrap.yaml', (text) => text.replace('name: example-control-plane\n', 'name: unused\n'));
  editForNow('cluster.yaml', otherType);
  const before = writesToAws();
  for (const command of ['apply --yes --allow-replace', `replace ${MASTER}`]) {
    expect(await cluster.run(`${command} --kubeconfig ${cluster.kubeconfig}`)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/example-control-plane-0 .*`kubeadm init`.*joinBootstrap/),
    });
  }
  expect(writesToAws()).toBe(before);
  await cluster.expectWhole();
});

test("a wrong kubeconfig, or another cluster's, is refused before any write", async () => {
  const { rig } = cluster;
  const other = request(rig.cluster(), { store: 'secrets-manager' });
  await rig.millwright.createMachine(other);
  editForNow('cluster.yaml', otherType);
  const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  const signedInWith = (token) => ({ ...config, users: [{ name: 'admin', user: { token } }] });
  const wrong = folderWith({
    revoked: signedInWith('revoked'),
    powerless: signedInWith((await cluster.kubectl('create', 'token', 'default')).trim()),
  });

  const before = writesToAws();
  for (const [file, why] of Object.entries({
    missing: /ENOENT/,
    revoked: /Unauthorized/,
    powerless: /cannot list resource "nodes"/,
  })) {
    const refused = await cluster.run(`apply --yes --allow-replace --kubeconfig ${join(wrong, file)}`);
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(why) });
  }
  expect(await runCommand(`replace m0 --kubeconfig ${cluster.kubeconfig} -f -`, rig.settings, other)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('is for another cluster'),
  });
  expect(writesToAws()).toBe(before);
});

test('a successor that joins and then fails its gate is withdrawn, and the one master still works', async () => {
  const before = cluster.instanceIds();
  cluster.balancer.isFailing = ({ instanceId }) => !before.includes(instanceId);
  onTestFinished(() => void (cluster.balancer.isFailing = () => false));

  const replace = cluster.start(`replace ${MASTER} --kubeconfig ${cluster.kubeconfig} --healthy-timeout 75s`);
  const voters = async () =>
    (await cluster.etcdMembers().catch(() => [])).filter((name) => !name.startsWith('learner'));
  await expect.poll(voters).toHaveLength(2);
  expect(await replace.ended).toMatchObject({ code: 1, stderr: expect.stringContaining('Target.FailedHealthChecks') });
  expect(cluster.instanceIds()).toEqual(before);
  await cluster.kubectl('create', 'configmap', 'written-afterwards');
  await cluster.expectWhole();
});

test("an upgrade whose launch EC2 refuses leaves kubeadm's configuration as it was", async () => {
  const { proxy } = cluster.rig;
  const configuration = () => cluster.kubectl('get', 'configmap', 'kubeadm-config', '-n', 'kube-system', '-o', 'yaml');
  editForNow('cluster.yaml', (text) => text);
  cluster.versionInFiles(NEW_VERSION);
  let atLaunch;
  const fault = { before: async () => (atLaunch ??= await configuration()) };
  onTestFinished(proxy.inject({ action: 'CreateSecret', fault }).remove);
  onTestFinished(
    proxy.inject({ action: 'RunInstances', times: Infinity, fault: { error: 'VcpuLimitExceeded' } }).remove,
  );

  const apply = `apply --yes --allow-replace --kubeconfig ${cluster.kubeconfig}`;
  expect(await cluster.run(apply)).toMatchObject({ code: 1, stderr: expect.stringContaining('QuotaExceeded') });
  expect(atLaunch).toContain(`kubernetesVersion: ${NEW_VERSION}`);
  expect(await configuration()).toContain(`kubernetesVersion: ${OLD_VERSION}`);
  await cluster.expectWhole();
});

test('one master and a pool go to the next minor version', async () => {
  cluster.versionInFiles(NEW_VERSION);
  expect(await cluster.run(`apply --yes --allow-replace --kubeconfig ${cluster.kubeconfig}`)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('CoreDNS keeps its image, unless a KubeadmConfigSpec names one'),
  });
  expect(await cluster.casualties()).toEqual([]);
  await cluster.expectWhole();
  await cluster.expectVersion(NEW_VERSION);
});

test('with `millwright hooks` running, a lost member comes back as a Ready Node, and a plain scale drains one', async () => {
  await cluster.start(`hooks --kubeconfig ${cluster.kubeconfig}`).untilPrinted(/Serving them/);
  onTestFinished(() =>
    cluster.rig.millwright.setHooks({ cluster: { name: 'example', region: cluster.rig.region }, hooks: false }),
  );
  const lost = cluster.hosts.live().find(({ isMaster }) => !isMaster);
  await cluster.rig.proxy.interrupt(lost.instanceId);
  await until(() => cluster.instanceIds().length === 2 && !cluster.instanceIds().includes(lost.instanceId), 120_000);
  await expect.poll(() => cluster.expectWhole().then(() => 'whole')).toBe('whole');

  expect(await cluster.run('scale example-md-0 --replicas 2')).toMatchObject({ code: 0 });
  await cluster.expectWhole({ masters: 1, nodes: 2 });
  const newest = cluster.hosts.live().at(-1);
  await cluster.kubectl(
    'run',
    'tenant',
    '--image=registry.k8s.io/pause:3.10',
    `--overrides={"spec":{"nodeName":"${newest.nodeName}"}}`,
  );
  await cluster.kubectl('wait', '--for=condition=Ready', 'pod/tenant');
  await cluster.casualties();

  expect(await cluster.run('scale example-md-0 --replicas 1')).toMatchObject({ code: 0 });
  expect(cluster.instanceIds()).not.toContain(newest.instanceId);
  expect(await cluster.casualties()).toEqual([]);
  await cluster.expectWhole();
});

test('a budget that allows no eviction stops the roll with the old node intact, and progress names the pod and the budget', async () => {
  await cluster.kubectl('wait', '--for=jsonpath={.status.readyReplicas}=2', 'deployment/web');
  await cluster.kubectl('patch', 'pdb', 'web-budget', '-p', '{"spec":{"minAvailable":2}}');
  const pods = async () =>
    (await cluster.list('pods', '-l', 'app=web')).map(({ metadata, spec }) => `${metadata.name} on ${spec.nodeName}`);
  const [before, placed] = [cluster.instanceIds(), await pods()];
  editForNow('cluster.yaml', (text) => text.replace('m6i.large', 'm7i.large'));

  const blocked = /pod default\/web-\S+ cannot be evicted: The disruption budget web-budget/;
  const apply = cluster.start(`apply --yes --allow-replace --kubeconfig ${cluster.kubeconfig} --hook-timeout 45s`);
  await apply.untilPrinted(new RegExp(`^pool example-md-0: .*${blocked.source}`, 'm'));
  expect(await apply.ended).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(new RegExp(`HookFailed: .*${blocked.source}`)),
  });
  expect(cluster.instanceIds()).toEqual([...before, expect.any(String)]);
  expect(await pods()).toEqual(placed);
  await cluster.expectWhole({ masters: 1, nodes: 2 });
});
