import type { Client, WorkflowExecutionDescription, WorkflowExecutionInfo } from '@temporalio/client';

// An upgrade of the workers resets the requests that are running. Temporal terminates each one's run, and starts another.

/** The id of the run that carries on a run, if that was reset while it was open. */
export function heirIdOf({ status, raw }: WorkflowExecutionDescription): string | undefined {
  return (status.name === 'TERMINATED' && raw.workflowExtendedInfo?.resetRunId) || undefined;
}

/** Whether a listed run stands for a request that another run carries on, and so is no failure. */
export async function isCarriedOn(
  client: Client,
  { workflowId, runId, status }: WorkflowExecutionInfo,
): Promise<boolean> {
  if (status.name !== 'TERMINATED') return false;
  return heirIdOf(await client.workflow.getHandle(workflowId, runId).describe()) !== undefined;
}
