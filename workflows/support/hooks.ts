import { ActivityFailure, CancellationScope, scheduleActivity, TimeoutFailure } from '@temporalio/workflow';
import { formatDuration, milliseconds } from '../../contract/core/duration.js';
import { type HookName, plainLine } from '../../contract/core/workflows.js';
import type { HookInput, HookMachine } from '../../contract/schemas/results.js';
import { summary } from '../../model/display.js';
import { failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { AcceptedRollout } from '../../model/requests.js';
import type { Abortable } from './abort.js';
import { watchHook } from './activities.js';
import { throwIfCancelled } from './failures.js';
import { ProgressTracker } from './progress.js';

const LONGEST_REASON = 1000;

/** What the steps of a request that launches or removes instances share. */
export interface RolloutContext extends ClusterRef {
  rollout: AcceptedRollout;
  progress: ProgressTracker;
  /** Set if a delete may stop the request. */
  abortable?: Abortable;
  /** Bounds the wait for `afterDelete` and `afterKeep`, which stay owed if they take longer. */
  followUpMs?: number;
}

export interface HookCall extends Omit<HookInput, 'cluster'> {
  /** A hook that has not returned by this time fails as `Timeout`, not `HookFailed`. */
  gateDeadline?: number;
  /** Set when many calls run side by side, whose reasons to wait would flood the workflow's progress. */
  isQuiet?: boolean;
}

/** Calls one of the installer's activities, if the rollout names it, and returns its result. */
export async function runHook(
  hook: HookName,
  { cluster }: ClusterRef,
  { hooks }: AcceptedRollout,
  { gateDeadline = Infinity, isQuiet, ...call }: HookCall,
): Promise<unknown> {
  const name = hooks?.[hook];
  if (!name || !(call.machines.length > 0 || call.launch || call.abandoned || call.outdated?.length)) return undefined;

  const { taskQueue } = hooks;
  const timeoutMs = hooks.timeoutMs + (hook === 'beforeDelete' ? longestDrainMs(call.machines) : 0);
  const { name: clusterName, region, identity } = cluster;
  const input = { cluster: { name: clusterName, region, ...(hooks.areWorkers && { identity }) }, ...call };
  const timeLeftMs = Math.max(1, gateDeadline - Date.now());
  const watching = new CancellationScope();
  if (!isQuiet) watching.run(() => watchHook({ cluster }, { name, taskQueue })).catch(() => undefined);
  try {
    return await scheduleActivity(name, [input], {
      taskQueue,
      scheduleToCloseTimeout: Math.min(timeoutMs, timeLeftMs),
      heartbeatTimeout: hooks.heartbeatMs,
      retry: { initialInterval: '1 second', maximumInterval: '30 seconds' },
      // Another worker may run `afterKeep`, which must not begin while this hook still writes.
      cancellationType: hooks.areWorkers ? 'WAIT_CANCELLATION_COMPLETED' : 'TRY_CANCEL',
      summary: summary(`Hook ${hook}`),
    });
  } catch (error) {
    throwIfCancelled();
    if (!(error instanceof ActivityFailure)) throw error;
    const timedOut = error.cause instanceof TimeoutFailure || error.retryState === 'TIMEOUT';
    const said = plainLine(lastMessageOf(error.cause) ?? '', LONGEST_REASON).replace(/\.$/, '');
    const which = `Hook ${hook} (${name}, on task queue ${taskQueue})`;
    const why = said ? `: ${said}` : '. Check that a worker serves it';
    const details = { hook: { name: hook, timedOut, ...(timedOut && !said && { wasSilent: true }) } };
    if (timedOut && timeLeftMs < timeoutMs)
      throw failure('Timeout', `${which} did not return within rollout.healthy${why}.`, details);
    throw failure(
      'HookFailed',
      `${which} ${timedOut ? `did not return within ${formatDuration(timeoutMs)}` : 'failed'}${why}.`,
      details,
    );
  } finally {
    watching.cancel();
  }
}

/** The rollout, with hooks that are waited for no longer than this. */
export function waitingAtMost(rollout: AcceptedRollout, longestMs = Infinity): AcceptedRollout {
  const { hooks } = rollout;
  return { ...rollout, hooks: hooks && { ...hooks, timeoutMs: Math.min(hooks.timeoutMs, longestMs) } };
}

/** A hook must not time out before the drain timeouts that it is to honour. */
function longestDrainMs(machines: HookMachine[]): number {
  const drainMs = ({ timeouts: { nodeDrain = '0s', volumeDetach = '0s' } = {} }: HookMachine): number =>
    milliseconds(nodeDrain) + milliseconds(volumeDetach);
  return Math.max(0, ...machines.map(drainMs));
}

/** The hook's error message or, after a timeout, the text of its last heartbeat. */
function lastMessageOf(cause: Error | undefined): string | undefined {
  if (!(cause instanceof TimeoutFailure)) return cause?.message;
  const detail: unknown = cause.lastHeartbeatDetails;
  return typeof detail === 'string' ? detail : cause.cause?.message;
}
