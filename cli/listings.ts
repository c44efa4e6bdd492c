import { Client, type WorkflowExecutionInfo } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { decodeFromPayloadsAtIndex } from '@temporalio/common/lib/internal-non-workflow/index.js';
import type { Subject } from '../client/labels.js';
import { firstArgument } from '../sealing/first-argument.js';

/** Each row has whatever memo its caller gave it, and gRPC takes no reply over 4 MiB. */
const REQUESTS_IN_A_PAGE = 100;

/** A client that reads what it cannot decode as absent. A namespace may also hold an engine that has another codec. */
export function lenient({ connection, options: { namespace, loadedDataConverter: own } }: Client): Client {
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

/** The runs of these workflows that callers have started. The query names no search attribute of ours, so it works in any namespace. */
export async function* requestsOf(
  client: Client,
  workflows: string[],
  filter?: string,
): AsyncGenerator<WorkflowExecutionInfo> {
  const query = [`WorkflowType IN ('${workflows.join("', '")}')`, filter].filter(Boolean).join(' AND ');
  for await (const run of lenient(client).workflow.list({ query, pageSize: REQUESTS_IN_A_PAGE }))
    if (!run.workflowId.startsWith('millwright/')) yield run;
}

/** A caller in another language may have sent anything. */
export type Sent = Partial<Subject & { by: unknown; reason: unknown; fix: boolean; launch: boolean; dryRun: boolean }>;

export async function sentTo(client: Client, run: WorkflowExecutionInfo): Promise<Sent> {
  return (await firstArgument(lenient(client), run)) ?? {};
}
