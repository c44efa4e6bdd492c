import { Client, type WorkflowExecutionInfo } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { decodeFromPayloadsAtIndex } from '@temporalio/common/lib/internal-non-workflow/index.js';
import type { Subject } from '../client/run-names.js';
import { isCarriedOn } from '../client/resets.js';
import { firstArgument } from '../sealing/first-argument.js';

/** Pages are small because a row can carry a large memo, and gRPC takes no reply over 4 MiB. */
const REQUESTS_IN_A_PAGE = 100;

/** A client that reads an undecodable payload as absent. The namespace may hold an engine with another codec. */
export function lenientClient({ connection, options: { namespace, loadedDataConverter: own } }: Client): Client {
  async function decode(payload: Payload): Promise<Payload> {
    const value = await decodeFromPayloadsAtIndex<unknown>(own, 0, [payload]).catch(() => undefined);
    return own.payloadConverter.toPayload(value);
  }
  const codec = {
    encode: (all: Payload[]) => Promise.resolve(all),
    decode: (all: Payload[]) => Promise.all(all.map(decode)),
  };
  return new Client({ connection, namespace, dataConverter: { ...own, payloadCodecs: [codec] } });
}

/** The workflows with which the watch changes a cluster. */
export const HEALING_WORKFLOWS = ['healPool', 'healMachine', 'drainInterrupted'];

function isPartOfRequest({ type, workflowId }: WorkflowExecutionInfo): boolean {
  return workflowId.startsWith('millwright/') && !HEALING_WORKFLOWS.includes(type);
}

/** Lists the runs of these workflows that callers or the watch have started. The query needs no custom search attribute. */
export async function* listRuns(
  client: Client,
  workflows: string[],
  filter?: string,
): AsyncGenerator<WorkflowExecutionInfo> {
  const query = [`WorkflowType IN ('${workflows.join("', '")}')`, filter].filter(Boolean).join(' AND ');
  for await (const run of lenientClient(client).workflow.list({ query, pageSize: REQUESTS_IN_A_PAGE }))
    if (!isPartOfRequest(run) && !(await isCarriedOn(lenientClient(client), run))) yield run;
}

/** A request as it was sent, unchecked: a caller in another language may have sent anything. */
export type SentRequest = Partial<
  Subject & { by: unknown; reason: unknown; fix: boolean; launch: boolean; snapshot: unknown }
>;

export async function readRequest(client: Client, run: WorkflowExecutionInfo): Promise<SentRequest> {
  return (await firstArgument(lenientClient(client), run)) ?? {};
}
