import { Context } from '@temporalio/activity';
import type { Payload } from '@temporalio/common';
import { decodeArrayFromPayloads } from '@temporalio/common/lib/internal-non-workflow/index.js';
import { plainLine } from '../../contract/core/workflows.js';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { type Amendment, type ClusterLedger, isFenced, isWatched } from '../../model/cluster.js';
import { aborted } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { type AcceptedHooks, workersHooksOn } from '../../model/requests.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, amendPastEndedDeletes, readCluster } from '../records/cluster.js';
import { acceptedHooks } from '../requests/accept.js';
import { describeWorkflow, isServed } from '../runtime/executions.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, explainWait, pause } from '../runtime/waiting.js';

/** Stores the hooks of the calling workflow's request in the cluster's record. */
export async function rememberHooks(
  engine: Engine,
  ref: ClusterRef,
  requestedAt: number,
): Promise<ResultOf<'setHooks'>> {
  const { hooks } = (await recordedInput(engine, currentWorkflow())) as RequestOf<'setHooks'>;
  const ledger = await amendPastEndedDeletes(await openCluster(engine, ref), { hooks: { value: hooks, requestedAt } });
  if (hooks && isFenced(ledger, requestedAt)) throw aborted(`the setting of cluster ${ref.cluster.name}'s hooks`);
  return { hooks };
}

export async function rememberedHooks(engine: Engine, ref: ClusterRef): Promise<AcceptedHooks | undefined> {
  return hooksIn(await readCluster(await openCluster(engine, ref)));
}

export function hooksIn({ hooks, keys }: ClusterLedger): AcceptedHooks | undefined {
  if (hooks) return acceptedHooks(hooks);
  return keys && { ...acceptedHooks(workersHooksOn(Context.current().info.taskQueue)), areWorkers: true };
}

/** Runs after the whole cluster has been released. Keys in Secrets Manager stay there, since the cluster lives on. */
export async function forgetHooks(engine: Engine, ref: ClusterRef, requestedAt: number): Promise<void> {
  const session = await openCluster(engine, ref);
  const { hooks, keys, watch, paused } = await readCluster(session);
  if (hooks ?? keys ?? watch ?? paused)
    await amendCluster(session, { hooks: { value: false, requestedAt }, keys: false, unwatch: true });
}

/** Notes for which instances the watch is to call the cluster's `afterDelete` again, or need not any more. */
export async function noteAfterDelete(
  engine: Engine,
  ref: ClusterRef,
  watched: Pick<NonNullable<Amendment['watched']>, 'unreported' | 'reported'>,
): Promise<void> {
  const session = await openCluster(engine, ref);
  const ledger = await readCluster(session);
  if (isWatched(ledger) && hooksIn(ledger)?.afterDelete) await amendCluster(session, { watched });
}

export function areHooksServed(engine: Engine, _cluster: ClusterRef, taskQueue: string): Promise<boolean> {
  return isServed(engine, taskQueue, 'activities');
}

const LOOK_EVERY_MS = 2000;
const MOST_LOOKS_EXPLAINED = 20;
/** Temporal's `PENDING_ACTIVITY_STATE_STARTED`. */
const STARTED = 2;
const LONGEST_REASON = 280;

/** Says in the workflow's progress why a hook has not returned. It runs beside the hook until it is cancelled. */
export async function watchHook(
  engine: Engine,
  _cluster: ClusterRef,
  { name, taskQueue }: { name: string; taskQueue: string },
): Promise<never> {
  const { workflowId, runId } = currentWorkflow();
  for (const said = new Set<string>(); ;) {
    await pause(LOOK_EVERY_MS);
    const pending = (await describeWorkflow(engine.temporal, workflowId, runId))?.raw.pendingActivities ?? [];
    const hook = pending.find(({ activityType }) => activityType?.name === name);
    if (!hook || said.size >= MOST_LOOKS_EXPLAINED) continue;
    const failed = plainLine(hook.lastFailure?.message ?? '', LONGEST_REASON);
    const doing = await heartbeatText(engine, hook.heartbeatDetails?.payloads);
    const isRunning = (hook.state as number) === STARTED;
    const reason =
      isRunning && doing
        ? plainLine(doing, LONGEST_REASON)
        : failed
          ? `hook ${name} has failed, and is being retried: ${failed}`
          : hook.lastStartedTime
            ? `waiting for hook ${name} to return`
            : `no worker is serving hook ${name} on task queue ${taskQueue}`;
    said.add(reason);
    await explainWait(engine, reason);
  }
}

/** A hook says what it is waiting for by sending that as its heartbeat's detail. */
async function heartbeatText({ temporal }: Engine, payloads?: Payload[] | null): Promise<string | undefined> {
  const [detail] = await decodeArrayFromPayloads(temporal.options.loadedDataConverter, payloads).catch(() => []);
  return typeof detail === 'string' ? detail : undefined;
}
