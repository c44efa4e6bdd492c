import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { folderWith, startCommand } from '../support/command.js';
import { until } from '../support/waiting.js';
import { useTemplate } from './cluster.js';
import { freeze, type Host } from './hosts.js';

// The tests share one cluster, and the last leaves it without a quorum.
const cluster = useTemplate({ masters: 3, nodes: 2 });

const AFTER_MS = 30_000;
/** No limit on the unhealthy, which would otherwise be what stops a wrong verdict. */
const HEAL = `{ every: 2s, after: ${AFTER_MS}ms, maxUnhealthy: 100% }`;
/** Long enough for healing to have acted, if it were going to. */
const outlastHealing = () => sleep(AFTER_MS + 10_000);

const masters = () => cluster.hosts.live().filter(({ isMaster }) => isMaster);
const workers = () => cluster.hosts.live().filter(({ isMaster }) => !isMaster);

async function expectToSucceed(command: string) {
  const { code, stderr } = await cluster.run(command);
  expect(code, stderr).toBe(0);
}

async function attention() {
  const { stdout } = await startCommand('operations -o json', cluster.rig.settings).ended;
  return JSON.parse(stdout).attention.map(({ name, cause, nextStep }) => `${name}: ${cause} ${nextStep}`);
}

/** `expect.poll`, slowly enough to leave the hosts their processor. */
const eventually = (look: () => unknown) => expect.poll(look, { timeout: 180_000, interval: 5000 });

async function masterThat(leads: boolean) {
  const leading = await Promise.all(masters().map(cluster.leadsEtcd));
  return masters()[leading.indexOf(leads)];
}

/** Asks a master itself, and not the balancer. */
async function readinessOf({ nodeName }: Host) {
  const server = `--server=https://${masters()[0].address}:6443`;
  return cluster.kubectl(
    server,
    'get',
    'node',
    nodeName,
    '-o',
    'jsonpath={.status.conditions[?(@.type=="Ready")].status}',
  );
}

let before: { hosts: Host[]; launches: number };
const launched = () => cluster.rig.proxy.launches.length - before.launches;

/** Waits until the cluster is whole without these hosts, and checks that each cost one launch and that no other went. */
async function expectReplaced(...hosts: Host[]) {
  await until(() => hosts.every(({ isUp }) => !isUp), 480_000);
  await vi.waitFor(() => cluster.expectWhole(), { timeout: 360_000, interval: 3000 });
  await eventually(attention).toEqual([]);
  expect(before.hosts.filter(({ isUp }) => !isUp)).toEqual(before.hosts.filter((host) => hosts.includes(host)));
  expect(launched()).toBe(hosts.length);
}

beforeAll(async () => {
  cluster.edit('cluster.yaml', (text) =>
    text.replace(
      /^kind: (KubeadmControlPlane|MachineDeployment)\nmetadata:\n/gm,
      `$&  annotations: { millwright/heal: '${HEAL}' }\n`,
    ),
  );
  await cluster.millwright('apply', '--yes');
  await cluster.signIn();
  await cluster.deployWorkload();
  // With both of its pods on a hung node, this budget would hold a drain until Kubernetes gave the pods up.
  await cluster.kubectl(
    'patch',
    'pdb',
    'web-budget',
    '--type=merge',
    '-p',
    '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}',
  );
});

beforeEach(() => void (before = { hosts: cluster.hosts.live(), launches: cluster.rig.proxy.launches.length }));

describe('nothing is replaced', () => {
  test('for an outage of the API, though it turns Nodes Unknown for longer than they may be', async () => {
    cluster.balancer.isCut = true;
    onTestFinished(() => void (cluster.balancer.isCut = false));
    await eventually(() => Promise.all(workers().map(readinessOf))).toEqual(['Unknown', 'Unknown']);
    await outlastHealing();
    expect(await attention()).toEqual([expect.stringContaining('cannot be reached')]);

    cluster.balancer.isCut = false;
    await outlastHealing();
    await expectReplaced();
  });

  test('for a missing network plugin, which is named', async () => {
    const files = before.hosts.map(({ folder }) => join(folder, 'etc/cni/net.d/pods.conflist'));
    const plugin = readFileSync(files[0]);
    for (const file of files) rmSync(file);
    try {
      await eventually(attention).toEqual([expect.stringContaining('no network plugin')]);
      await outlastHealing();
    } finally {
      for (const file of files) writeFileSync(file, plugin);
    }
    await expectReplaced();
  });
});

/** Until the test ends, the worker leaves the Nodes to a command that has only the rights of examples/adapter-rbac.yaml. */
async function serveAdapter() {
  await cluster.writeAdapterKubeconfig();
  onTestFinished(async () => void (await cluster.millwright('hooks', '--forget')));
  await cluster.start(`hooks --kubeconfig ${cluster.kubeconfig}`).untilPrinted(/Serving them/);
}

describe.each(['the worker', 'a command'])('with the adapter in %s, a node', (server) => {
  beforeEach(async () => void (server === 'a command' && (await serveAdapter())));

  test('that hangs is replaced, successor first', async () => {
    const [hung] = workers();
    freeze(hung);
    await until(() => launched() > 0, 300_000);
    expect(hung.isUp).toBe(true);
    await expectReplaced(hung);
  });

  test('with a deadline is drained past a budget, which holds until the grace period is due', async () => {
    const [doomed] = workers();
    const { nodeName, instanceId } = doomed;
    const metadata = { name: 'guarded', labels: { app: 'guarded' } };
    const containers = [{ name: 'main', image: 'registry.k8s.io/pause:3.10' }];
    const budget = { minAvailable: 1, selector: { matchLabels: metadata.labels } };
    const files = folderWith({
      'pod.json': {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata,
        spec: { nodeName, containers, terminationGracePeriodSeconds: 15 },
      },
      'budget.json': { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata, spec: budget },
    });
    await cluster.kubectl('apply', '-f', files);
    await cluster.kubectl('wait', '--for=condition=Ready', 'pod/guarded');
    await cluster.casualties();

    const deadline = Date.now() + 60_000;
    await cluster.rig.millwright.reportDisruption({
      cluster: { ...cluster.rig.network, name: 'example', region: cluster.rig.region },
      instanceId,
      reason: 'to be powered off',
      deadline: new Date(deadline).toISOString(),
    });
    await cluster.kubectl('wait', '--for=jsonpath={.spec.unschedulable}=true', `node/${nodeName}`);
    expect(Date.now()).toBeLessThan(deadline - 40_000);
    await expect.poll(() => cluster.list('pods', '-l', 'app=guarded')).toEqual([]);
    expect(Date.now()).toSatisfy((now: number) => now > deadline - 25_000 && now < deadline);

    await expectReplaced(doomed);
    expect(await cluster.casualties()).toEqual([]);
  });
});

test('a node that hangs is replaced once, by the roll that is under way', async () => {
  const old = workers();
  freeze(old[1]);
  // The roll then waits for its drain for longer than healing waits for its Node.
  await eventually(() => readinessOf(old[1])).toBe('Unknown');
  await expectToSucceed('replace example-md-0');
  await expectReplaced(...old);
});

describe('a master', () => {
  test('that leads etcd and is terminated comes back by itself', async () => {
    const leader = await masterThat(true);
    await cluster.rig.proxy.interrupt(leader.instanceId);
    await expectReplaced(leader);
  });

  test('that leads etcd and hangs comes back by itself', async () => {
    const leader = await masterThat(true);
    freeze(leader);
    await expectReplaced(leader);
  });

  test('that follows and is terminated is replaced once, though an apply comes while it heals', async () => {
    const follower = await masterThat(false);
    await cluster.rig.proxy.interrupt(follower.instanceId);
    await until(() => launched() > 0, 300_000);
    // The apply may find its plan overtaken, and then the next has nothing to do.
    const { code, stderr } = await cluster.run('apply --yes --allow-replace');
    if (code !== 0) expect(stderr).toContain('Conflict');
    await expectToSucceed('apply --yes');
    await expectReplaced(follower);
  });

  test('is left alone, and reported, when two are dead', async () => {
    const dead = masters().slice(0, 2);
    const { machines } = JSON.parse((await cluster.run('list -o json')).stdout);
    await Promise.all(dead.map(({ instanceId }) => cluster.rig.proxy.interrupt(instanceId)));
    for (const { name } of machines.filter(({ instanceId }) => dead.some((host) => host.instanceId === instanceId)))
      await eventually(attention).toContainEqual(expect.stringMatching(`^${name}: `));
    await outlastHealing();
    expect(await attention()).toContainEqual(expect.stringMatching(/quorum|majority/));
    expect([launched(), masters().length, workers().length]).toEqual([0, 1, 2]);
  });
});
