import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { groupBy } from '../../contract/core/lists.js';
import { idsOf, masters, pool } from '../support/fleets.js';
import { KUBEADM_SUCCEEDED, kubeadmCluster, kubeadmMaster, storedKeysOf } from '../support/kubeadm-machines.js';
import { until } from '../support/waiting.js';
import { PACED, printTargets, round, sized } from './figures.js';
import { startNodeApi } from './node-api.js';
import { onFreshStage, type Stage } from './stage.js';

const MINUTES_WATCHED = 3;
const MINUTES_A_MONTH = 30 * 24 * 60;

/** What an apply sets off has ended by then. */
const SETTLING_MS = 15_000;

const SPOT = { spec: { marketType: 'Spot' }, fallbacks: [{ marketType: 'OnDemand' }], heal: {} };

/** A pool of spot members, whose drains are noted. The drain of a roll lasts until `endRollsDrain`. */
async function spotPool(stage: Stage, replicas: number) {
  const { millwright, proxy } = stage;
  const cluster = stage.cluster();
  const drains = new Map<string, { reason: string; at: number }>();
  let endRollsDrain;
  const rollsDrain = new Promise((resolve) => (endRollsDrain = resolve));
  const { hooks } = millwright.serveHooks({
    async beforeDelete({ machines }) {
      for (const { instanceId, reason } of machines.filter((each) => !drains.has(each.instanceId)))
        drains.set(instanceId, { reason, at: Date.now() });
      if (machines.some(({ reason }) => reason === 'replaced')) await rollsDrain;
    },
  });
  const apply = (instanceType: string) => {
    const workers = pool({ ...SPOT, replicas, spec: { ...SPOT.spec, instanceType } });
    return millwright.applyCluster({ cluster, pools: [workers], allowReplace: true });
  };
  await apply('m5.large');
  await millwright.setHooks({ cluster, hooks });
  proxy.configure(PACED);

  /** The worst case: the notices come just after a poll. Returns the seconds until the last of their drains begins. */
  async function secondsToDrain(ids: string[]): Promise<number> {
    let noticedAt;
    const after = () => ((noticedAt = Date.now()), Promise.all(ids.map((id) => proxy.interrupt(id))));
    proxy.inject({ action: 'DescribeSpotInstanceRequests', fault: { after } });
    await until(() => ids.every((id) => drains.has(id)), 120_000);
    assert.deepEqual([...new Set(ids.map((id) => drains.get(id).reason))], ['interrupted']);
    return (Math.max(...ids.map((id) => drains.get(id).at)) - noticedAt) / 1000;
  }
  return { ids: idsOf(stage, cluster), drains, apply, endRollsDrain, secondsToDrain };
}

async function oneNotice(stage: Stage) {
  const { ids, drains, apply, endRollsDrain, secondsToDrain } = await spotPool(stage, 4);
  const idle = await secondsToDrain([ids[0]]);

  const roll = apply('m5.xlarge');
  await until(() => [...drains.values()].some(({ reason }) => reason === 'replaced'), 120_000);
  const inRoll = await secondsToDrain([ids.find((id) => !drains.has(id))]);
  stage.proxy.configure({ pendingMs: 0, shuttingDownMs: 0 });
  endRollsDrain();
  await roll;
  return { idle, inRoll };
}

async function manyNotices(stage: Stage): Promise<number> {
  const { ids, secondsToDrain } = await spotPool(stage, sized(200));
  return secondsToDrain(ids);
}

/** Measures a cluster in which nothing is wrong, and checks that nothing was done to it. */
async function whileIdle({ proxy, measure }: Stage) {
  const [firstCall, { writes }] = [proxy.calls.length, proxy];
  const { actions, seconds, cpuSeconds } = await measure(() => sleep(MINUTES_WATCHED * 60_000));
  assert.equal(proxy.writes, writes, 'the watch has written to AWS');
  const byAction = groupBy(proxy.calls.slice(firstCall), ({ action }) => action);
  const total = Object.values(actions).reduce((sum, count) => sum + count, 0);
  return {
    actionsAMonth: (total / MINUTES_WATCHED) * MINUTES_A_MONTH,
    counts: {
      ...Object.fromEntries(Object.entries(actions).filter(([, count]) => count > 0)),
      ...Object.fromEntries([...byAction].map(([action, { length }]) => [action, length])),
      "the worker's CPU, %": round((100 * cpuSeconds.worker) / seconds),
    },
  };
}

/** Three masters, and 60 spot members in that many pools. */
async function idleCluster(stage: Stage, count: number) {
  const pools = Array.from({ length: count }, (_, index) => pool({ ...SPOT, name: `p${index}`, replicas: 60 / count }));
  await stage.millwright.applyCluster({ cluster: stage.cluster(), machines: masters(), pools });
  await sleep(SETTLING_MS);
  return () => whileIdle(stage);
}

async function clusterWithNodes(stage: Stage) {
  const { millwright, proxy } = stage;
  const api = await startNodeApi(stage);
  const cluster = kubeadmCluster(stage, { endpoint: api.endpoint });
  proxy.configure({ newInstances: { console: KUBEADM_SUCCEEDED } });
  await millwright.createMachine({ cluster, ...kubeadmMaster() });
  api.certifyBy((await storedKeysOf(stage, cluster)).ca);
  const pools = [pool({ replicas: sized(1000) - 1, heal: {} })];
  await millwright.applyCluster({ cluster, machines: [kubeadmMaster()], pools, rollout: { hooks: false } });
  await sleep(SETTLING_MS);

  return async () => {
    api.calls.length = 0;
    const { actionsAMonth, counts } = await whileIdle(stage);
    const listings = api.calls.filter(({ isFirstPage }) => isFirstPage).length;
    assert.ok(listings > 0, 'the watch has not listed the Nodes');
    return { actionsAMonth, listings, counts: { ...counts, listings, 'calls to Kubernetes': api.calls.length } };
  };
}

/** Every setting is at its default. The notices are timed while the idle clusters are watched, on servers of their own. */
export async function watch() {
  const ready: Promise<unknown>[] = [];
  function watchIdle(prepare) {
    let markReady;
    ready.push(new Promise((resolve) => (markReady = resolve)));
    return onFreshStage({}, async (stage) => (await prepare(stage).finally(markReady))());
  }
  async function timeNotices() {
    await Promise.all(ready);
    return { ...(await onFreshStage({}, oneNotice)), many: await onFreshStage({}, manyNotices) };
  }

  const [one, twenty, large, notices] = await Promise.all([
    watchIdle((stage) => idleCluster(stage, 1)),
    watchIdle((stage) => idleCluster(stage, 20)),
    watchIdle(clusterWithNodes),
    timeNotices(),
  ]);
  console.log(`In ${MINUTES_WATCHED} idle minutes:`);
  console.log({ '1 pool': one.counts, '20 pools': twenty.counts, '1,000 Nodes': large.counts });
  printTargets({
    'from a notice to its drain, s': [notices.idle, 20],
    'the same in the middle of a roll, s': [notices.inRoll, 20],
    'from 200 notices to their last drain, s': [notices.many, 20],
    'Temporal actions a month, 1 pool': [one.actionsAMonth, 50_000],
    'Temporal actions a month, 20 pools': [twenty.actionsAMonth, 50_000],
    'Temporal actions a month, 1,000 Nodes': [large.actionsAMonth, 50_000],
    'listings of 1,000 Nodes a minute': [large.listings / MINUTES_WATCHED, 2],
  });
}
