import { CancellationScope, isCancellation, sleep } from '@temporalio/workflow';
import { namesOf } from '../../contract/core/lists.js';
import { memberName } from '../../contract/core/pools.js';
import type { RemovalReason } from '../../contract/core/workflows.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import { reportFor, toError } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import type { Failure } from '../../model/messages.js';
import type { HookTerms, PoolGoal, PoolTask } from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import { membersLeaving } from '../../model/removal.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { Abortable } from '../support/abort.js';
import {
  admitSuccessors,
  areHooksServed,
  awaitPoolNews,
  findOutdated,
  noteChecked,
  noteUnfinishedRoll,
  passOverProtected,
  removeMembers,
  withdrawSuccessors,
} from '../support/activities.js';
import { failureIn, throwIfCancelled, withNote } from '../support/failures.js';
import { passGate, withdraw } from '../support/gate.js';
import { removeGuarded, runAfterDelete } from '../support/guard.js';
import { type RolloutContext, runHook } from '../support/hooks.js';
import { putBack } from '../support/keep.js';

// What a pool's workflow does between the activities that launch: the hooks, the gate and the guard.

/** One roll, scale or healing pass. */
export interface PoolPass extends RolloutContext {
  ref: MachineRef;
  lease: Lease;
  goal: PoolGoal;
  terms: HookTerms;
  abortable: Abortable;
  warnings: string[];
  /** The outdated members, once `beforeDelete` has been told of them. */
  outdated?: string[];
}

/** How long each member gets when it is checked alone. A healthy one answers well within this. */
const SECOND_CHECK_MS = 30_000;

/** Does what `advancePool` has asked for, and returns what its next call needs to know. */
export async function runStep(pass: PoolPass, task: PoolTask): Promise<Partial<HookTerms>> {
  const { next, ids, reason = 'replaced', successors, call = { machines: [] } } = task;
  const { ref, lease, rollout, abortable } = pass;
  try {
    if (next === 'report') {
      pass.warnings.push(...(await runAfterDelete(pass, call.machines)));
      throwIfCancelled();
      return { reported: ids };
    }
    if (next === 'prepare') {
      const prepare = async (): Promise<HookTerms['prepared']> => ({
        hookResult: await runHook('beforeLaunch', ref, rollout, call),
      });
      return { prepared: await unlessNews(pass, task, prepare) };
    }
    if (next === 'check') await unlessNews(pass, task, () => gateNewMembers(pass, ids));
    if (next === 'remove') await unlessNews(pass, task, () => removeThroughGuard(pass, ids, reason, successors));
    if (next === 'gate' && (await unlessNews(pass, task, () => gateMembers(pass, ids).then(() => true))))
      await abortable.despiteCancel(async () =>
        removeThroughGuard(pass, await admitSuccessors(ref, lease), 'replaced', ids),
      );
  } catch (error) {
    if (!(await canGoOn(pass, task, failureIn(error)))) throw error;
  }
  return {};
}

/** Healing goes on without hooks that nobody serves, and a scale-in with other members than the protected ones. */
async function canGoOn(pass: PoolPass, { next, ids, reason }: PoolTask, cause: Failure | undefined): Promise<boolean> {
  const { ref, lease, rollout, goal } = pass;
  const { hook } = cause?.details ?? {};
  if (cause && !hook && reason === 'scaled-in') return passOverProtected(ref, lease, ids);
  if (goal !== 'heal' || next === 'check' || !hook?.wasSilent) return false;
  if (await areHooksServed(ref, rollout.hooks?.taskQueue ?? '')) return false;
  Object.assign(pass.terms, { isUnserved: true, hasTimedOut: true });
  pass.rollout = { ...rollout, hooks: undefined };
  return true;
}

/**
 * Runs a step, and calls it off if the pass has something better to do: another loss to heal, a pause, other hooks, or a spot
 * notice for a member at its gate. Every step can be taken again. Returns nothing if it was called off.
 */
async function unlessNews<T>(pass: PoolPass, task: PoolTask, step: () => Promise<T>): Promise<T | undefined> {
  const { ref, goal, terms } = pass;
  const { next, ids, plannedAt, hasSpot } = task;
  const gatesSpot = (next === 'gate' || next === 'check') && hasSpot;
  if (goal !== 'heal' && !gatesSpot) return step();

  const [working, listening] = [new CancellationScope(), new CancellationScope()];
  const listen = async (): Promise<void> => {
    const { changed } = await awaitPoolNews(ref, { goal, next, ids, plannedAt, hooks: terms.rollout.hooks });
    if (changed) {
      pass.rollout = { ...pass.rollout, hooks: changed.hooks };
      Object.assign(terms, { rollout: pass.rollout, isUnserved: undefined, hasTimedOut: undefined });
    }
    working.cancel();
  };
  listening.run(listen).catch(() => undefined);
  try {
    return await working.run(step);
  } catch (error) {
    throwIfCancelled();
    if (isCancellation(error)) return undefined;
    throw error;
  } finally {
    listening.cancel();
  }
}

function gateMembers(
  pass: PoolPass,
  ids: string[],
  terms: { deadline?: number; isQuiet?: boolean } = {},
): Promise<void> {
  const deadline = Date.now() + pass.rollout.healthyMs;
  return passGate(pass, { pool: pass.ref.name, ids, registrations: [], deadline, ...terms });
}

/** Gates the members of a scale-out or of healing. A failed call does not say for whom, so each is then checked alone. */
async function gateNewMembers(pass: PoolPass, ids: string[]): Promise<void> {
  const { ref, lease, rollout } = pass;
  const startedAt = Date.now();
  const failureOf = (work: Promise<void>): Promise<Failure | undefined> =>
    work.then(
      () => undefined,
      (error: unknown) => failureIn(error) ?? Promise.reject(error as Error),
    );
  const cause = await failureOf(gateMembers(pass, ids));
  const gateDeadline = Math.max(
    startedAt + rollout.healthyMs,
    Date.now() + Math.min(SECOND_CHECK_MS, rollout.healthyMs),
  );
  const isLate = cause?.details.hook?.timedOut;
  const terms = {
    deadline: isLate ? Math.min(gateDeadline, Date.now() + SECOND_CHECK_MS) : gateDeadline,
    isQuiet: true,
  };
  const causes = await Promise.all(
    ids.map(async (id) => cause && (ids.length > 1 ? failureOf(gateMembers(pass, [id], terms)) : cause)),
  );
  const failed = ids.filter((_, index) => causes[index]);
  const first = causes.find(Boolean);
  await noteChecked(ref, lease, ids, failed, first);
  if (!first) return;
  const names = namesOf(failed.map((id) => ({ name: memberName(ref.name, id) })));
  const message = `New members of pool ${ref.name} failed their gate (${names}). ${first.message}`;
  throw await withdrawMembers(pass, failed, toError({ ...first, message }));
}

async function removeThroughGuard(
  pass: PoolPass,
  ids: string[],
  reason: RemovalReason,
  successors: string[] = [],
): Promise<CleanupReport> {
  const { ref, lease, progress } = pass;
  if (ids.length === 0) return { resources: [], warnings: [] };
  progress.announce(`removing ${ids.length} members`);
  const isFirstOfRoll = reason === 'replaced' && !pass.outdated && pass.rollout.hooks?.beforeDelete;
  const outdated = isFirstOfRoll ? (pass.outdated = await findOutdated(ref, lease)) : undefined;
  const removal = {
    ...membersLeaving(ref.name, ids, reason),
    successors: { ids: successors, registrations: [] },
    outdated,
  };
  const report = await removeGuarded(pass, removal, async (drainMs) => {
    await drainMembers(ids, drainMs);
    const terms = { ...DEFAULT_CLEANUP, slowShutdown: 'leave' as const };
    const remove = (): Promise<CleanupEntry[]> => removeMembers(ref, lease, ids, terms, pass.terms.hasTimedOut);
    return reportFor(ref.cluster, await CancellationScope.nonCancellable(remove));
  });
  pass.warnings.push(...report.warnings);
  return report;
}

/** Undoes the unfinished wave of a roll or scale that failed or was canceled. Returns the error to end with. */
export async function withdrawWave(pass: PoolPass, error: unknown): Promise<unknown> {
  if (pass.goal === 'heal') return error;

  const ids = await CancellationScope.nonCancellable(() =>
    withdrawSuccessors(pass.ref, pass.lease, isCancellation(error)),
  );
  if (pass.goal === 'scale') return error;
  const hasJustFailed = failureIn(error)?.details.hook?.name === 'beforeDelete';
  const withdrawn = hasJustFailed || ids.length === 0 ? error : await withdrawMembers(pass, ids, error);
  const ending = await putBack(pass, { outdated: pass.outdated }, withdrawn);

  const left = await CancellationScope.nonCancellable(() => noteUnfinishedRoll(pass.ref, pass.lease));
  return withNote(ending, left ?? '');
}

function withdrawMembers(pass: PoolPass, ids: string[], error: unknown): Promise<unknown> {
  return withdraw(pass, error, {
    instances: () => membersLeaving(pass.ref.name, ids, 'withdrawn').leaving,
    remove: () => removeThroughGuard(pass, ids, 'withdrawn'),
    advice: 'The next request, or healing, tries again.',
  });
}

/** Members are in none of the engine's balancers, so their drain is only a pause. */
export async function drainMembers(ids: string[], drainMs: number): Promise<void> {
  if (drainMs > 0 && ids.length > 0) await sleep(drainMs, { summary: 'Until connections have ended' });
}
