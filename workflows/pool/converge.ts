import { continueAsNew, workflowInfo } from '@temporalio/workflow';
import type { HookTerms, PoolChange, PoolGoal, PoolRef, PoolTask } from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import type { AcceptedRollout } from '../../model/requests.js';
import { Abortable } from '../support/abort.js';
import { advancePool, backOffHealing, claimPool, definePool } from '../support/activities.js';
import { failureIn, throwIfCancelled, throwIfHistoryIsFull } from '../support/failures.js';
import { withPoolLock } from '../support/locks.js';
import { ProgressTracker } from '../support/progress.js';
import { type PoolPass, runStep, withdrawWave } from './steps.js';

export interface Convergence extends PoolRef {
  goal: PoolGoal;
  rollout: AcceptedRollout;
  requestedAt: number;
  change: PoolChange;
  /** Passed on by the previous run, so that this one keeps the lock. */
  held?: { lease: Lease; warnings: string[]; outdated?: string[] };
}

const MOST_WARNINGS = 100;

/** Healing holds the pool no longer than this for a hook that only tidies up. */
const FOLLOW_UP_MS = 30_000;

export type Converged = Pick<PoolTask, 'summary' | 'warnings'>;

/** Launches, gates and removes a pool's members, step by step, until the pool is as its record says. */
export async function convergePool(input: Convergence): Promise<Converged> {
  const { cluster, name, goal, rollout, requestedAt, change, held } = input;
  const ref = { cluster, name };
  const progress = new ProgressTracker({ isChild: true });
  const abortable = new Abortable(`the change to pool ${name}`);
  progress.identify(input);

  async function convergeUnderLock(lease: Lease): Promise<Converged> {
    const terms = { rollout, joins: change.joins ?? true, isUnserved: change.isUnserved };
    const warnings = held?.warnings ?? [];
    const pass: PoolPass = {
      cluster,
      ref,
      lease,
      goal,
      rollout,
      terms,
      progress,
      abortable,
      warnings,
      outdated: held?.outdated,
      followUpMs: goal === 'heal' ? FOLLOW_UP_MS : undefined,
    };
    try {
      if (!held) progress.setPool(await definePool(ref, lease, goal, change, requestedAt));
      const converged = await runSteps(pass);
      if (converged) return converged;
      throwIfCancelled();
    } catch (error) {
      // The delete that aborted this work removes every member itself.
      if (abortable.abort) throw error;
      const cause = failureIn(error);
      if (goal === 'heal' && cause) return { summary: await backOffHealing(ref, lease, cause), warnings: [] };
      throw await withdrawWave(pass, error);
    }
    return continueAsNew<typeof convergePool>({
      ...input,
      held: { lease, warnings: warnings.slice(0, MOST_WARNINGS), outdated: pass.outdated },
    });
  }

  return progress.track(() =>
    abortable.run(async () =>
      withPoolLock(ref, held?.lease ?? (await claimPool(ref, { requestedAt })), convergeUnderLock),
    ),
  );
}

/** Returns nothing if the workflow is to continue as new first. */
async function runSteps(pass: PoolPass): Promise<Converged | undefined> {
  const { ref, lease, goal, progress } = pass;
  // The step after one of these needs its outcome, which a new run would not know.
  const unfinished = ['wait', 'prepare', 'report'];
  let learned: Partial<HookTerms> = {};
  let task: PoolTask | undefined;
  while (unfinished.includes(task?.next ?? '') || !workflowInfo().continueAsNewSuggested) {
    throwIfHistoryIsFull('waiting for members');
    task = await advancePool(ref, lease, goal, { ...pass.terms, ...learned }, task?.summary);
    progress.setPool(task.summary);
    if (task.next === 'done') return { summary: task.summary, warnings: [...task.warnings, ...pass.warnings] };
    learned = await runStep(pass, task);
  }
  return undefined;
}
