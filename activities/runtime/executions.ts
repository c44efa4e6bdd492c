import { Context } from '@temporalio/activity';
import {
  type Client,
  isGrpcServiceError,
  type WorkflowExecutionDescription,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { type Abort, ABORT_SIGNAL, type Execution } from '../../model/messages.js';
import type { Engine } from '../engine.js';

/** A run of a workflow. With no run id, it is the latest. */
export type AnyRun = Pick<Execution, 'workflowId'> & Partial<Execution>;

/** gRPC's status, which the service's own calls fail with. */
const NOT_FOUND = 5;

export async function describeWorkflow(
  temporal: Client,
  workflowId: string,
  runId?: string,
): Promise<WorkflowExecutionDescription | undefined> {
  return temporal.workflow.getHandle(workflowId, runId).describe().catch(unlessMissing);
}

/** The run that carries on a run that has been reset. Any other run is returned as it is. */
export async function followingResets(
  temporal: Client,
  run: WorkflowExecutionDescription | undefined,
): Promise<WorkflowExecutionDescription | undefined> {
  const runId = run?.status.name === 'TERMINATED' && run.raw.workflowExtendedInfo?.resetRunId;
  return runId ? followingResets(temporal, await describeWorkflow(temporal, run.workflowId, runId)) : run;
}

export function unlessMissing(error: unknown): undefined {
  if (error instanceof WorkflowNotFoundError || (isGrpcServiceError(error) && error.code.valueOf() === NOT_FOUND))
    return undefined;
  throw error;
}

export async function signalAbort({ temporal }: Engine, { workflowId, runId }: AnyRun, abort: Abort): Promise<void> {
  await temporal.workflow.getHandle(workflowId, runId).signal(ABORT_SIGNAL, abort).catch(unlessMissing);
}

export function isOnOtherQueue(
  description: WorkflowExecutionDescription | undefined,
): description is WorkflowExecutionDescription & { isElsewhere?: true } {
  return description?.status.name === 'RUNNING' && description.taskQueue !== Context.current().info.taskQueue;
}

/** An idle worker polls again every minute, so a poller that is older than this has gone. */
const LONGEST_POLL_MS = 75_000;

/** Temporal's `TaskQueueType`. */
const QUEUE_TYPES = { workflows: 1, activities: 2 };

export async function isServed(engine: Engine, name: string, work: keyof typeof QUEUE_TYPES): Promise<boolean> {
  return (await pollersOf(engine, name, work)).length > 0;
}

/** The identities of the workers that serve a task queue. */
export async function pollersOf({ temporal }: Engine, name: string, work: keyof typeof QUEUE_TYPES): Promise<string[]> {
  const { namespace } = temporal.options;
  const { pollers } = await temporal.workflowService.describeTaskQueue({
    namespace,
    taskQueue: { name },
    // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the client does not export the enum
    taskQueueType: QUEUE_TYPES[work],
  });
  const live = pollers.filter(
    ({ lastAccessTime }) => Date.now() - Number(lastAccessTime?.seconds ?? 0) * 1000 < LONGEST_POLL_MS,
  );
  return live.map(({ identity }) => identity ?? '');
}

export async function terminateWorkflow(
  { temporal }: Engine,
  { workflowId, runId }: Execution,
  reason: string,
): Promise<void> {
  await temporal.workflow.getHandle(workflowId, runId).terminate(reason).catch(unlessMissing);
}

/** Describes a workflow that others are waiting for. If no worker serves its task queue, it is terminated first. */
export async function describeOrTerminateOrphan(
  engine: Engine,
  { workflowId, runId }: AnyRun,
): Promise<WorkflowExecutionDescription | undefined> {
  const description = await describeWorkflow(engine.temporal, workflowId, runId);
  if (!isOnOtherQueue(description) || (await isServed(engine, description.taskQueue, 'workflows'))) return description;
  await terminateWorkflow(
    engine,
    description,
    `Others are waiting for it, and no worker serves task queue ${description.taskQueue}`,
  );
  return describeWorkflow(engine.temporal, workflowId, runId);
}
