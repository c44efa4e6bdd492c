import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster, InputOf } from '../../client/index.js';
import type { Launch } from '../../testing/index.js';
import { planLines } from '../output/plan.js';
import { machineTable, poolTable } from '../output/results.js';
import { count } from '../output/terminal.js';
import { confirm, show, type Stage, step } from './stage.js';

const LARGER_TYPE = 'm6i.2xlarge';
const NODE_TYPE = 'm6i.large';
const NODES = 30;
const HEALING_PATIENCE_MS = 120_000;

export async function rollControlPlane(stage: Stage, { cluster, machines }: InputOf<'createMachines'>): Promise<void> {
  const { proxy } = stage.stack;
  const larger = machines.map((machine) => ({ ...machine, spec: { ...machine.spec, instanceType: LARGER_TYPE } }));
  // The emulator's instances run no etcd for a hook to look after.
  const desired = { cluster, machines: larger, allowReplace: true, rollout: { hooks: false as const } };

  step('Planning larger masters');
  const { writes } = proxy;
  const { changes } = await stage.execute('planCluster', desired);
  show(planLines(changes));
  confirm(changes.filter(({ action }) => action === 'replace').length === 3, 'all three are to be replaced');
  confirm(proxy.writes === writes, 'the plan changed nothing in AWS');

  step('Rolling the control plane');
  const startedAt = Date.now();
  const rolled = await stage.execute('applyCluster', { ...desired, approved: changes.flatMap(({ id }) => id ?? []) });
  show(machineTable(rolled.machines));
  const counts = liveCountsSince(startedAt, proxy.launches);
  confirm(Math.min(...counts) === 3 && Math.max(...counts) === 4, 'AWS never had fewer than 3 masters, or more than 4');
  confirm(running(stage, LARGER_TYPE).length === 3, `all three are now ${LARGER_TYPE}`);
  await stage.expectHoldings(rolled.machines, { buckets: 0, objects: 0 });
}

export async function runPool(stage: Stage, cluster: Cluster): Promise<void> {
  const { proxy, faults, spec } = stage.stack;
  const pool = {
    name: 'nodes',
    replicas: NODES,
    spec: spec({ instanceType: NODE_TYPE, spotMarketOptions: {} }),
    bootstrap: { format: 'cloud-init' as const, text: '#cloud-config\nruncmd: [uptime]\n' },
    heal: { every: '1s' },
  };

  step(`Adding a pool of ${NODES} spot nodes`);
  const callsBefore = proxy.count('RunInstances');
  const { pools = [] } = await stage.execute('applyCluster', { cluster, pools: [pool] });
  show(poolTable(pools));
  const members = running(stage, NODE_TYPE);
  const zones = [...new Set(members.map(({ zone }) => zone))];
  const isEven = zones.every((one) => members.filter(({ zone }) => zone === one).length === NODES / 3);
  const calls = count(proxy.count('RunInstances') - callsBefore, 'launch call');
  confirm(members.length === NODES && isEven, `AWS runs ${NODES / 3} in each of three zones, from ${calls}`);

  step('EC2 takes a spot node back');
  await faults.interrupt(members[0]?.instanceId ?? '');
  const deadline = Date.now() + HEALING_PATIENCE_MS;
  while (running(stage, NODE_TYPE).length < NODES && Date.now() < deadline) {
    stage.signal.throwIfAborted();
    await sleep(100);
  }
  confirm(running(stage, NODE_TYPE).length === NODES, `the pool launched another, and has ${NODES} again`);
}

function running({ stack }: Stage, type: string): Launch[] {
  return stack.proxy.launches.filter(({ instanceType, state }) => instanceType === type && state === 'running');
}

/** How many instances there were after each launch and each termination. */
function liveCountsSince(since: number, launches: Launch[]): number[] {
  const moments = launches.flatMap(({ launchedAt, terminatedAt = 0 }) => [launchedAt, terminatedAt]);
  const liveAt = (at: number): number =>
    launches.filter(({ launchedAt, terminatedAt = Infinity }) => launchedAt <= at && at < terminatedAt).length;
  return moments.filter((at) => at >= since).map(liveAt);
}
