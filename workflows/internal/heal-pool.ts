import { CancellationScope, continueAsNew, isCancellation, sleep, workflowInfo } from '@temporalio/workflow';
import type { PoolSummary } from '../../contract/schemas/results.js';
import type { PoolRef } from '../../model/pool.js';
import { DEFAULT_ROLLOUT } from '../../model/requests.js';
import { converge } from '../pool/converge.js';
import { Abortable } from '../support/abort.js';
import { checkPool, reopenPool } from '../support/activities.js';
import { publicFailure } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';

const LONGEST_HISTORY = 2000;

/** Checks a pool at each interval, for as long as the run of the record that started it lasts. */
export async function healPool(input: PoolRef & { everyMs: number }): Promise<void> {
  const ref = { cluster: input.cluster, name: input.name };
  const progress = new ProgressTracker();
  progress.identify(input);
  try {
    while (workflowInfo().historyLength < LONGEST_HISTORY) {
      try {
        const { heals, summary } = await new Abortable('the healing').despiteCancel(() =>
          checkAndHeal(progress, input),
        );
        if (!heals) return;
        if (summary) progress.setPool(summary);
        if (summary?.detail) progress.explain(summary.detail);
      } catch (error) {
        progress.explain((publicFailure(error) as Error).message);
      }
      await sleep(input.everyMs, { summary: 'Until the next check' });
    }
  } catch (error) {
    if (!isCancellation(error)) throw error;
    return CancellationScope.nonCancellable(() => reopenPool(ref));
  }
  await continueAsNew<typeof healPool>(input);
}

async function checkAndHeal(
  progress: ProgressTracker,
  { cluster, name, searchable }: PoolRef,
): Promise<{ heals: boolean; summary?: PoolSummary }> {
  const { pass, ...check } = await checkPool({ cluster, name });
  if (!pass) return check;
  const { hooks, ...seen } = pass;
  const { summary } = await converge(
    progress,
    { cluster, searchable, rollout: { ...DEFAULT_ROLLOUT, hooks } },
    name,
    'heal',
    seen,
  );
  return {
    heals: true,
    summary: { ...summary, detail: summary.detail ?? (seen.isUnserved ? check.summary?.detail : undefined) },
  };
}
