import { wasUpdatedBeforeGate } from '../../compat/0.2.0/stored.js';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit } from '../../contract/core/lists.js';
import { memberName } from '../../contract/core/pools.js';
import { type Applied, bothOf, fieldChanges, isInPlace } from '../../model/fields.js';
import type { Failure } from '../../model/messages.js';
import { halfRolledMessage, markMembers, memberIds, membersAt, type PoolRequest } from '../../model/pool.js';
import type { RecordInput } from '../../model/record.js';
import { TAG } from '../../model/tags.js';
import { backOff } from '../../planning/pool-launches.js';
import { excessOf } from '../../planning/pool-members.js';
import { AwsError } from '../aws/errors.js';
import { applySettings, whileReadsLag } from '../ec2/update.js';
import { describeWorkflow } from '../runtime/executions.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { NotYet } from '../runtime/waiting.js';
import { HeldPool, readPoolState } from './held-pool.js';
import { settleLaunches } from './launch.js';

/** Notes that successors have passed their gate, and returns the members whose places they take. */
export async function admitSuccessors(pool: HeldPool): Promise<string[]> {
  await markSuccessorsPassed(pool);
  return excessOf(await pool.syncWithEc2(), pool.settings, 'roll', Date.now());
}

/** The names of the members that a roll is to remove, as far as they fit into a hook's argument. */
export async function findOutdated({ engine, aws, ref, ledger }: HeldPool): Promise<string[]> {
  const { members } = await readPoolState(engine, aws, ref, { ledger });
  const names = members.flatMap(({ id, isOutdated }) =>
    isOutdated && !ledger.onlyMembers ? memberName(ref.name, id) : [],
  );
  return firstThatFit(names, MAX_LIST_BYTES / 4);
}

/** Makes the pool's new settings final: the members are updated in place, and the previous settings are forgotten. */
export async function markSuccessorsPassed(pool: HeldPool): Promise<void> {
  const former = pool.ledger.rollbackTo?.settings;
  if (former) {
    const before = former.applied;
    // Written ahead: should this fail and the pool go back, its next plan knows what may have been set.
    former.applied = { ...before, settings: bothOf(before.settings, pool.settings.applied.settings) };
    await pool.save();
    await updateMembers(pool, before);
  }
  markMembers(pool.ledger, membersAt(pool.ledger, 'successor'), { stage: undefined });
  pool.ledger.rollbackTo = undefined;
  await pool.save();
}

/** Records which new members have passed `afterCreate`. Those that failed are to be removed, and launches back off. */
export async function noteChecked(pool: HeldPool, checked: string[], failed: string[], cause?: Failure): Promise<void> {
  const { ledger } = pool;
  for (const id of membersAt(ledger, 'joining').filter((joining) => checked.includes(joining)))
    markMembers(ledger, [id], { stage: failed.includes(id) ? 'withdrawn' : undefined });
  if (cause) backOff(ledger, cause, Date.now());
  await pool.save();
}

/** After a request has failed, gives up on successors and settings that have not passed a gate. Returns the members to remove. */
export async function withdrawSuccessors(pool: HeldPool, isCanceled: boolean): Promise<string[]> {
  await withdraw(pool);
  if (isCanceled) await stopResizing(pool);
  return membersAt(pool.ledger, 'withdrawn');
}

/** Sets the pool's size to what a canceled request has reached. Otherwise healing would finish that request. */
async function stopResizing(pool: HeldPool): Promise<void> {
  const { resized, settings } = pool.ledger;
  if (!settings || resized?.by !== pool.lease.claimant.workflowId) return;
  await settleLaunches(pool);
  const reached = memberIds(pool.ledger, ({ stage, isLeaving }) => stage !== 'withdrawn' && !isLeaving).length;
  const [least, most] = [Math.min(resized.from, settings.replicas), Math.max(resized.from, settings.replicas)];
  pool.settings.replicas = Math.min(most, Math.max(least, reached));
  await pool.save();
}

export async function withdraw(pool: HeldPool): Promise<void> {
  if (pool.ledger.launches.some(({ unsettled, isSuccessor }) => unsettled && isSuccessor)) {
    await settleLaunches(pool);
    await pool.syncWithEc2();
  }
  markMembers(pool.ledger, membersAt(pool.ledger, 'successor'), { stage: 'withdrawn' });
  await restorePreviousSettings(pool);
  await pool.save();
}

/** Goes back to the last settings that worked, so that healing does not launch a spec that has just failed. */
async function restorePreviousSettings(pool: HeldPool): Promise<void> {
  const { engine, ledger } = pool;
  if (!ledger.rollbackTo) return;
  const { settings, source } = ledger.rollbackTo;
  ledger.rollbackTo = undefined;
  if (!(await describeWorkflow(engine.temporal, source.workflowId, source.runId))) return pool.save();
  const failed = pool.settings;
  ledger.settings = { ...settings, replicas: failed.replicas };
  if (wasUpdatedBeforeGate(failed))
    ledger.settings.applied.settings = bothOf(settings.applied.settings, failed.applied.settings);
  Object.assign(ledger, { backoff: undefined, refused: {} });
  await pool.save(((await recordedInput(engine, source)) as RecordInput).request as PoolRequest);
}

/** After a roll has failed or been canceled, syncs the ledger and returns a message if the pool is half rolled. */
export async function noteUnfinishedRoll(pool: HeldPool): Promise<string | undefined> {
  const state = await pool.syncWithEc2().catch((error: unknown) => {
    if (!(error instanceof AwsError)) throw error;
  });
  const { outdated } = pool.ledger;
  return state && outdated ? halfRolledMessage(pool.ref.name, outdated, state.members.length) : undefined;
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

    const toRetag = instances.filter(({ member }) => settings.equivalentRevisions?.includes(member?.revision ?? ''));
    await applySettings(aws, cluster, toRetag, { ...change, engineTags: { [TAG.revision]: settings.revision } });
  });
}
