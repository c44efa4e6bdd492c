import { setTimeout as sleep } from 'node:timers/promises';
import type { Operation } from '../client/index.js';
import { CommandError } from './exit.js';
import type { Session } from './session.js';

/** How long to wait for a worker that is just starting, or is briefly busy. */
const PATIENCE_MS = 4000;
const POLL_MS = 250;

export function noWorker({ millwright, client }: Session): string {
  return `No worker is serving task queue "${millwright.taskQueue}" in namespace "${client.options.namespace}".`;
}

export const START_A_WORKER = 'Start one with `millwright worker`, or check MILLWRIGHT_TASK_QUEUE.';

/** Whether a worker has polled in the last few minutes, which is as long as Temporal remembers one. */
export async function hasSeenWorker(session: Session, patienceMs = PATIENCE_MS): Promise<boolean> {
  const deadline = Date.now() + patienceMs;
  while ((await pollTimes(session)).length === 0) {
    if (Date.now() >= deadline) return false;
    await sleep(POLL_MS);
  }
  return true;
}

/** Detects a dead worker that Temporal still remembers: the workflow's first task waits, and nobody polls. */
export async function isNeverPickedUp(session: Session, operation: Operation, signal: AbortSignal): Promise<boolean> {
  const handle = session.client.workflow.getHandle(operation.workflowId, operation.runId);
  let lastPoll = Math.max(...(await pollTimes(session)));
  for (;;) {
    await sleep(PATIENCE_MS, undefined, { signal });
    const { historyLength, raw } = await handle.describe();
    const isUntouched = historyLength <= 2 && raw.pendingWorkflowTask && !raw.pendingWorkflowTask.startedTime;
    if (!isUntouched) return false;
    const latestPoll = Math.max(...(await pollTimes(session)));
    if (latestPoll <= lastPoll) return true;
    lastPoll = latestPoll;
  }
}

/** When each worker last asked for a workflow task, in seconds by the server's clock. */
async function pollTimes({ client, millwright }: Session): Promise<number[]> {
  const { pollers } = await client.workflowService.describeTaskQueue({
    namespace: client.options.namespace,
    taskQueue: { name: millwright.taskQueue },
  });
  return pollers.map(({ lastAccessTime }) => Number(lastAccessTime?.seconds ?? 0));
}

export async function requireWorker(session: Session): Promise<void> {
  if (!(await hasSeenWorker(session))) throw noWorkerError(session);
}

export function noWorkerError(session: Session): CommandError {
  return new CommandError('Unreachable', [`${noWorker(session)} Nothing was done.`, START_A_WORKER]);
}

export async function terminateUnstarted({ client }: Session, operations: Operation[]): Promise<void> {
  for (const { workflowId, runId } of operations) {
    await client.workflow.getHandle(workflowId, runId).terminate('No worker picked it up');
  }
}
