import { bothOf } from '../../model/fields.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Failure } from '../../model/messages.js';
import type { Lease, RecordInput } from '../../model/record.js';
import { setBack } from '../../planning/pool-launches.js';
import { excessOf } from '../../planning/pool-steps.js';
import type { Engine } from '../engine.js';
import { describeWorkflow } from '../runtime/executions.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { HeldPool } from './held-pool.js';
import { settleLaunches } from './launch.js';

/** Notes that successors have passed their gate, and returns the members whose places they take. */
export async function admitSuccessors(engine: Engine, ref: MachineRef, lease: Lease): Promise<string[]> {
  const pool = await HeldPool.open(engine, ref, lease);
  await prove(pool);
  return excessOf(await pool.takeStock(), pool.settings, 'roll', Date.now());
}

export function prove(pool: HeldPool): Promise<void> {
  Object.assign(pool.ledger, { successors: [], lastProven: undefined });
  return pool.save();
}

/** Notes what `afterCreate` made of new members. Those that failed it are to be removed, and count as dead at birth. */
export async function noteChecked(
  engine: Engine,
  ref: MachineRef,
  lease: Lease,
  checked: string[],
  failed: string[],
  cause?: Failure,
): Promise<void> {
  const pool = await HeldPool.open(engine, ref, lease);
  const { ledger } = pool;
  ledger.withdrawn.push(...ledger.unchecked.filter((id) => failed.includes(id)));
  ledger.unchecked = ledger.unchecked.filter((id) => !checked.includes(id));
  if (cause) setBack(ledger, cause, Date.now());
  await pool.save();
}

/** Gives up on the successors that have not passed their gate, and on a spec that none has. Returns the members to remove. */
export async function withdrawSuccessors(engine: Engine, ref: MachineRef, lease: Lease): Promise<string[] | undefined> {
  const pool = await HeldPool.open(engine, ref, lease);
  await withdraw(pool);
  return pool.ledger.withdrawn;
}

export async function withdraw(pool: HeldPool): Promise<void> {
  if (pool.ledger.launches.some(({ unsettled, isSuccessor }) => unsettled && isSuccessor)) {
    await settleLaunches(pool);
    await pool.takeStock();
  }
  pool.ledger.withdrawn.push(...pool.ledger.successors.splice(0));
  await backToLastProven(pool);
  await pool.save();
}

/** Healing must not launch what a gate has refused. */
async function backToLastProven(pool: HeldPool): Promise<void> {
  const { engine, ledger } = pool;
  if (!ledger.lastProven) return;
  const { settings, source } = ledger.lastProven;
  ledger.lastProven = undefined;
  if (!(await describeWorkflow(engine.temporal, source.workflowId, source.runId))) return pool.save();
  const { replicas, applied } = pool.settings;
  ledger.settings = {
    ...settings,
    replicas,
    applied: { ...settings.applied, settings: bothOf(settings.applied.settings, applied.settings) },
  };
  Object.assign(ledger, { setback: undefined, refused: {} });
  await pool.save(((await recordedInput(engine, source)) as RecordInput).request);
}
