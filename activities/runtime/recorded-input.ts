import type { Desired, MachineRequest } from '../../contract/schemas/requests.js';
import { withoutBlanks } from '../../contract/validation/parse.js';
import type { Execution } from '../../model/messages.js';
import { asNode, type PoolRequest } from '../../model/pool.js';
import type { RecordInput } from '../../model/record.js';
import type { RequestSource } from '../../model/requests.js';
import { firstArgument } from '../../sealing/first-argument.js';
import { SharedResults } from '../aws/shared-results.js';
import type { Engine } from '../engine.js';

const inputs = new SharedResults({ max: 32, ttlMs: 30_000 });

/** The request that a workflow was started with. */
export function recordedInput(engine: Engine, run: Execution): Promise<unknown> {
  return inputs.get([run.runId], async () => withoutBlanks(await firstArgument(engine.temporal, run)));
}

/** One machine's request, from the input of a workflow that has accepted it or from a pool's record. */
export async function recordedRequest(engine: Engine, source: RequestSource): Promise<MachineRequest> {
  const input = await recordedInput(engine, source);
  const { index, list } = source;
  if (index !== undefined)
    return list === 'pools' ? asNode(poolAt(input as Desired, index)) : machineAt(input as Desired, index);
  const { request } = input as RecordInput;
  return request ? asNode(request) : (input as MachineRequest);
}

export function machineAt({ cluster, machines, bootstrap }: Desired, index: number): MachineRequest {
  const machine = machines?.[index];
  if (!machine) throw new RangeError(`The request has no machine ${index}`);
  return { cluster, ...machine, bootstrap: machine.bootstrap ?? (machine.adopt ? undefined : bootstrap) };
}

export function poolAt({ cluster, pools, bootstrap }: Desired, index: number): PoolRequest {
  const pool = pools?.[index];
  if (!pool) throw new RangeError(`The request has no pool ${index}`);
  return { cluster, ...pool, bootstrap: pool.bootstrap ?? bootstrap };
}
