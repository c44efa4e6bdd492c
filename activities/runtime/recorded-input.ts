import type { Client } from '@temporalio/client';
import type { CreateMachinesRequest, MachineRequest } from '../../contract/schemas/requests.js';
import { withoutBlanks } from '../../contract/validation/parse.js';
import type { Execution } from '../../model/ledger.js';
import type { RequestSource } from '../../model/requests.js';
import { SharedResults } from '../aws/shared-results.js';
import type { Engine } from '../engine.js';

const inputs = new SharedResults({ max: 32, ttlMs: 30_000 });

/** The argument that a workflow was started with. */
export function recordedInput({ temporal }: Engine, { workflowId, runId }: Execution): Promise<unknown> {
  return inputs.get([runId], async () => withoutBlanks(await readInput(temporal, { workflowId, runId })));
}

/** For a workflow that has already accepted its request. */
export async function recordedRequest(engine: Engine, source: RequestSource): Promise<MachineRequest> {
  const input = await recordedInput(engine, source);
  return source.index === undefined
    ? (input as MachineRequest)
    : batchMember(input as CreateMachinesRequest, source.index);
}

export function batchMember({ cluster, machines, bootstrap }: CreateMachinesRequest, index: number): MachineRequest {
  const machine = machines[index];
  if (!machine) throw new RangeError(`The request has no machine ${index}`);
  return { cluster, ...machine, bootstrap: machine.bootstrap ?? (machine.adopt ? undefined : bootstrap) };
}

async function readInput(client: Client, execution: Execution): Promise<unknown> {
  const { namespace, loadedDataConverter: converter } = client.options;
  const { history } = await client.workflowService.getWorkflowExecutionHistory({
    namespace,
    execution,
    maximumPageSize: 1,
  });
  let payloads = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
  for (const codec of converter.payloadCodecs.toReversed()) payloads = await codec.decode(payloads);
  return payloads[0] && converter.payloadConverter.fromPayload(payloads[0]);
}
