import { CancellationScope } from '@temporalio/workflow';
import { MACHINES_IN_A_HOOK } from '../../contract/core/limits.js';
import { inGroupsOf, namesOf } from '../../contract/core/lists.js';
import type { HookResult } from '../../contract/schemas/results.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { Kept } from '../../model/removal.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import type { Registration } from '../../model/resources.js';
import { findInterrupted, findUnrestored, noteKept, registerWithBalancer } from './activities.js';
import { failureIn, withNote } from './failures.js';
import { type RolloutContext, runHook, waitingAtMost } from './hooks.js';

// What stays is left as it was found. These steps are the workflow's own, so they outlive whoever served a hook.

/** Once a hook has timed out, there may be nobody to wait for. */
const AFTER_A_TIMEOUT_MS = 60_000;

/** A removal or a launch that has been called off. */
export interface CalledOff extends Kept {
  /** The balancers that the machines have been taken out of. */
  registrations?: Registration[];
  /** The instances for which `beforeDelete` has returned. Unless `afterKeep` answers, they may have left etcd. */
  drained?: string[];
}

/** Undoes what was done for work that `error` has ended. Returns the error, with a note of what could not be undone. */
export async function putBack(context: RolloutContext, calledOff: CalledOff, error: unknown): Promise<unknown> {
  const { registrations = [], drained = [], ...kept } = calledOff;
  return CancellationScope.nonCancellable(async () => {
    const hasTimedOut = failureIn(error)?.details.hook?.timedOut;
    const { unfit, notes } = await runAfterKeep(
      context,
      kept,
      context.followUpMs ?? (hasTimedOut ? AFTER_A_TIMEOUT_MS : undefined),
    );
    const fit = registrations.filter(({ instanceId }) => !(unfit ?? drained).includes(instanceId));
    await registerAgain(context, fit);
    return withNote(error, notes.join(' '));
  });
}

/** Makes the call of `afterKeep` that an earlier request could not. Returns warnings. */
export async function putBackEarlier(context: RolloutContext): Promise<string[]> {
  const kept = context.rollout.hooks?.afterKeep && (await findUnrestored({ cluster: context.cluster }));
  return kept ? (await runAfterKeep(context, kept)).notes : [];
}

/** `unfit` is absent if the hook did not answer. The cluster's record then remembers that it is owed. */
async function runAfterKeep(
  context: RolloutContext,
  kept: Kept,
  longestMs?: number,
): Promise<{ unfit?: string[]; notes: string[] }> {
  const { cluster, rollout, abortable } = context;
  const { machines: all = [], outdated = [], abandoned, owed } = kept;
  if (!rollout.hooks?.afterKeep) return { unfit: [], notes: [] };
  // A node that has a deadline stays drained.
  const nodes = all.filter(({ role }) => role === 'node');
  const interrupted = nodes.length > 0 ? await findInterrupted({ cluster }, nodes) : [];
  const machines = all.filter(({ instanceId }) => !interrupted.includes(instanceId));
  const names = [...machines.map(({ name }) => name), ...outdated];

  async function callInGroups(): Promise<string[]> {
    const [first = [], ...others] = inGroupsOf(MACHINES_IN_A_HOOK, machines);
    const calls = [
      { machines: first, outdated: kept.outdated, abandoned },
      ...others.map((some) => ({ machines: some })),
    ];
    const results: unknown[] = [];
    for (const call of calls)
      results.push(await runHook('afterKeep', context, waitingAtMost(rollout, longestMs), call));
    return results.flatMap((result) => (result as HookResult | undefined)?.unfit ?? []);
  }

  try {
    // A delete does not wait for this hook, though a cancel does.
    const reported = await (abortable ? abortable.run(callInGroups) : callInGroups());
    const broken = machines.filter(({ instanceId, state }) => reported.includes(instanceId) && state !== 'terminated');
    const unfit = broken.map(({ instanceId }) => instanceId);
    if (unfit.length > 0 || owed) await noteKept({ cluster }, { unfit, restored: owed });
    const note = `Machine ${namesOf(broken)} can no longer serve, and stays out of its balancers. An apply with allowReplace replaces it.`;
    return { unfit, notes: unfit.length > 0 ? [note] : [] };
  } catch (error) {
    const cause = failureIn(error);
    if (!cause) throw error;
    await noteKept({ cluster }, { unrestored: { names, abandoned } });
    const note = `What the hooks did has not been undone, and the next apply with hooks does that. ${cause.message}`;
    return { notes: abortable?.abort ? [] : [note] };
  }
}

/** Ignores errors: the removal's own failure matters more, and the next plan shows a missing registration as drift. */
export async function registerAgain({ cluster }: ClusterRef, registrations: Registration[]): Promise<void> {
  const deadline = Date.now() + DEFAULT_CLEANUP.cleanupMs;
  await Promise.allSettled(
    registrations.map((one) => registerWithBalancer({ cluster, name: one.instanceId }, one, deadline)),
  );
}
