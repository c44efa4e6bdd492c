import { onTestFinished } from 'vitest';
import { digestOf } from '../../planning/digest.js';
import { findAttention } from '../../worker/attention.js';
import { balancedCluster, idsOf } from './fleets.js';
import { serveAndNote } from './hooks.js';
import { launchesOf } from './outcomes.js';
import type { Rig } from './rig.js';
import { until } from './waiting.js';

export const RETIREMENT = { events: [{ code: 'instance-retirement', notBefore: new Date('2031-02-03T04:00:00Z') }] };

/** The workflow that watches a cluster. */
export async function watchOf({ temporal, account }: Rig, { region, name }) {
  const record = temporal.workflow.getHandle(`millwright/cluster/${account}/${region}/${name}`);
  const { workflowId } = await until(async () => (await record.describe()).raw.pendingChildren[0]);
  return temporal.workflow.getHandle(workflowId);
}

/** The ID that every healing pass of the pool `workers` has. */
export function healingPassOf({ account }: Rig, { region, name }) {
  return `millwright/heal/${name}/workers/${digestOf(['healPool', account, region, 'workers', undefined]).slice(0, 12)}`;
}

export const isLookAt = ({ name }, { action, params }) =>
  action === 'DescribeInstances' && params['Filter.1.Value.1'] === name && !params['Filter.2.Name'];

export const looksAt = ({ proxy }: Rig, cluster) => proxy.calls.filter((call) => isLookAt(cluster, call)).length;

/** Returns once the watch has had every chance to act. */
export async function afterLooks(rig: Rig, cluster, count = 8) {
  const before = looksAt(rig, cluster);
  await until(() => looksAt(rig, cluster) >= before + count);
}

/** What the cluster's record lists, each as its cause and next step. */
export async function attentionOf({ temporal, taskQueue }: Rig, cluster) {
  const all = await findAttention(temporal, taskQueue);
  const own = all.filter((entry) => entry.cluster === cluster.name && entry.status !== 'waiting');
  return own.map(({ cause, nextStep }) => `${cause} ${nextStep}`);
}

/** An applied cluster that is deleted when the test ends. It remembers hooks that note their calls, unless that is off. */
export async function watched(rig: Rig, request, { hasHooks = true, hookOptions = {}, changes = {} } = {}) {
  const { millwright } = rig;
  const cluster = balancedCluster(rig, changes);
  onTestFinished(() => rig.proxy.reset().then(() => millwright.deleteCluster({ cluster, force: true })));
  const { machines } = await millwright.applyCluster({ cluster, ...request });
  const served = serveAndNote(rig, {}, hookOptions);
  if (hasHooks) await millwright.setHooks({ cluster, hooks: served.hooks });
  const live = () => idsOf(rig, cluster);
  return {
    ...served,
    cluster,
    machines,
    ids: machines.map(({ instanceId }) => instanceId),
    live,
    launches: () => launchesOf(rig, cluster),
    apply: (other = {}) => millwright.applyCluster({ cluster, ...request, ...other }),
    plan: (other = {}) => millwright.planCluster({ cluster, ...request, ...other }),
    quiet: (count?: number) => afterLooks(rig, cluster, count),
    told: (pattern: RegExp) => until(async () => (await attentionOf(rig, cluster)).some((text) => pattern.test(text))),
    untilCalm: () => until(async () => (await attentionOf(rig, cluster)).length === 0),
    untilReplaced: (id: string) => until(() => !live().includes(id) && live().length === machines.length),
    notReady: (...ids: string[]) =>
      millwright.reportNodes({
        cluster,
        conditions: ids.map((instanceId) => ({ instanceId, type: 'Ready', status: 'False' })),
      }),
    findings: async () => (await millwright.auditCluster({ cluster })).findings.map(({ kind }) => kind),
  };
}

/** A hook that holds its caller until the test lets it go. */
export function holding() {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  onTestFinished(() => release());
  return {
    hook: (_, { signal }) =>
      new Promise((resolve) => released.then(resolve) && signal.addEventListener('abort', resolve)),
    release,
  };
}
