import type { Client } from '@temporalio/client';
import type { Execution } from '../../model/messages.js';
import type { Engine } from '../engine.js';
import { describeWorkflow } from '../runtime/executions.js';
import { eventsOf } from '../runtime/history.js';
import { earlierRunsOf } from '../runtime/old-runs.js';
import { currentWorkflow, pause } from '../runtime/waiting.js';

const LOOK_EVERY_MS = 2000;

/**
 * Cancels a moved request once its parent asks for that. A parent addresses its cancel to the run that it started, and
 * Temporal does not pass that on to the run that a reset began.
 */
export async function relayParentCancel({ temporal }: Engine, parent: Execution): Promise<void> {
  const run = currentWorkflow();
  const earlierIds = (await earlierRunsOf(temporal, run)).map(({ runId }) => runId);
  for (let eventsSeen = 0; ;) {
    const description = await describeWorkflow(temporal, parent.workflowId, parent.runId);
    if (!description) return;
    if (description.historyLength > eventsSeen && (await hasCanceled(temporal, parent, earlierIds))) break;
    if (description.status.name !== 'RUNNING') return;
    eventsSeen = description.historyLength;
    await pause(LOOK_EVERY_MS);
  }
  await temporal.workflow.getHandle(run.workflowId, run.runId).cancel();
}

async function hasCanceled(temporal: Client, parent: Execution, runIds: string[]): Promise<boolean> {
  for await (const event of eventsOf(temporal, parent)) {
    const runId = event.requestCancelExternalWorkflowExecutionInitiatedEventAttributes?.workflowExecution?.runId;
    if (runId && runIds.includes(runId)) return true;
  }
  return false;
}
