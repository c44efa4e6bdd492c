import { type Applied, bothOf, fieldChanges, isInPlace } from '../../model/fields.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Failure } from '../../model/messages.js';
import { halfRolledMessage } from '../../model/pool.js';
import type { Lease, RecordInput } from '../../model/record.js';
import { TAG } from '../../model/tags.js';
import { backOff } from '../../planning/pool-launches.js';
import { excessOf } from '../../planning/pool-steps.js';
import { AwsError } from '../aws/errors.js';
import { applySettings, whileReadsLag } from '../ec2/update.js';
import type { Engine } from '../engine.js';
import { describeWorkflow } from '../runtime/executions.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { NotYet } from '../runtime/waiting.js';
import { HeldPool } from './held-pool.js';
import { settleLaunches } from './launch.js';

/** Notes that successors have passed their gate, and returns the members whose places they take. */
export async function admitSuccessors(engine: Engine, ref: MachineRef, lease: Lease): Promise<string[]> {
  const pool = await HeldPool.open(engine, ref, lease);
  await markSuccessorsPassed(pool);
  return excessOf(await pool.syncWithEc2(), pool.settings, 'roll', Date.now());
}

/** Updates the members to the pool's new settings, after which there is no going back. */
export async function markSuccessorsPassed(pool: HeldPool): Promise<void> {
  const former = pool.ledger.lastProven?.settings;
  if (former) {
    const before = former.applied;
    // Written ahead: should this fail and the pool go back, its next plan knows what may have been set.
    former.applied = { ...before, settings: bothOf(before.settings, pool.settings.applied.settings) };
    await pool.save();
    await updateMembers(pool, before);
  }
  Object.assign(pool.ledger, { successors: [], lastProven: undefined });
  await pool.save();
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
  if (cause) backOff(ledger, cause, Date.now());
  await pool.save();
}

/** After a request has failed: gives up on successors and settings that have not passed. Returns the members to remove. */
export async function withdrawSuccessors(
  engine: Engine,
  ref: MachineRef,
  lease: Lease,
  isCanceled = false,
): Promise<string[] | undefined> {
  const pool = await HeldPool.open(engine, ref, lease);
  await withdraw(pool);
  if (isCanceled) await stopResizing(pool);
  return pool.ledger.withdrawn;
}

/** The pool keeps the size that it has reached, or healing would carry out what was canceled. */
async function stopResizing(pool: HeldPool): Promise<void> {
  const { resized, settings } = pool.ledger;
  if (!settings || resized?.by !== pool.lease.claimant.workflowId) return;
  await settleLaunches(pool);
  const { members, withdrawn, leaving } = pool.ledger;
  const reached = members.length - new Set([...withdrawn, ...leaving]).size;
  const [least, most] = [Math.min(resized.from, settings.replicas), Math.max(resized.from, settings.replicas)];
  pool.settings.replicas = Math.min(most, Math.max(least, reached));
  await pool.save();
}

export async function withdraw(pool: HeldPool): Promise<void> {
  if (pool.ledger.launches.some(({ unsettled, isSuccessor }) => unsettled && isSuccessor)) {
    await settleLaunches(pool);
    await pool.syncWithEc2();
  }
  pool.ledger.withdrawn.push(...pool.ledger.successors.splice(0));
  await restorePreviousSettings(pool);
  await pool.save();
}

/** Healing must not launch what a gate, or an update, has refused. */
async function restorePreviousSettings(pool: HeldPool): Promise<void> {
  const { engine, ledger } = pool;
  if (!ledger.lastProven) return;
  const { settings, source } = ledger.lastProven;
  ledger.lastProven = undefined;
  if (!(await describeWorkflow(engine.temporal, source.workflowId, source.runId))) return pool.save();
  const { replicas, applied, edition } = pool.settings;
  ledger.settings = { ...settings, replicas };
  // 0.2.0 updated the members before the gate.
  if (!edition) ledger.settings.applied.settings = bothOf(settings.applied.settings, applied.settings);
  Object.assign(ledger, { setback: undefined, refused: {} });
  await pool.save(((await recordedInput(engine, source)) as RecordInput).request);
}

/** After a roll has failed or been canceled. Says what it has left, unless the pool is as it was. */
export async function noteUnfinishedRoll(engine: Engine, ref: MachineRef, lease: Lease): Promise<string | undefined> {
  const pool = await HeldPool.open(engine, ref, lease);
  const state = await pool.syncWithEc2().catch((error: unknown) => {
    if (!(error instanceof AwsError)) throw error;
  });
  const { outdated, members } = pool.ledger;
  return state && outdated ? halfRolledMessage(ref.name, outdated, members.length) : undefined;
}

/** Gives every member the pool's tags, groups and metadata options. `before` is what they may have had until now. */
export async function updateMembers(pool: HeldPool, before: Applied): Promise<void> {
  const { engine, aws, settings } = pool;
  const { cluster, applied: after } = settings;
  const isChanging = fieldChanges(before.fields, after.fields).some(isInPlace);
  await whileReadsLag(engine, async () => {
    const { members } = await pool.syncWithEc2();
    if (isChanging && members.some(({ instance }) => !instance)) throw new NotYet('EC2 does not show every member yet');
    const change = { before: before.settings, after: after.settings };
    const instances = members.flatMap(({ instance }) => instance ?? []);
    await applySettings(aws, cluster, instances, change);

    const alike = instances.filter(({ member }) => settings.alike?.includes(member?.revision ?? ''));
    await applySettings(aws, cluster, alike, { ...change, engineTags: { [TAG.revision]: settings.revision } });
  });
}
