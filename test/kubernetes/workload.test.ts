import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { folderWith, startProgram } from '../support/command.js';
import { useCluster } from './cluster.js';
import { KUBECTL } from './programs.js';

const cluster = useCluster({ masters: 1, nodes: 2 });

const EXCLUDED = 'node.kubernetes.io/exclude-from-external-load-balancers';
const OWN_TAINT = { key: 'example.com/dedicated', effect: 'NoSchedule' };

const workers = () => cluster.hosts.live().filter(({ isMaster }) => !isMaster);
const apply = (flags = '', kubeconfig = cluster.kubeconfig) =>
  cluster.start(`apply --yes --allow-replace --kubeconfig ${kubeconfig} ${flags}`.trim());
const changeType = (type: string) => cluster.edit('cluster.yaml', (text) => text.replace(/m\w+\.large/, type));
const create = (...items: object[]) =>
  cluster.kubectl('apply', '-f', join(folderWith({ list: { apiVersion: 'v1', kind: 'List', items } }), 'list'));

/** New nodes register with these taints, until the test ends. */
function joinWith(...taints: object[]) {
  const file = 'secrets/bootstrap.yaml';
  const original = readFileSync(join(cluster.folder, file), 'utf8');
  const at = original.lastIndexOf('nodeRegistration:');
  const rest = original.slice(at).replace(/\n( +)/, `\n$1taints: ${JSON.stringify(taints)}\n$1`);
  cluster.edit(file, () => original.slice(0, at) + rest);
  onTestFinished(() => cluster.edit(file, () => original));
}

function pod(name: string, spec: object, metadata = {}) {
  const containers = [{ name: 'main', image: 'registry.k8s.io/pause:3.10' }];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: { app: name }, ...metadata },
    spec: { containers, ...spec },
  };
}

function deployment(name: string, spec: object, replicas = 1) {
  const template = { metadata: { labels: { app: name } }, spec: pod(name, spec).spec };
  const selector = { matchLabels: { app: name } };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec: { replicas, selector, template } };
}

function keepAll(app: string) {
  const spec = { maxUnavailable: 0, selector: { matchLabels: { app } } };
  return { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: app }, spec };
}

function liking(...names: string[]) {
  const preference = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: names }] };
  return {
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } },
  };
}

async function podsMadeBy(name: string) {
  const events = await cluster.list('events', '--field-selector', 'reason=SuccessfulCreate');
  return events.filter(({ involvedObject }) => involvedObject.name.startsWith(`${name}-`)).length;
}

/** What the adapter has written on the pool's Nodes. */
async function marks() {
  const nodes = await cluster.list('nodes', '-l', '!node-role.kubernetes.io/control-plane');
  return nodes.flatMap(({ metadata, spec }) => [
    ...(spec.unschedulable ? ['cordon'] : []),
    ...[
      ...Object.keys({ ...metadata.labels, ...metadata.annotations }),
      ...(spec.taints ?? []).map(({ key }) => key),
    ].filter((key) => key === EXCLUDED || key.startsWith('millwright/')),
  ]);
}

/** Collects the instances whose Nodes are labelled out of Services' balancers while they still run. */
function watchExclusions() {
  const excluded = new Set<string>();
  const words = `get nodes --watch --selector ${EXCLUDED} --output custom-columns=:.spec.providerID`.split(' ');
  const flags = ['--kubeconfig', cluster.admin, '--cache-dir', join(cluster.folder, '.cache')];
  startProgram([KUBECTL, ...flags, ...words], {}).child.stdout.on('data', (text) => {
    for (const { instanceId } of workers()) if (text.includes(instanceId)) excluded.add(instanceId);
  });
  return excluded;
}

test('a Node that the cloud controller has not initialized fails its gate, and the old nodes stay', async () => {
  const before = cluster.instanceIds();
  joinWith({ key: 'node.cloudprovider.kubernetes.io/uninitialized', value: 'true', effect: 'NoSchedule' });
  changeType('m7i.large');
  expect(await apply('--hook-timeout 40s').ended).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/HookFailed: .*uninitialized, because the cloud controller manager/),
  });
  expect(cluster.instanceIds()).toEqual(before);
  await cluster.expectWhole();
});

test('a roll ends whatever pods it meets, moves each once, and says what it destroys', async () => {
  const old = workers().map(({ nodeName }) => nodeName);
  const oldIds = workers().map(({ instanceId }) => instanceId);
  const [nodeName] = old;
  const tolerations = [OWN_TAINT];
  await cluster.kubectl('delete', 'deployment', 'web');
  await create(
    deployment('mover', { tolerations, ...liking(...old) }, 2),
    deployment('operator', { tolerations: [{ operator: 'Exists' }], ...liking(nodeName) }),
    pod('bare', { nodeName, volumes: [{ name: 'scratch', emptyDir: {} }] }),
    pod('report', { nodeName, restartPolicy: 'Never' }, { finalizers: ['example.com/upload'] }),
    pod('skipped', { nodeName }, { labels: { app: 'skipped', 'cluster.x-k8s.io/drain': 'skip' } }),
    keepAll('skipped'),
  );
  await cluster.kubectl('wait', '--for=condition=Available', 'deployment/mover', 'deployment/operator');
  await cluster.kubectl('wait', '--for=condition=Ready', 'pod/bare', 'pod/report', 'pod/skipped');
  await cluster.kubectl('delete', 'pod', 'report', '--wait=false');
  const excluded = watchExclusions();

  const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  const secrets = folderWith({
    token: await cluster.kubectl('create', 'token', 'millwright', '-n', 'kube-system'),
    kubeconfig: { ...config, users: [{ name: 'admin', user: { tokenFile: 'token' } }] },
  });
  joinWith({ key: 'node.cluster.x-k8s.io/uninitialized', effect: 'NoSchedule' }, OWN_TAINT);
  cluster.edit('cluster.yaml', (text) => text.replace('      version: v1.33.4', '      version: v1.33.3'));
  const { code, stderr } = await apply('--hook-timeout 90s', join(secrets, 'kubeconfig')).ended;
  expect({ code, stderr }).toMatchObject({ code: 0 });
  expect(stderr).toMatch(/Evicted pod default\/bare: it has no controller.*emptyDir scratch is lost/);
  expect(stderr).toContain('example-md-0 asks for Kubernetes v1.33.3, but its image has the kubelet v1.33.4');

  expect([...excluded].sort()).toEqual(oldIds.sort());
  await cluster.kubectl('wait', '--for=jsonpath={.status.readyReplicas}=2', 'deployment/mover');
  expect(await podsMadeBy('mover')).toBe(4);
  expect(await podsMadeBy('operator')).toBeLessThanOrEqual(3);
  expect(await marks()).toEqual([]);
  await cluster.expectWhole();
});

test('a budget holds through an outage of the API, and the failed roll leaves the Nodes as they were', async () => {
  const before = cluster.instanceIds();
  const guarded = workers().map(({ nodeName }, index) =>
    pod(`guarded-${index}`, { nodeName }, { labels: { app: 'guarded' } }),
  );
  await create(...guarded, {
    ...keepAll('guarded'),
    spec: { minAvailable: 2, selector: { matchLabels: { app: 'guarded' } } },
  });
  await cluster.kubectl('wait', '--for=condition=Ready', 'pod', '-l', 'app=guarded');
  await cluster.kubectl('delete', 'deployments', '--all');
  changeType('m5.large');
  const roll = apply('--hook-timeout 110s');
  await roll.untilPrinted(/guarded-\d cannot be evicted/);
  expect(await marks()).toEqual(expect.arrayContaining(['cordon', EXCLUDED, 'millwright/outdated']));

  cluster.balancer.isCut = true;
  onTestFinished(() => void (cluster.balancer.isCut = false));
  await sleep(80_000);
  cluster.balancer.isCut = false;
  await cluster.kubectl('wait', '--for=condition=Ready', 'nodes', '--all');
  await cluster.kubectl('wait', '--for=condition=Ready', 'pod/guarded-0', 'pod/guarded-1');

  expect(await roll.ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/HookFailed: .*guarded-\d/) });
  expect(cluster.instanceIds()).toEqual(expect.arrayContaining(before));
  expect(await marks()).toEqual([]);
});

test("Cluster API's drain timeout outranks a budget", async () => {
  const old = workers()
    .slice(0, 2)
    .map(({ instanceId }) => instanceId);
  cluster.edit('cluster.yaml', (text) =>
    text.replace('      failureDomain:', '      deletion: { nodeDrainTimeoutSeconds: 5 }\n$&'),
  );
  onTestFinished(() => cluster.edit('cluster.yaml', (text) => text.replace(/ +deletion: .*\n/, '')));
  expect(await apply('--hook-timeout 60s').ended).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/Pod default\/guarded-\d ends with/),
  });
  expect(cluster.instanceIds().filter((id) => old.includes(id))).toEqual([]);
  await cluster.expectWhole();
});

test('a pod that cannot stop holds no drain of a Node that is not Ready', async () => {
  // A pod that ended with its node comes back on a new Node of the same name.
  await cluster.kubectl('delete', 'pdb', '--all');
  const { nodeName, folder } = workers().at(-1);
  await create(pod('stuck', { nodeName, terminationGracePeriodSeconds: 1 }, { finalizers: ['example.com/never'] }));
  await cluster.kubectl('wait', '--for=condition=Ready', 'pod/stuck');
  // Without its network plugin the Node is not Ready, and cannot tear a pod down.
  rmSync(join(folder, 'etc/cni/net.d/pods.conflist'));
  await cluster.kubectl('wait', '--for=condition=Ready=false', `node/${nodeName}`);

  cluster.edit('cluster.yaml', (text) => text.replace('replicas: 2', 'replicas: 1'));
  const { code, stderr } = await apply('--hook-timeout 90s').ended;
  expect({ code, stderr }).toMatchObject({ code: 0 });
  expect(await cluster.list('pods', '-l', 'app=stuck')).toMatchObject([{ status: { phase: 'Running' } }]);
  await cluster.expectWhole({ masters: 1, nodes: 1 });
});
