import { deletesFirst } from '../../contract/core/pools.js';
import type { PoolSummary } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { Failure } from '../../model/messages.js';
import type { HookTerms, PoolGoal, PoolTask } from '../../model/pool.js';
import { backOff } from '../../planning/pool-launches.js';
import type { PoolState } from '../../planning/pool-state.js';
import { dropNeedlessCalls, nextStep, nextStepUnserved } from '../../planning/pool-steps.js';
import { summaryOf, warningsOf } from '../../planning/pool-summary.js';
import { imagesOf } from '../images/pools.js';
import { readCluster, refuseIfPaused } from '../records/cluster.js';
import { explainWait, keepTrying, pause } from '../runtime/waiting.js';
import { asLostMachine } from '../surveys/listing.js';
import { HeldPool } from './held-pool.js';
import { launchCall, launchMembers, rehearseLaunch, settleLaunches } from './launch.js';
import { markSuccessorsPassed } from './successors.js';

const LONGEST_PAUSE_MS = 5000;

/** Launches members and waits for them. Returns when the workflow has something to do, or the summary differs from `shown`. */
export async function advancePool(
  pool: HeldPool,
  goal: PoolGoal,
  terms: HookTerms,
  shown?: PoolSummary,
): Promise<PoolTask> {
  const { engine, ref } = pool;
  const { hooks } = terms.rollout;
  const callsBeforeLaunch = terms.joins && hooks?.beforeLaunch && !terms.hasTimedOut && !terms.prepared;
  await settleLaunches(pool);
  const giveUpAt = Date.now() + pool.settings.capacityMs + pool.settings.readyMs;
  for (;;) {
    const lookedAt = Date.now();
    const state = await keepTrying(engine, { deadline: Infinity }, () => pool.syncWithEc2());
    dropNeedlessCalls(pool.ledger, hooks, terms.reported);
    await pool.save();
    const step = terms.isUnserved
      ? nextStepUnserved(state, pool.settings, Date.now())
      : nextStep(state, pool.settings, goal, Date.now());
    const summary = summaryOf(ref.name, state, Date.now());
    const hasSpot = state.members.some(({ instance }) => !instance || instance.marketType === 'Spot');
    const task = { ids: [], plannedAt: lookedAt, hasSpot, summary, warnings: [] };
    if (goal === 'heal' && !(await mayHeal(pool))) return { ...task, next: 'done' };
    const beginsWave = step.next === 'launch' || (step.next === 'remove' && step.reason !== 'withdrawn');
    if (goal === 'roll' && beginsWave) await refuseIfPaused(pool.session, terms.rollout.heedsPauseFrom);
    if (step.next === 'remove' && step.reason === 'replaced' && pool.settings.replicas > 0) {
      const removesFirst = deletesFirst(pool.settings) || (step.successors?.length ?? 0) < step.ids.length;
      if (removesFirst) await rehearseLaunch(pool);
    }
    if (step.next === 'launch') {
      if (callsBeforeLaunch) return { ...task, next: 'prepare', call: await launchCall(pool, step, terms.rollout) };
      pool.settings.images ??= await imagesOf(
        pool.aws,
        pool.settings.applied.fields,
        state.members.filter(({ isOutdated }) => !isOutdated),
      );
      await launchMembers(pool, step.launches, terms);
      continue;
    }
    if (step.next === 'report')
      return { ...task, ...step, call: { machines: state.ledger.lost.map((lost) => asLostMachine(ref.name, lost)) } };
    if (step.next === 'done') await markSuccessorsPassed(pool);
    if (step.next !== 'wait')
      return { ...task, ...step, warnings: warningsOf(summary, pool.settings.applied.fields['spec.instanceType']) };
    const { backoff } = pool.ledger;
    // A single early loss is not a crash loop, so its short backoff is waited out here and not left to the next check.
    if (goal === 'heal' && backoff?.count === 1 && backoff.until > lookedAt && step.isHeldUp) {
      await pause(Math.max(0, backoff.until - Date.now()));
      continue;
    }
    // The next check of the pool sees what has come of the wait.
    if (goal === 'heal') return { ...task, next: 'done' };

    if (step.failure) throw fellShort(pool, state, step.failure);
    if (step.isHeldUp && lookedAt > giveUpAt)
      throw fellShort(pool, state, { type: 'Timeout', message: `It is still ${step.reason}.`, details: {} });
    if (step.isHeldUp) await explainWait(engine, step.reason);
    // Reading thousands of members takes seconds, so the pause grows with the read and leaves the worker time for other work.
    const pauseMs = Math.max(
      engine.settings.pollIntervalMs,
      2 * (Date.now() - lookedAt),
      (pool.ledger.backoff?.until ?? 0) - Date.now(),
    );
    await pause(Math.min(pauseMs, LONGEST_PAUSE_MS));
    if (summary.running !== shown?.running)
      return { next: 'wait', ids: [], summary: { ...summary, detail: step.reason }, warnings: [] };
  }
}

async function mayHeal({ settings, session }: HeldPool): Promise<boolean> {
  return settings.heal !== undefined && !(await readCluster(session)).paused;
}

/** Backs off after a healing pass has failed, for longer each time. */
export async function backOffHealing(pool: HeldPool, cause: Failure): Promise<PoolSummary> {
  if (pool.ledger.settings) backOff(pool.ledger, cause, Date.now());
  return summaryOf(pool.ref.name, await pool.syncWithEc2(), Date.now());
}

function fellShort({ ref, settings }: HeldPool, { members }: PoolState, { type, message, details }: Failure): Error {
  const after = settings.heal
    ? 'It keeps them, and goes on trying.'
    : 'It keeps them. Send the request again for the rest.';
  const { length: size } = members.filter(({ instance }) => instance?.state !== 'pending' || type !== 'Timeout');
  return failure(type, `Pool ${ref.name} has ${size} of ${settings.replicas} members. ${after} ${message}`, {
    ...details,
    pool: ref.name,
  });
}
