import { CancellationScope, continueAsNew, workflowInfo } from '@temporalio/workflow';
import { reportFor } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import type { PoolChange, PoolGoal, PoolRef, PoolTurn } from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import { type AcceptedRollout, DEFAULT_CLEANUP } from '../../model/requests.js';
import { withPoolLock } from '../pool/lock.js';
import { drainMembers, runHookOnMembers } from '../pool/members.js';
import { Abortable } from '../support/abort.js';
import {
  admitSuccessors,
  advancePool,
  definePool,
  removeMembers,
  waitUntilHealthy,
  withdrawSuccessors,
} from '../support/activities.js';
import { throwIfHistoryIsFull } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';

export interface Convergence extends PoolRef {
  goal: PoolGoal;
  rollout: AcceptedRollout;
  requestedAt: number;
  change: PoolChange;
}

interface Roll {
  ref: MachineRef;
  lease: Lease;
  rollout: AcceptedRollout;
  progress: ProgressTracker;
}

/** Launches, gates and removes a pool's members, wave by wave, until it is as its record says. */
export async function convergePool(input: Convergence): Promise<Pick<PoolTurn, 'summary' | 'warnings'>> {
  const { cluster, name, goal, rollout, requestedAt, change } = input;
  const ref = { cluster, name };
  const progress = new ProgressTracker({ isChild: true });
  const abortable = new Abortable(`the change to pool ${name}`);
  progress.identify(input);

  async function runWaves(lease: Lease): Promise<PoolTurn | undefined> {
    const roll = { ref, lease, rollout, progress };
    try {
      progress.setPool(await definePool(ref, lease, goal, change));
      for (let turn: PoolTurn | undefined; turn?.next === 'wait' || !workflowInfo().continueAsNewSuggested;) {
        throwIfHistoryIsFull('waiting for members');
        turn = await advancePool(ref, lease, goal, turn?.summary);
        progress.setPool(turn.summary);
        if (turn.next === 'done') return turn;
        if (turn.next === 'remove') await retire(roll, turn.ids);
        if (turn.next !== 'gate') continue;
        await passGate(roll, turn.ids);
        await abortable.despiteCancel(async () => retire(roll, await admitSuccessors(ref, lease)));
      }
      return undefined;
    } catch (error) {
      // A delete is about to remove them all.
      if (goal === 'roll' && !abortable.abort)
        await CancellationScope.nonCancellable(() => withdrawSuccessors(ref, lease));
      throw error;
    }
  }

  const done = await progress.track(() => abortable.run(() => withPoolLock(ref, { requestedAt }, runWaves)));
  return done ? { summary: done.summary, warnings: done.warnings } : continueAsNew<typeof convergePool>(input);
}

async function passGate({ ref, rollout, progress }: Roll, ids: string[]): Promise<void> {
  const deadline = Date.now() + rollout.healthyMs;
  progress.announce(`waiting for ${ids.length} successors to pass their gate`);
  await waitUntilHealthy(ref, { ids, registrations: [], deadline });
  await runHookOnMembers('afterCreate', ref, rollout, ids, deadline);
}

async function retire({ ref, lease, rollout, progress }: Roll, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  progress.announce(`removing ${ids.length} members`);
  await drainMembers(ref, rollout, ids);
  reportFor(ref.cluster, await CancellationScope.nonCancellable(() => removeMembers(ref, lease, ids, DEFAULT_CLEANUP)));
}
