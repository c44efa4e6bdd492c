import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../support/waiting.js';
import type { Cluster } from './cluster.js';
import type { Host } from './hosts.js';

// One accident at one step of a master's replacement. Then the failure's advice is followed, and etcd and Kubernetes judge.

/** `ACCIDENTS_SEED` repeats an order, and the choices within each case. `ACCIDENTS_SAMPLE=2` runs two cases of each file. */
const seed = Number(process.env.ACCIDENTS_SEED) || randomInt(1, 2 ** 31);
const sampleSize = Number(process.env.ACCIDENTS_SAMPLE) || undefined;

const STEP_MS = 120_000;

/** Longer than the adapter waits before it asks why the API is silent. */
const OUTAGE_MS = 25_000;

/** Longer than a master takes from its boot to its vote. */
const SLOW_TERMINATION_MS = 30_000;

interface Roll {
  cluster: Cluster;
  old: Host;
  successor: () => Host | undefined;
  /** Decides whatever a case leaves open. */
  choice: number;
  command?: ReturnType<Cluster['start']>;
  isCanceled?: boolean;
}

/** Each step is armed before the roll begins. The roll then waits there, as far as it can be held, until `release`. */
const STEPS: Record<string, (roll: Roll) => Promise<{ reached: () => Promise<unknown>; release?: () => unknown }>> = {
  'the successor boots': async ({ successor }) => ({ reached: () => until(successor, STEP_MS) }),

  async 'the successor has joined'({ cluster, successor }) {
    cluster.balancer.isFailing = (host) => host === successor();
    return {
      reached: () => until(async () => (await cluster.etcdMembers()).includes(successor()?.nodeName), STEP_MS),
      release: () => (cluster.balancer.isFailing = () => false),
    };
  },

  async 'the master has left its balancer'({ cluster }) {
    const { hit, remove } = cluster.rig.proxy.inject({
      action: 'DeregisterTargets',
      fault: { after: () => undefined },
    });
    return { reached: () => hit, release: remove };
  },

  async 'the master is drained'({ cluster: { kubectl, list }, old }) {
    const overrides = JSON.stringify({ spec: { nodeName: old.nodeName } });
    await kubectl('run', 'tenant', '--image=registry.k8s.io/pause:3.10', `--overrides=${overrides}`);
    await kubectl('wait', '--for=condition=Ready', 'pod/tenant');
    await kubectl('create', 'pdb', 'tenant', '--selector=run=tenant', '--min-available=1');
    const isCordoned = async () =>
      (await list('nodes')).some(({ metadata, spec }) => metadata.name === old.nodeName && spec.unschedulable);
    return {
      reached: () => until(isCordoned, STEP_MS),
      release: () => kubectl('delete', 'pdb/tenant', 'pod/tenant', '--ignore-not-found', '--wait=false'),
    };
  },

  async 'the master has left etcd'({ cluster, old }) {
    let [hasLeft, isReleased] = [false, false];
    async function before() {
      hasLeft ||= !(await cluster.etcdMembers()).includes(old.nodeName);
      if (hasLeft) await until(() => isReleased);
    }
    // The guard reads the status checks each time that it judges.
    const { remove } = cluster.rig.proxy.inject({
      action: 'DescribeInstanceStatus',
      times: Infinity,
      fault: { before },
    });
    return {
      reached: () => until(() => hasLeft, STEP_MS),
      release() {
        isReleased = true;
        remove();
      },
    };
  },
};

const mastersOf = ({ hosts }: Cluster) => hosts.live().filter(({ isMaster }) => isMaster);

async function lose({ cluster }: Roll, host: Host) {
  await cluster.rig.proxy.interrupt(host.instanceId);
  await until(() => !host.isUp);
}

async function runningReplacement({ rig }: Cluster) {
  const query = `TaskQueue = '${rig.taskQueue}' AND WorkflowType = 'replaceMachine' AND ExecutionStatus = 'Running'`;
  for await (const { workflowId } of rig.temporal.workflow.list({ query })) return workflowId;
}

/** Gives a successor that is being withdrawn the time to join, if nothing bars it. */
function slowDownTerminations({ rig }: Cluster) {
  const { hit, remove } = rig.proxy.inject({ action: 'TerminateInstances', times: Infinity, fault: 'throttle' });
  void hit.then(() => sleep(SLOW_TERMINATION_MS)).then(remove);
  onTestFinished(remove);
}

const ACCIDENTS: Record<string, (roll: Roll) => Promise<unknown>> = {
  'the successor is lost': (roll) => lose(roll, roll.successor()),

  'another master is lost'(roll) {
    const others = mastersOf(roll.cluster).filter((host) => host !== roll.old && host !== roll.successor());
    return lose(roll, others[roll.choice % others.length]);
  },

  async 'the API is cut off'({ cluster: { balancer } }) {
    balancer.isCut = true;
    void sleep(OUTAGE_MS).then(() => (balancer.isCut = false));
  },

  async 'the request is canceled'(roll) {
    const { cluster, successor } = roll;
    if (!(await cluster.etcdMembers()).includes(successor().nodeName)) slowDownTerminations(cluster);
    await cluster.rig.temporal.workflow.getHandle(await runningReplacement(cluster)).cancel();
    roll.isCanceled = true;
  },

  async 'the adapter is killed'(roll) {
    const { cluster, command, choice } = roll;
    const workflowId = await runningReplacement(cluster);
    command.child.kill('SIGKILL');
    await command.ended;
    roll.isCanceled = choice % 2 === 0;
    const words = `${roll.isCanceled ? 'cancel' : 'attach'} ${workflowId} --kubeconfig ${cluster.kubeconfig}`;
    roll.command = cluster.start(words, { withFiles: false });
  },
};

type Case = [accident: string, step: string];

export const ALL_CASES = Object.keys(ACCIDENTS).flatMap((accident) =>
  Object.keys(STEPS).map((step): Case => [accident, step]),
);

/** Defines a test for each case, in the seed's order. */
export function testAccidents(cluster: Cluster, cases: Case[]) {
  const shuffled = fc.shuffledSubarray(cases, { minLength: cases.length });
  const choices = fc.sample(fc.nat(), { seed, numRuns: cases.length, unbiased: true });
  const [order] = fc.sample(shuffled, { seed, numRuns: 1, unbiased: true });
  for (const each of order.slice(0, sampleSize))
    test(`${each[0]} when ${each[1]} (seed ${seed})`, () => play(cluster, each, choices[cases.indexOf(each)]));
}

async function play(cluster: Cluster, [accident, step]: Case, choice: number) {
  const before = mastersOf(cluster);
  const old = before[choice % before.length];
  let successor: Host;
  const roll: Roll = {
    ...{ cluster, old, choice },
    successor: () => (successor ??= mastersOf(cluster).find((host) => !before.includes(host))),
  };
  const name = cluster.rig.proxy.launches.find(({ instanceId }) => instanceId === old.instanceId).tags.Name;
  const replace = `replace ${name} --kubeconfig ${cluster.kubeconfig}`;

  const { reached, release } = await STEPS[step](roll);
  roll.command = cluster.start(`${replace} --healthy-timeout 90s --hook-timeout 3m`);
  try {
    await reached();
    await ACCIDENTS[accident](roll);
  } finally {
    await release?.();
  }
  const { code, stderr } = await roll.command.ended;
  await until(async () => !cluster.balancer.isCut && !(await runningReplacement(cluster)), STEP_MS);
  await expectNoHarm(roll, step === 'the master has left etcd', stderr);

  const hasLostMaster = before.some((host) => host !== old && !host.isUp) || (!old.isUp && !roll.successor()?.isUp);
  if (hasLostMaster || (code !== 0 && !roll.isCanceled)) {
    const isToRepeat = !hasLostMaster && /request again/.test(stderr) && !/allowReplace/.test(stderr);
    const advised = isToRepeat ? replace : `apply --yes --allow-replace --kubeconfig ${cluster.kubeconfig}`;
    expect(await cluster.run(`${advised} --healthy-timeout 3m`), stderr).toMatchObject({ code: 0 });
  }
  await expect
    .poll(() => cluster.expectWhole().then(() => 'whole'), { timeout: 60_000, message: stderr })
    .toBe('whole');
  await expect.poll(() => cluster.balancer.registered, { timeout: 5000 }).toEqual(mastersOf(cluster));
}

/** What must hold as soon as the request has ended, before anyone mends anything. */
async function expectNoHarm({ cluster, old }: Roll, hadLeftEtcd: boolean, message: string) {
  const members = await cluster.etcdMembers();
  const canServe = members.includes(old.nodeName);
  if (!old.isUp) return;
  if (!hadLeftEtcd) expect(canServe, `a master that is kept is still in etcd. ${message}`).toBe(true);
  await expect.poll(() => cluster.balancer.registered.includes(old), { timeout: 5000, message }).toBe(canServe);
  const { spec } = (await cluster.list('nodes')).find(({ metadata }) => metadata.name === old.nodeName);
  expect(spec.unschedulable ?? false, `a master that can serve is not cordoned. ${message}`).toBe(!canServe);
}
