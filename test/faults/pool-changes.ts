import assert from 'node:assert/strict';
import { idsOf, liveOf, pool } from '../support/fleets.js';
import type { Rig } from '../support/rig.js';
import { until } from '../support/waiting.js';
import { healingPassOf, watchOf } from '../support/watch.js';
import type { Change } from './changes.js';
import { NEWER_TAGS } from './checker.js';

const LARGER = 'm5.xlarge';
const SURGE = 2;

const applying = (cluster, options): Request => [
  'applyCluster',
  { cluster, pools: [pool(options)], allowReplace: true, rollout: { maxSurge: SURGE } },
];

const membersOf = (rig: Rig, cluster) =>
  liveOf(rig, cluster).map(({ instanceType, state }) => `${instanceType} ${state}`);

/** `from` and `to` count members. With no `request`, an apply makes the change. */
function changePool({ from, to, request, instanceType = 'm5.large', hasHooks = false }) {
  const isRoll = instanceType === LARGER;
  return (rig: Rig, cluster): Change => ({
    before: { cluster, pools: from > 0 ? [pool({ replicas: from })] : [] },
    request: request?.(cluster) ?? applying(cluster, { replicas: to, spec: { instanceType } }),
    newer: request
      ? undefined
      : applying(cluster, { replicas: to, spec: { instanceType, additionalTags: NEWER_TAGS } }),
    competingDelete: ['deletePool', { cluster, name: 'workers' }],
    hasHooks,
    spared: 0,
    bounds: [Math.min(from, to), Math.max(from, to + (isRoll ? SURGE : 1))],
    launches: isRoll ? to : Math.max(0, to - from),
    expectation: async () => async () => {
      assert.deepEqual(membersOf(rig, cluster), Array(to).fill(`${instanceType} running`));
      if (to === 0) assert.deepEqual(await rig.holdings(), [], 'the pool has left something');
    },
  });
}

const scaleTo = (replicas: number) => (cluster) => ['scalePool', { cluster, name: 'workers', replicas }];

async function isHealing(rig: Rig, cluster): Promise<boolean> {
  const pass = rig.temporal.workflow.getHandle(healingPassOf(rig, cluster));
  return (await pass.describe().catch(() => undefined))?.status.name === 'RUNNING';
}

/** The pass that is healing the pool, or else the cluster's watch. The matrix has no listing to ask. */
async function healerOf(rig: Rig, cluster): Promise<string> {
  return (await isHealing(rig, cluster)) ? healingPassOf(rig, cluster) : (await watchOf(rig, cluster)).workflowId;
}

/** The watch rests for four times as long as a look took, so two reads that hang in one look put the next 50 s later. */
const HEALING_MS = 100_000;

const isLookForEvents = ({ params }) => params['Filter.1.Name'] === 'event.code';

/** Of two members one turns impaired, so that a pass launches, gates and terminates. The watch's reads are struck too. */
function heal(rig: Rig, plain): Change {
  const cluster = { ...plain, watch: true };
  const heals = { every: '500ms', after: '0s', maxUnhealthy: 1 };
  async function result(ailing: string) {
    await until(async () => !idsOf(rig, cluster).includes(ailing) && !(await isHealing(rig, cluster)), HEALING_MS);
    // A whole look more, so that each run reaches the watch's reads that follow the last write. A delete ends the watch.
    const looks = rig.proxy.count(isLookForEvents);
    return until(() => rig.proxy.count(isLookForEvents) >= looks + 2 || idsOf(rig, cluster).length === 0, HEALING_MS);
  }
  function impair() {
    const [ailing] = idsOf(rig, cluster);
    rig.proxy.setCondition(ailing, { instanceStatus: 'impaired' });
    return { workflowId: 'healing', findWorkflow: () => healerOf(rig, cluster), result: () => result(ailing) };
  }
  return {
    ...changePool({ from: 2, to: 2, request: () => ['healing', impair], hasHooks: true })(rig, cluster),
    before: { cluster, pools: [pool({ replicas: 2, heal: heals })] },
    secondCaller: scaleTo(2)(cluster),
    launches: 1,
  };
}

export const POOL_CHANGES = {
  'pool-create': changePool({ from: 0, to: 4 }),
  'pool-scale-out': changePool({ from: 1, to: 4, request: scaleTo(4) }),
  'pool-scale-in': changePool({ from: 4, to: 2, request: scaleTo(2), hasHooks: true }),
  'pool-roll': changePool({ from: 3, to: 3, instanceType: LARGER, hasHooks: true }),
  'pool-delete': changePool({ from: 3, to: 0, request: (cluster) => ['deletePool', { cluster, name: 'workers' }] }),
  'pool-heal': heal,
};
