import { cleanupIncomplete } from '../../model/failure.js';
import { bothOf } from '../../model/fields.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Lease, RecordInput } from '../../model/record.js';
import { leftBehind } from '../../model/reports.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { excessOf } from '../../planning/pool-steps.js';
import type { Engine } from '../engine.js';
import { describeWorkflow } from '../runtime/executions.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { HeldPool } from './held-pool.js';
import { settleLaunches } from './launch.js';
import { terminateMembers } from './remove.js';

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

/** Removes the successors that have not passed their gate, whichever rollout launched them, and a spec that none has. */
export async function withdrawSuccessors(engine: Engine, ref: MachineRef, lease: Lease): Promise<void> {
  await withdraw(await HeldPool.open(engine, ref, lease));
}

export async function withdraw(pool: HeldPool): Promise<void> {
  if (pool.ledger.launches.some(({ unsettled, isSuccessor }) => unsettled && isSuccessor)) {
    await settleLaunches(pool);
    await pool.takeStock();
  }
  const stuck = leftBehind(await terminateMembers(pool, pool.ledger.successors, DEFAULT_CLEANUP));
  await backToLastProven(pool);
  if (stuck.length > 0) throw cleanupIncomplete(stuck, { resources: stuck, warnings: [] });
}

/** Healing has no gate, so it must not launch what a gate has refused. */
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
