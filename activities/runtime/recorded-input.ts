import type { Bootstrap, Desired, MachineRequest } from '../../contract/schemas/requests.js';
import { type SealedPart, withoutSealedParts } from '../../contract/sealed-parts.js';
import { withoutBlanks } from '../../contract/validation/parse.js';
import type { Execution } from '../../model/messages.js';
import { asNode, type PoolRequest } from '../../model/pool.js';
import type { RecordInput } from '../../model/record.js';
import type { KubeadmFacts, RequestSource } from '../../model/requests.js';
import { firstArgument } from '../../sealing/first-argument.js';
import { SharedResults } from '../aws/shared-results.js';
import type { Engine } from '../engine.js';
import { blamingEntry } from './failures.js';
import { kubeadmFactsOf } from './kubeadm-facts.js';

const inputs = new SharedResults({ max: 64, ttlMs: 30_000 });

function firstArgumentOf(engine: Engine, run: Execution): Promise<unknown> {
  return inputs.get([run.runId], async () => withoutBlanks(await firstArgument(engine.temporal, run)));
}

/** The request that a workflow was started with, as `withKubeadmFacts` leaves it. */
export function recordedInput(engine: Engine, run: Execution): Promise<unknown> {
  return inputs.get([run.runId, 'read'], async () => {
    const input = (await firstArgumentOf(engine, run)) as Desired | RecordInput;
    return 'state' in input ? input : withKubeadmFacts(engine, input);
  });
}

export async function recordedSealedParts(
  engine: Engine,
  run: Execution,
): Promise<Partial<Record<SealedPart, string>>> {
  return ((await firstArgumentOf(engine, run)) as Desired).cluster.kubernetes ?? {};
}

/** Drops the cluster's sealed parts, and gives `kubeadm` to whatever has such data: the request, its machines and its pools. */
export async function withKubeadmFacts<Request extends Desired>(
  engine: Pick<Engine, 'keys'>,
  request: Request,
): Promise<Request> {
  const cluster = withoutSealedParts(request.cluster);
  // A thousand machines may share their data.
  const known = new Map<string, Promise<KubeadmFacts | undefined>>();

  async function withFacts<Entry extends { bootstrap?: Bootstrap }>(entry: Entry): Promise<Entry> {
    const { adopt, role, bootstrap = request.bootstrap } = entry as Partial<MachineRequest>;
    if (adopt || bootstrap?.format !== 'kubeadm') return entry;
    const key = [role, bootstrap.sealed, bootstrap.insecureText].join();
    if (!known.has(key)) known.set(key, kubeadmFactsOf(engine, cluster.name, { bootstrap, role }));
    return { ...entry, kubeadm: await known.get(key) };
  }

  if (!request.machines && !request.pools) return withFacts({ ...request, cluster });
  const read = { ...request, cluster };
  for (const list of ['machines', 'pools'] as const) {
    const entries = request[list]?.map((entry, index) => withFacts(entry).catch(blamingEntry(list, index)));
    if (entries) Object.assign(read, { [list]: await Promise.all(entries) });
  }
  return read;
}

/** One machine's request, from the input of a workflow that has accepted it or from a pool's record. */
export async function recordedRequest(engine: Engine, source: RequestSource): Promise<MachineRequest> {
  const input = await recordedInput(engine, source);
  const { index, list } = source;
  if (index !== undefined)
    return list === 'pools' ? asNode(poolAt(input as Desired, index)) : machineAt(input as Desired, index);
  const { request } = input as RecordInput;
  if (!request) return input as MachineRequest;
  return 'kept' in request ? request : asNode(request);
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
