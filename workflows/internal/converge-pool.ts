import { continueAsNew, workflowInfo } from '@temporalio/workflow';
import type { PoolChange, PoolGoal, PoolRef, PoolTurn, TurnTerms } from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import type { AcceptedRollout } from '../../model/requests.js';
import { withPoolLock } from '../pool/lock.js';
import { type PoolPass, takeTurn, withdrawWave } from '../pool/turns.js';
import { Abortable } from '../support/abort.js';
import { advancePool, definePool, pauseHealing } from '../support/activities.js';
import { failureIn, throwIfHistoryIsFull } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { markRelease } from '../support/release.js';

export interface Convergence extends PoolRef {
  goal: PoolGoal;
  rollout: AcceptedRollout;
  requestedAt: number;
  change: PoolChange;
}

type Outcome = Pick<PoolTurn, 'summary' | 'warnings'>;

/** Launches, gates and removes a pool's members, turn by turn, until it is as its record says. */
export async function convergePool(input: Convergence): Promise<Outcome> {
  markRelease();
  const { cluster, name, goal, rollout, requestedAt, change } = input;
  const ref = { cluster, name };
  const progress = new ProgressTracker({ isChild: true });
  const abortable = new Abortable(`the change to pool ${name}`);
  progress.identify(input);

  async function takeTurns(lease: Lease): Promise<Outcome | undefined> {
    const terms = { rollout, joins: change.joins ?? true, isUnserved: change.isUnserved };
    const pass: PoolPass = { cluster, ref, lease, goal, rollout, terms, progress, abortable, warnings: [] };
    try {
      progress.setPool(await definePool(ref, lease, goal, change));
      let learned: Partial<TurnTerms> = {};
      for (
        let turn: PoolTurn | undefined;
        turn?.next === 'wait' || turn?.next === 'prepare' || !workflowInfo().continueAsNewSuggested;
      ) {
        throwIfHistoryIsFull('waiting for members');
        turn = await advancePool(ref, lease, goal, turn?.summary, { ...pass.terms, ...learned });
        progress.setPool(turn.summary);
        if (turn.next === 'done') return { summary: turn.summary, warnings: [...turn.warnings, ...pass.warnings] };
        learned = await takeTurn(pass, turn);
      }
      return undefined;
    } catch (error) {
      // A delete is about to remove them all.
      if (abortable.abort) throw error;
      const cause = failureIn(error);
      if (goal === 'heal' && cause) return { summary: await pauseHealing(ref, lease, cause), warnings: [] };
      throw goal === 'roll' ? await withdrawWave(pass, error) : error;
    }
  }

  const outcome = await progress.track(() => abortable.run(() => withPoolLock(ref, { requestedAt }, takeTurns)));
  return outcome ?? continueAsNew<typeof convergePool>(input);
}
