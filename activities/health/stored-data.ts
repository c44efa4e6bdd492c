import type { RecordInput } from '../../model/record.js';
import { unseal } from '../../sealing/seal.js';
import { SharedResults } from '../aws/shared-results.js';
import type { Engine } from '../engine.js';
import type { Owner } from '../records/disruptions.js';
import { recordedInput } from '../runtime/recorded-input.js';
import type { Survey } from '../surveys/survey.js';

export interface UnusableData extends Owner {
  cause: string;
  nextStep: string;
}

/** Neither a run's input nor a worker's keys change, so each answer holds for good. */
const problems = new SharedResults({ max: 10_000 });

/** The pools, and machines that heal, whose stored bootstrap data this worker cannot open. */
export async function findUnusableData(engine: Engine, { machines, pools }: Survey): Promise<UnusableData[]> {
  const owners = [
    ...pools.flatMap(({ name, record }) => (record.ledger.settings ? { kind: 'pool' as const, name, record } : [])),
    ...machines.flatMap(({ name, record }) =>
      record.ledger.machine?.heal ? { kind: 'machine' as const, name, record } : [],
    ),
  ];
  const unusable: UnusableData[] = [];
  for (const { kind, name, record } of owners) {
    const { run } = record;
    const read = async (): Promise<string | undefined> =>
      run && problemIn(engine, (await recordedInput(engine, run)) as RecordInput);
    const problem = await problems.get([run?.runId, engine.keys.map(({ id }) => id)], read);
    if (!problem) continue;
    const cause = `The ${kind} ${name} can launch nothing, because the worker cannot open its bootstrap data: ${problem}.`;
    unusable.push({ kind, name, cause, nextStep: 'Apply its files again, or give the worker that seal key back.' });
  }
  return unusable;
}

async function problemIn({ keys }: Engine, { request }: RecordInput): Promise<string | undefined> {
  const { sealed } = (request && 'kept' in request ? request.joinBootstrap : undefined) ?? request?.bootstrap ?? {};
  if (!sealed) return undefined;
  return unseal(sealed, keys).then(
    () => undefined,
    (error: unknown) => (error as Error).message.replace(/\.$/, ''),
  );
}
