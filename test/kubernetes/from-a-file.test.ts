import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { loadManifests } from '../../client/index.js';
import { heldAtStart } from '../support/late.js';
import { failureOf } from '../support/waiting.js';
import { useTemplate } from './cluster.js';
import { NEW_VERSION } from './programs.js';

const cluster = useTemplate({ masters: 3, nodes: 2 });

const launches = () => cluster.rig.proxy.launches.length;

async function expectToSucceed(command: string) {
  const { code, stderr } = await cluster.run(command);
  expect(code, stderr).toBe(0);
}

async function plannedActions() {
  const { stdout } = await cluster.run('plan --json');
  return [...new Set(JSON.parse(stdout).changes.map(({ action }) => action))];
}

async function eventTtls() {
  const pods = await cluster.list('pods', '-n', 'kube-system', '-l', 'component=kube-apiserver');
  return pods.map(({ spec }) => spec.containers[0].command.find((flag) => flag.startsWith('--event-ttl')));
}

test('one command takes the file to five Nodes that can run pods', async () => {
  await expectToSucceed('apply --yes');
  await cluster.signIn();

  // Only the add-on lifts this taint, and no gate passes with it.
  const taints = (await cluster.list('nodes')).flatMap(({ spec }) => spec.taints ?? []);
  expect(taints.map(({ key }) => key)).toEqual(Array(3).fill('node-role.kubernetes.io/control-plane'));
  await cluster.deployWorkload();
  await cluster.expectWhole();
  expect(cluster.hosts.starts()).toBe(1);
  expect(await plannedActions()).toEqual(['none']);
});

test("a late apply does not put its add-ons back over a newer apply's", async () => {
  const { rig } = cluster;
  const role = /(kind: ClusterRole\s+metadata: \{ name: cloud-controller)[^}]*/;
  cluster.edit('cluster.yaml', (text) =>
    text.replace(/( {2}resources:\n.*\n +name: cloud-controller\n)/, '  strategy: Reconcile\n$1'),
  );
  const older = (await loadManifests([cluster.folder])).desiredRequest();
  cluster.edit('cluster.yaml', (text) => text.replace(role, '$1, labels: { by: newer } '));

  const late = heldAtStart(rig, 'applyCluster', older, () => expectToSucceed('apply --yes'));
  expect(await failureOf(late)).toMatchObject({ type: 'Conflict', message: expect.stringContaining('add-ons') });
  expect(await cluster.list('clusterroles', '-l', 'by=newer')).toHaveLength(1);
});

test('the earlier files take back add-ons that are stuck half way, and stop the apply that waits for them', async () => {
  const original = readFileSync(join(cluster.folder, 'cluster.yaml'), 'utf8');
  const homeless = '{ apiVersion: v1, kind: ConfigMap, metadata: { name: late, namespace: later } }';
  cluster.edit('cluster.yaml', (text) =>
    text.replace('by: newer', 'by: stuck').replace(/^( +)# Stands in/m, `$1${homeless}\n\n$1---\n\n$&`),
  );
  const request = (await loadManifests([cluster.folder])).desiredRequest();
  cluster.edit('cluster.yaml', () => original);
  const stuck = await cluster.rig.millwright.start('applyCluster', request);
  await expect.poll(() => cluster.list('clusterroles', '-l', 'by=stuck')).toHaveLength(1);

  await expectToSucceed('apply --yes');
  await cluster.kubectl('create', 'namespace', 'later');

  expect.soft(await cluster.list('clusterroles', '-l', 'by=newer')).toHaveLength(1);
  expect(await failureOf(stuck.result())).toMatchObject({ type: 'Conflict' });
  expect(await cluster.list('configmaps', '-n', 'later', '--field-selector=metadata.name=late')).toEqual([]);
});

test('a successor whose kubeadm fails ends the request with its output, and kubeadm-config is taken back', async () => {
  const original = readFileSync(join(cluster.folder, 'cluster.yaml'), 'utf8');
  onTestFinished(() => cluster.edit('cluster.yaml', () => original));
  const sabotage = 'kubeadmConfigSpec:\n    preKubeadmCommands: [rm /run/kubeadm/kubeadm-join-config.yaml]';
  cluster.edit('cluster.yaml', (text) =>
    text.replace('kubeadmConfigSpec:', sabotage).replace('value: 1h', 'value: 3h'),
  );
  const before = cluster.instanceIds();

  expect(await cluster.run('apply --yes --allow-replace --healthy-timeout 1h')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/kubeadm failed on instance[^]*no such file or directory/),
  });
  await expect.poll(cluster.instanceIds).toEqual(before);
  expect(await cluster.kubectl('get', 'configmap', 'kubeadm-config', '-n', 'kube-system', '-o', 'yaml')).not.toMatch(
    /value: 3h/,
  );
  await cluster.expectWhole();
});

test('one more apply changes the version and a flag of the API server together', async () => {
  await cluster.expireSecrets();
  cluster.versionInFiles(NEW_VERSION);
  cluster.edit('cluster.yaml', (text) => text.replace('value: 1h', 'value: 2h'));

  await expectToSucceed('apply --yes --allow-replace');
  await cluster.expectWhole();
  await cluster.expectVersion(NEW_VERSION);
  await expect.poll(eventTtls).toEqual(Array(3).fill('--event-ttl=2h'));
  expect(await cluster.casualties()).toEqual([]);
  expect(await plannedActions()).toEqual(['none']);
});

test("with Temporal's database lost, an apply launches nothing, and a roll after it works", async () => {
  await cluster.loseDatabase();
  const before = launches();
  await expectToSucceed('apply --yes');
  expect(launches()).toBe(before);

  await expectToSucceed('replace example-control-plane-1');
  await expectToSucceed('replace example-md-0');
  expect(launches()).toBe(before + 3);
  await cluster.expectWhole();
});
