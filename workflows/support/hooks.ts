import { ActivityFailure, CancellationScope, scheduleActivity, TimeoutFailure } from '@temporalio/workflow';
import { formatDuration } from '../../contract/duration.js';
import type { HookInput, Machine } from '../../contract/schemas/results.js';
import { summary } from '../../model/display.js';
import { failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { AcceptedRollout } from '../../model/requests.js';
import { watchHook } from './activities.js';
import { throwIfCancelled } from './failures.js';

export type Hook = 'afterCreate' | 'beforeDelete';

/** The machines of one call have to fit in a payload. */
export const MACHINES_IN_A_HOOK = 500;

const LONGEST_REASON = 1000;

/** Calls one of the installer's activities, if the rollout names it. Past `gateDeadline` the failure is `Timeout`. */
export async function runHook(
  hook: Hook,
  { cluster }: ClusterRef,
  { hooks }: AcceptedRollout,
  machines: () => Promise<Machine[]>,
  gateDeadline = Infinity,
): Promise<void> {
  const name = hooks?.[hook];
  const input: HookInput = {
    cluster: { name: cluster.name, region: cluster.region },
    machines: name ? await machines() : [],
  };
  if (!name || input.machines.length === 0) return;

  const { taskQueue, timeoutMs } = hooks;
  const timeLeftMs = Math.max(1, gateDeadline - Date.now());
  const watching = new CancellationScope();
  watching.run(() => watchHook({ cluster }, { name, taskQueue })).catch(() => undefined);
  try {
    await scheduleActivity(name, [input], {
      taskQueue,
      scheduleToCloseTimeout: Math.min(timeoutMs, timeLeftMs),
      heartbeatTimeout: hooks.heartbeatMs,
      retry: { initialInterval: '1 second', maximumInterval: '30 seconds' },
      cancellationType: 'TRY_CANCEL',
      summary: summary(`Hook ${hook}`),
    });
  } catch (error) {
    throwIfCancelled();
    if (!(error instanceof ActivityFailure)) throw error;
    const { cause } = error;
    const isLate = cause instanceof TimeoutFailure || error.retryState === 'TIMEOUT';
    const said = (cause instanceof TimeoutFailure ? cause.cause : cause)?.message.slice(0, LONGEST_REASON);
    const which = `Hook ${hook} (${name}, on task queue ${taskQueue})`;
    const why = said ? `: ${said}` : '. Check that a worker serves it';
    if (isLate && timeLeftMs < timeoutMs)
      throw failure('Timeout', `${which} did not return within rollout.healthy${why}.`);
    throw failure(
      'HookFailed',
      `${which} ${isLate ? `did not return within ${formatDuration(timeoutMs)}` : 'failed'}${why}.`,
    );
  } finally {
    watching.cancel();
  }
}
