import { CancellationScope, isCancellation } from '@temporalio/workflow';
import { MACHINES_IN_A_HOOK } from '../../contract/core/limits.js';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { CleanupReport, HookMachine } from '../../contract/schemas/results.js';
import type { RemovalReason } from '../../contract/core/workflows.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { Clearance, Removal } from '../../model/removal.js';
import { leftBehind } from '../../model/reports.js';
import { type AcceptedRequest, DEFAULT_CLEANUP } from '../../model/requests.js';
import type { Registration } from '../../model/resources.js';
import { drainConnections, tearDown } from '../machine/teardown.js';
import { awaitVerdict, claimTurn, registerWithBalancer, releaseLock } from './activities.js';
import { failureIn, throwIfCancelled } from './failures.js';
import { type RolloutContext, runHook } from './hooks.js';
import { ProgressTracker } from './progress.js';

// The guard: every replacement, prune, scale-in, healing pass and delete removes its instances through this file.

/** For any other reason the caller chose the instance, or it never served, so a verdict is needed only to call hooks. */
const REASONS_THAT_NEED_A_VERDICT: RemovalReason[] = ['replaced', 'pruned', 'unhealthy'];

/** A deregistration that fails must not hold up the removal. The teardown tries it again, and reports it. */
const DEREGISTER_TIMEOUT_MS = 10_000;

/**
 * Waits for a verdict, takes masters out of their balancers, runs `beforeDelete`, drains, asks for the verdict again,
 * terminates, and runs `afterDelete`. `terminate` is told how much of the drain is still to come.
 */
export async function removeGuarded(
  context: RolloutContext,
  removal: Removal,
  terminate: (drainMs: number) => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const { hooks, drainMs } = context.rollout;
  if (!hooks?.beforeDelete && !hooks?.afterDelete && !REASONS_THAT_NEED_A_VERDICT.includes(removal.reason))
    return terminate(drainMs);

  const machines = await drainAndClear(context, removal);
  let report: CleanupReport | undefined;
  try {
    return (report = await terminate(0));
  } catch (error) {
    report = failureIn(error)?.details.cleanup;
    throw error;
  } finally {
    if (report) report.warnings.push(...(await runAfterDelete(context, endedOf(machines, report))));
  }
}

/** Runs every step before the termination. Returns the machines for which `beforeDelete` has returned. */
export async function drainAndClear(context: RolloutContext, removal: Removal): Promise<HookMachine[]> {
  const { cluster, rollout, progress } = context;
  const released = new Map<string, HookMachine>();
  const deregistered: Registration[] = [];
  let clearance = await awaitClearance(context, removal);
  try {
    // An instance that appears meanwhile, such as a successor of the same name, gets its own turn.
    for (let isFirst = true; ; isFirst = false) {
      const machines = clearance.machines.filter(({ instanceId }) => !released.has(instanceId));
      if (!isFirst && machines.length === 0) return [...released.values()];
      const { registrations, working } = clearance;
      const drains = rollout.drainMs > 0 && (removal.pool !== undefined || registrations.length > 0);
      for (const machine of machines) released.set(machine.instanceId, machine);
      if (!rollout.hooks?.beforeDelete && !drains) return [...released.values()];

      progress.enter('draining', rollout.hooks?.beforeDelete && `waiting for hook ${rollout.hooks.beforeDelete}`);
      deregistered.push(...registrations);
      const options = { ...DEFAULT_CLEANUP, cleanupMs: DEREGISTER_TIMEOUT_MS };
      await tearDown({ cluster, name: removal.leaving[0]?.name ?? '' }, registrations, options, progress);
      for (const some of inGroupsOf(MACHINES_IN_A_HOOK, machines))
        await runHook('beforeDelete', context, rollout, { machines: some });
      if (drains) await drainConnections(progress, rollout.drainMs);
      clearance = await awaitClearance(context, removal, working);
    }
  } catch (error) {
    await CancellationScope.nonCancellable(() => registerAgain(context, deregistered));
    throw error;
  }
}

async function awaitClearance(
  { cluster, rollout }: RolloutContext,
  removal: Removal,
  working?: string[],
): Promise<Clearance> {
  const hasHooks = Boolean(rollout.hooks?.beforeDelete ?? rollout.hooks?.afterDelete);
  const terms = { deadline: Date.now() + rollout.healthyMs, hasHooks, working };
  const parts: Clearance[] = [];
  for (const leaving of inGroupsOf(MACHINES_IN_A_HOOK, removal.leaving))
    parts.push(await awaitVerdict({ cluster }, { ...removal, leaving }, terms));
  return {
    machines: parts.flatMap((part) => part.machines),
    registrations: parts.flatMap((part) => part.registrations),
    working: parts.flatMap((part) => part.working),
  };
}

/** Ignores errors: the removal's own failure matters more, and the next plan shows a missing registration as drift. */
async function registerAgain({ cluster }: RolloutContext, registrations: Registration[]): Promise<void> {
  const deadline = Date.now() + DEFAULT_CLEANUP.cleanupMs;
  await Promise.allSettled(
    registrations.map((one) => registerWithBalancer({ cluster, name: one.instanceId }, one, deadline)),
  );
}

function endedOf(machines: HookMachine[], { resources }: CleanupReport): HookMachine[] {
  const staying = new Set(
    leftBehind(resources)
      .filter(({ kind }) => kind === 'instance' || kind === 'machine')
      .map(({ id }) => id),
  );
  return machines
    .filter(({ name, instanceId }) => !staying.has(instanceId) && !staying.has(name))
    .map((machine) => ({ ...machine, state: 'terminated' }));
}

/** A failure of `afterDelete` stops nothing, and is returned as a warning. */
export async function runAfterDelete(context: RolloutContext, machines: HookMachine[]): Promise<string[]> {
  try {
    for (const some of inGroupsOf(MACHINES_IN_A_HOOK, machines))
      await runHook('afterDelete', context, context.rollout, { machines: some });
    return [];
  } catch (error) {
    const cause = failureIn(error);
    if (!cause && !isCancellation(error)) throw error;
    return [cause?.message ?? 'Hook afterDelete was canceled.'];
  }
}

/** In a delete, `timeouts.drain` takes the place of the rollout's drain. */
export function contextOfDelete(
  { cluster, rollout, removal }: AcceptedRequest,
  progress: ProgressTracker,
): RolloutContext {
  return { cluster, progress, rollout: { ...rollout, drainMs: removal.drainMs } };
}

/** Runs `work` under the cluster's lock, so that control-plane machines are replaced or pruned one at a time. */
export async function withControlPlaneTurn<T>({ cluster }: ClusterRef, work: () => Promise<T>): Promise<T> {
  const turn = await claimTurn({ cluster });
  try {
    throwIfCancelled();
    return await work();
  } finally {
    await CancellationScope.nonCancellable(() => releaseLock({ cluster, name: cluster.name }, turn));
  }
}
