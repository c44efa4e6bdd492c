import type { Client } from '@temporalio/client';
import { decodeArrayFromPayloads } from '@temporalio/common/lib/internal-non-workflow/index.js';

/** The argument that a workflow was started with, decoded by the client's codecs. With no run id, the latest run's. */
export async function firstArgument(
  temporal: Client,
  { workflowId, runId }: { workflowId: string; runId?: string },
): Promise<unknown> {
  const { namespace, loadedDataConverter } = temporal.options;
  const firstEvent = { namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
  const { history } = await temporal.workflowService.getWorkflowExecutionHistory(firstEvent);
  const payloads = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads;
  return (await decodeArrayFromPayloads(loadedDataConverter, payloads))[0];
}
