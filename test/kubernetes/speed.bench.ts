import { afterAll, describe, expect, test } from 'vitest';
import { printTargets, round } from '../bench/figures.js';
import { type Cluster, useHosts, useTemplate } from './cluster.js';
import { writeOwnData } from './files.js';
import { NEW_VERSION } from './programs.js';
import { lose, mastersOf } from './restore.js';
import { applyWithSnapshots } from './snapshots.js';

const SHAPE = { masters: 3, nodes: 2, isAsInProduction: true };
const seconds = { today: {}, '0.3.0': {} } as Record<string, { ready?: number; floor?: number; upgrade?: number }>;
const restores = { anew: NaN, restored: NaN };

async function timed(work: () => Promise<unknown>) {
  const startedAt = performance.now();
  await work();
  return round((performance.now() - startedAt) / 1000);
}

async function run(cluster: Cluster, command: string) {
  const { code, stderr } = await cluster.run(command);
  expect(code, stderr).toBe(0);
}

/** etcd takes one member at a time, so the longest path is each master's time from its power to its Ready static pods. */
async function floorOf(cluster: Cluster) {
  const pods = await cluster.list('pods', '-n', 'kube-system', '-l', 'tier=control-plane');
  const readyAt = ({ status }) => Date.parse(status.conditions.find(({ type }) => type === 'Ready').lastTransitionTime);
  const masters = cluster.hosts.live().filter(({ isMaster }) => isMaster);
  const times = masters.map(
    ({ nodeName, poweredAt }) =>
      Math.max(...pods.filter(({ spec }) => spec.nodeName === nodeName).map(readyAt)) - poweredAt,
  );
  return round(times.reduce((sum, time) => sum + time) / 1000);
}

async function timeUpgrade(cluster: Cluster, flags = '') {
  await cluster.deployWorkload();
  cluster.versionInFiles(NEW_VERSION);
  const upgrade = await timed(() => run(cluster, `apply --yes --allow-replace ${flags}`.trim()));
  await cluster.expectWhole();
  await cluster.expectVersion(NEW_VERSION);
  return upgrade;
}

describe('today', () => {
  const cluster = useTemplate(SHAPE);
  test('to Ready, and an upgrade', async () => {
    const ready = await timed(() => run(cluster, 'apply --yes'));
    await cluster.signIn();
    seconds.today = { ready, floor: await floorOf(cluster), upgrade: await timeUpgrade(cluster) };
  });
});

describe('a control plane alone', () => {
  const cluster = useTemplate({ ...SHAPE, nodes: 0 });
  test('made anew, and restored after the loss of two masters', async () => {
    restores.anew = await timed(() => applyWithSnapshots(cluster));
    await cluster.signIn();
    await cluster.kubectl('create', 'configmap', 'first-day');
    await run(cluster, 'snapshot');
    await lose(cluster, mastersOf(cluster).slice(1));
    restores.restored = await timed(() => run(cluster, 'restore --yes'));
    await cluster.expectWhole();
  });
});

describe('0.3.0', () => {
  const cluster = useHosts({ ...SHAPE, release: '0.3.0' }, ({ folder }) => writeOwnData(folder, SHAPE));
  test('to Ready, and an upgrade', async () => {
    const flags = `--kubeconfig ${cluster.admin}`;
    const ready = await timed(async () => {
      await run(cluster, 'create example-control-plane-0');
      await cluster.kubectl('get', 'configmap', 'cluster-info', '-n', 'kube-public');
      await run(cluster, `apply --yes ${flags}`);
    });
    seconds['0.3.0'] = { ready, floor: await floorOf(cluster), upgrade: await timeUpgrade(cluster, flags) };
  });
});

afterAll(() => {
  const { today, '0.3.0': release } = seconds;
  console.table(seconds);
  console.table(restores);
  printTargets({
    'to Ready, over the floor': [today.ready / today.floor, 1.15],
    "an upgrade, over 0.3.0's": [today.upgrade / release.upgrade, 1.5],
    'a restore, over making the control plane anew': [restores.restored / restores.anew, 1.25],
  });
});
