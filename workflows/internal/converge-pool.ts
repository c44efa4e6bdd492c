import { continueAsNew, workflowInfo } from '@temporalio/workflow';
import type { PoolChange, PoolGoal, PoolRef, PoolTurn, TurnTerms } from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import type { AcceptedRollout } from '../../model/requests.js';
import { holding, withPoolLock } from '../pool/lock.js';
import { type PoolPass, takeTurn, withdrawWave } from '../pool/turns.js';
import { Abortable } from '../support/abort.js';
import { advancePool, definePool, pauseHealing } from '../support/activities.js';
import { failureIn, throwIfCancelled, throwIfHistoryIsFull } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { isMarked, markRelease, predatesGuard } from '../support/release.js';

export interface Convergence extends PoolRef {
  goal: PoolGoal;
  rollout: AcceptedRollout;
  requestedAt: number;
  change: PoolChange;
  /** From the run before this one, which keeps its turn. */
  held?: { lease: Lease; warnings: string[] };
}

const MOST_WARNINGS = 100;

type Outcome = Pick<PoolTurn, 'summary' | 'warnings'>;

/** Launches, gates and removes a pool's members, turn by turn, until it is as its record says. */
export async function convergePool(input: Convergence): Promise<Outcome> {
  markRelease();
  const { cluster, name, goal, rollout, requestedAt, change, held } = input;
  const ref = { cluster, name };
  const progress = new ProgressTracker({ isChild: true });
  const abortable = new Abortable(`the change to pool ${name}`);
  progress.identify(input);

  async function takeTurns(lease: Lease): Promise<Outcome | undefined> {
    const terms = { rollout, joins: change.joins ?? true, isUnserved: change.isUnserved };
    const pass: PoolPass = {
      cluster,
      ref,
      lease,
      goal,
      rollout,
      terms,
      progress,
      abortable,
      warnings: held?.warnings ?? [],
    };
    try {
      if (!held) progress.setPool(await definePool(ref, lease, goal, change));
      let learned: Partial<TurnTerms> = {};
      for (
        let turn: PoolTurn | undefined;
        turn?.next === 'wait' ||
        turn?.next === 'prepare' ||
        (turn?.next === 'report' && isMarked()) ||
        !workflowInfo().continueAsNewSuggested;
      ) {
        throwIfHistoryIsFull('waiting for members');
        turn = await advancePool(ref, lease, goal, turn?.summary, { ...pass.terms, ...learned });
        progress.setPool(turn.summary);
        if (turn.next === 'done') return { summary: turn.summary, warnings: [...turn.warnings, ...pass.warnings] };
        learned = await takeTurn(pass, turn);
      }
      if (isMarked()) throwIfCancelled();
    } catch (error) {
      // A delete is about to remove them all.
      if (abortable.abort) throw error;
      const cause = failureIn(error);
      if (goal === 'heal' && cause) return { summary: await pauseHealing(ref, lease, cause), warnings: [] };
      throw await withdrawWave(pass, error);
    }
    // Before 0.3.0 the next run queued for the lock again.
    if (predatesGuard()) return undefined;
    return continueAsNew<typeof convergePool>({
      ...input,
      held: { lease, warnings: pass.warnings.slice(0, MOST_WARNINGS) },
    });
  }

  const outcome = await progress.track(() =>
    abortable.run(() => (held ? holding(ref, held.lease, takeTurns) : withPoolLock(ref, { requestedAt }, takeTurns))),
  );
  return outcome ?? continueAsNew<typeof convergePool>(input);
}
