import { CancellationScope, continueAsNew, isCancellation, sleep, workflowInfo } from '@temporalio/workflow';
import type { PoolSummary } from '../../contract/schemas/results.js';
import type { PoolCheck, PoolRef } from '../../model/pool.js';
import { DEFAULT_ROLLOUT } from '../../model/requests.js';
import { Abortable } from '../support/abort.js';
import { reopenPool, watchPool } from '../support/activities.js';
import { publicFailure, throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { converge } from './change.js';

const LONGEST_HISTORY = 2000;

/** Checks a pool at each interval. It is a child of the pool's record, and ends with that record's run. */
export async function healPool(input: PoolRef & { everyMs: number }): Promise<void> {
  const { cluster, name, everyMs } = input;
  const progress = new ProgressTracker();
  progress.identify(input);
  let shown: PoolSummary | undefined;

  /** Returns whether the pool still heals. */
  async function watchAndHeal(abortable: Abortable): Promise<boolean> {
    const check = await watchPool({ cluster, name, everyMs }, shown);
    shown = await abortable.despiteCancel(() => heal(progress, input, check));
    if (shown) progress.setPool(shown);
    if (shown?.detail) progress.explain(shown.detail);
    return check.heals;
  }

  try {
    while (workflowInfo().historyLength < LONGEST_HISTORY) {
      try {
        if (!(await watchAndHeal(new Abortable('the healing')))) return;
      } catch (error) {
        if (isCancellation(error)) throwIfCancelled();
        shown = undefined;
        progress.explain((publicFailure(error) as Error).message);
      }
      await sleep(everyMs, { summary: 'Until the next check' });
    }
  } catch (error) {
    if (!isCancellation(error)) throw error;
    return CancellationScope.nonCancellable(() => reopenPool({ cluster, name }));
  }
  await continueAsNew<typeof healPool>(input);
}

/** Runs the pass that a check asks for, if any, and returns what there is to show. */
async function heal(
  progress: ProgressTracker,
  { cluster, name, searchable }: PoolRef,
  check: PoolCheck,
): Promise<PoolSummary | undefined> {
  if (!check.pass) return check.summary;
  const { hooks, ...seen } = check.pass;
  const request = { cluster, searchable, rollout: { ...DEFAULT_ROLLOUT, hooks } };
  const { summary } = await converge(progress, request, name, 'heal', seen);
  return { ...summary, detail: summary.detail ?? (seen.isUnserved ? check.summary?.detail : undefined) };
}
