import { ActivityFailure, CancellationScope, scheduleActivity, TimeoutFailure } from '@temporalio/workflow';
import { formatDuration } from '../../contract/duration.js';
import { plainLine } from '../../contract/encoding.js';
import type { HookInput } from '../../contract/schemas/results.js';
import type { HookName } from '../../contract/workflows.js';
import { summary } from '../../model/display.js';
import { failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { AcceptedRollout } from '../../model/requests.js';
import { rememberedHooks, watchHook } from './activities.js';
import { throwIfCancelled } from './failures.js';
import { predatesGuard } from './release.js';

const LONGEST_REASON = 1000;

/** The request's own rollout, with the hooks that the cluster remembers if it says nothing of any. */
export async function withRememberedHooks<Request extends ClusterRef & { rollout: AcceptedRollout }>(
  request: Request,
): Promise<Request> {
  const { cluster, rollout } = request;
  if (predatesGuard() || rollout.hooks || rollout.skipsHooks) return request;
  return { ...request, rollout: { ...rollout, hooks: await rememberedHooks({ cluster }) } };
}

export interface HookCall extends Omit<HookInput, 'cluster'> {
  /** Past this the failure is `Timeout`. */
  gateDeadline?: number;
  /** One of many calls side by side, whose waits would drown the workflow's progress. */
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
  if (!name || (call.machines.length === 0 && !call.launch)) return undefined;

  const { taskQueue, timeoutMs } = hooks;
  const input: HookInput = { cluster: { name: cluster.name, region: cluster.region }, ...call };
  const timeLeftMs = Math.max(1, gateDeadline - Date.now());
  const watching = new CancellationScope();
  if (!isQuiet) watching.run(() => watchHook({ cluster }, { name, taskQueue })).catch(() => undefined);
  try {
    return await scheduleActivity(name, [input], {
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
    const timedOut = error.cause instanceof TimeoutFailure || error.retryState === 'TIMEOUT';
    const said = plainLine(lastWordOf(error.cause) ?? '', LONGEST_REASON).replace(/\.$/, '');
    const which = `Hook ${hook} (${name}, on task queue ${taskQueue})`;
    const why = said ? `: ${said}` : '. Check that a worker serves it';
    const details = { hook: { name: hook, timedOut } };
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

/** What a hook failed with or, if it ran out of time, what it last said it was waiting for. */
function lastWordOf(cause: Error | undefined): string | undefined {
  if (!(cause instanceof TimeoutFailure)) return cause?.message;
  const detail: unknown = cause.lastHeartbeatDetails;
  return typeof detail === 'string' ? detail : cause.cause?.message;
}
