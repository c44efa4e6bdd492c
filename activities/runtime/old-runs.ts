import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import { requestSchemas } from '../../contract/schemas/requests.js';
import { summary } from '../../model/display.js';
import type { Execution } from '../../model/messages.js';
import { type Beginning, isOwnRun, REVISION, revisionIn, STAMP } from '../../model/migration.js';
import type { Engine } from '../engine.js';
import { type AnyRun, describeWorkflow, followingResets, unlessMissing } from './executions.js';
import { eventsOf, localActivityIn } from './history.js';

// Tells the runs of an earlier revision of the workflows, and gets them out of the way.

type Run = WorkflowExecutionDescription;

/** The reason for each reset and termination. Later releases find a moved run by it, so it never changes. */
export const MOVED = 'Moved to a newer release of Millwright';

/** Temporal's `ResetReapplyExcludeType`. */
const SIGNALS_AND_UPDATES = [1, 2];

/** Moves a run that is open on this task queue and has an earlier revision. Returns whether it was one. */
export async function moveIfOld(temporal: Client, run: Run | undefined, taskQueue: string): Promise<boolean> {
  if (run?.status.name !== 'RUNNING' || run.taskQueue !== taskQueue) return false;
  const { type, workflowId, runId, memo, raw } = run;
  if (isOwnRun(type, workflowId)) {
    if (revisionIn(memo) >= REVISION) return false;
    await temporal.workflow.getHandle(workflowId, runId).terminate(MOVED).catch(unlessMissing);
  } else if (!Object.hasOwn(requestSchemas, type) || !(await resetIfOld(temporal, run))) return false;

  const children = (raw.pendingChildren ?? []).filter((child) => child.runId) as Execution[];
  const moving = children.map(async (child) =>
    moveIfOld(temporal, await describeWorkflow(temporal, child.workflowId, child.runId), taskQueue),
  );
  await Promise.all(moving);
  return true;
}

/** Temporal makes every reset that it is asked for. This workflow's id lets only one worker at a time ask. */
async function resetIfOld(temporal: Client, { workflowId, runId, taskQueue }: Run): Promise<boolean> {
  const begun = await beginningOf(temporal, { workflowId, runId });
  if (!begun || begun.revision >= REVISION) return false;
  await temporal.workflow.execute('moveRequest', {
    workflowId: `millwright/move/${runId}`,
    workflowIdConflictPolicy: 'USE_EXISTING',
    workflowExecutionTimeout: '1 minute',
    taskQueue,
    args: [{ workflowId, runId }],
    memo: STAMP,
    staticSummary: summary(`Move to this release: ${workflowId}`),
  });
  return true;
}

/** Resets a request that is still open to its first workflow task, which keeps its ID, input, start time and parent. */
export async function resetRequest({ temporal }: Engine, run: Execution): Promise<void> {
  const begun = await beginningOf(temporal, run);
  if (!begun || (await describeWorkflow(temporal, run.workflowId, run.runId))?.status.name !== 'RUNNING') return;
  await temporal.workflowService.resetWorkflowExecution({
    namespace: temporal.options.namespace,
    workflowExecution: run,
    workflowTaskFinishEventId: begun.firstTask,
    reason: MOVED,
    requestId: run.runId,
    resetReapplyExcludeTypes: SIGNALS_AND_UPDATES,
  });
}

type EventId = Parameters<Client['workflowService']['resetWorkflowExecution']>[0]['workflowTaskFinishEventId'];

/**
 * The revision that began a request, which its first local activity tells. There is none if no worker has begun it, so
 * that any revision may, or if it is a user's own workflow under one of our names.
 */
async function beginningOf(
  temporal: Client,
  run: Execution,
): Promise<{ revision: number; firstTask: EventId } | undefined> {
  let firstTask: EventId;
  for await (const event of eventsOf(temporal, run)) {
    if (event.workflowTaskCompletedEventAttributes) firstTask ??= event.eventId;
    if (event.activityTaskScheduledEventAttributes) return undefined;
    const first = await localActivityIn(temporal, event);
    if (first?.name === 'beginRequest') return { revision: (first.result as Beginning).revision, firstTask };
    if (first) return UNSTAMPED_BEGINNINGS.includes(first.name) ? { revision: 0, firstTask } : undefined;
  }
  return undefined;
}

const UNSTAMPED_BEGINNINGS = ['acceptRequest', 'acceptMachineRequest', 'acceptReplacement'];

/** The request that a run works for: itself, or the one whose child it is. A record's children work for none. */
export async function requestOf(temporal: Client, { workflowId, runId }: AnyRun): Promise<Run | undefined> {
  const run = await describeWorkflow(temporal, workflowId, runId);
  if (!run || !isOwnRun(run.type, workflowId)) return run;
  return run.parentExecution ? requestOf(temporal, run.parentExecution as Execution) : undefined;
}

/** Moves a run that has been met, and its request, if they are old. Returns whether it moved either. */
export async function moveWithRequest(temporal: Client, run: AnyRun, taskQueue: string): Promise<boolean> {
  return (
    (await moveIfOld(temporal, await requestOf(temporal, run), taskQueue)) ||
    moveIfOld(temporal, await describeWorkflow(temporal, run.workflowId, run.runId), taskQueue)
  );
}

/** The open run that carries on the request for which a moved run worked. */
export async function heirOf(temporal: Client, run: AnyRun): Promise<Run | undefined> {
  const request = await requestOf(temporal, run);
  const heir = await followingResets(temporal, request);
  return heir?.runId !== request?.runId && heir?.status.name === 'RUNNING' ? heir : undefined;
}

/** The runs that this run of a request was moved from, oldest first. */
export async function earlierRunsOf(temporal: Client, run: Execution): Promise<Execution[]> {
  const earlier: Execution[] = [];
  for await (const event of eventsOf(temporal, run)) {
    if (event.workflowTaskCompletedEventAttributes) break;
    const { baseRunId, failure } = event.workflowTaskFailedEventAttributes ?? {};
    if (baseRunId && failure?.message === MOVED) earlier.push({ workflowId: run.workflowId, runId: baseRunId });
  }
  return earlier;
}
