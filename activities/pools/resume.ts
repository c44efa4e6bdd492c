import type { PoolSummary } from '../../contract/schemas/results.js';
import { toError } from '../../model/failure.js';
import type { PoolChange, PoolGoal } from '../../model/pool.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { earlierRunOf, failureOfPoolChange, lastResultOf, pastOfParts } from '../requests/earlier-run.js';
import { requestOf } from '../runtime/old-runs.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { definePool } from './define.js';
import type { HeldPool } from './held-pool.js';

/**
 * Writes the request into the pool's record, unless it is a moved request whose earlier run had done so. Writing it again
 * would withdraw the wave that is at its gate, roll a renewed pool a second time, or undo a newer request.
 */
export async function defineOrResumePool(
  pool: HeldPool,
  goal: PoolGoal,
  change: PoolChange,
  requestedAt: number,
): Promise<PoolSummary> {
  const { engine, ref, lease, ledger } = pool;
  const request = goal === 'heal' ? undefined : await requestOf(engine.temporal, currentWorkflow());
  const earlier = request && (await earlierRunOf(engine, request));
  const past = earlier && (await pastOfParts(engine, earlier, ['convergePool'], ref.name));
  if (!past || !lastResultOf(past, 'definePool')) return definePool(pool, goal, change, requestedAt);

  const { resized } = ledger;
  if (resized && earlier.parts.some(({ child }) => child?.workflowId === resized.by)) {
    ledger.resized = { ...resized, by: lease.claimant.workflowId };
    await pool.save();
  }
  const failure = failureOfPoolChange(past);
  if (failure) throw toError(failure);
  return summaryOf(ref.name, await pool.syncWithEc2(), Date.now());
}
