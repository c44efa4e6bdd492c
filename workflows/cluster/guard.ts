import { CancellationScope, isCancellation } from '@temporalio/workflow';
import { MACHINES_IN_A_HOOK } from '../../contract/limits.js';
import { inGroupsOf } from '../../contract/lists.js';
import type { CleanupReport, HookMachine } from '../../contract/schemas/results.js';
import type { RemovalReason } from '../../contract/workflows.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { Clearance, Removal } from '../../model/removal.js';
import { leftBehind } from '../../model/reports.js';
import { type AcceptedRequest, type AcceptedRollout, DEFAULT_CLEANUP } from '../../model/requests.js';
import type { Registration } from '../../model/resources.js';
import { drainConnections, tearDown } from '../machine/teardown.js';
import { removeUnguarded } from '../second-release/unguarded.js';
import { awaitVerdict, registerWithBalancer } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { runHook } from '../support/hooks.js';
import { ProgressTracker } from '../support/progress.js';
import { predatesGuard } from '../support/release.js';

// The one way in which a replacement, a prune, a scale-in, a wave, healing or a delete removes an instance.

/** What the steps of a request that launches or removes instances share. */
export interface Course extends ClusterRef {
  rollout: AcceptedRollout;
  progress: ProgressTracker;
}

/** A caller has decided the others, or the instance has never served. With no hook to call, they need no verdict. */
const JUDGED_REASONS: RemovalReason[] = ['replaced', 'pruned', 'unhealthy'];

/** A deregistration that fails must not hold up the removal. The teardown tries it again, and reports it. */
const DEREGISTER_PATIENCE_MS = 10_000;

/**
 * Waits for a verdict, takes masters out of their balancers, runs `beforeDelete`, drains, asks for the verdict again,
 * terminates, and runs `afterDelete`. `terminate` is told how much of the drain is still to come.
 */
export async function removeGuarded(
  course: Course,
  removal: Removal,
  terminate: (drainMs: number) => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const { hooks, drainMs } = course.rollout;
  if (predatesGuard()) return removeUnguarded(course, removal, terminate);
  if (!hooks?.beforeDelete && !hooks?.afterDelete && !JUDGED_REASONS.includes(removal.reason))
    return terminate(drainMs);

  const machines = await release(course, removal);
  let report: CleanupReport | undefined;
  try {
    return (report = await terminate(0));
  } catch (error) {
    report = failureIn(error)?.details.cleanup;
    throw error;
  } finally {
    if (report) report.warnings.push(...(await runAfterDelete(course, endedOf(machines, report))));
  }
}

/** All that comes before the termination. Returns the machines that the hooks have let go. */
export async function release(course: Course, removal: Removal): Promise<HookMachine[]> {
  const { cluster, rollout, progress } = course;
  const released = new Map<string, HookMachine>();
  const deregistered: Registration[] = [];
  let clearance = await clear(course, removal);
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
      const patience = { ...DEFAULT_CLEANUP, cleanupMs: DEREGISTER_PATIENCE_MS };
      await tearDown({ cluster, name: removal.leaving[0]?.name ?? '' }, registrations, patience, progress);
      for (const some of inGroupsOf(MACHINES_IN_A_HOOK, machines))
        await runHook('beforeDelete', course, rollout, { machines: some });
      if (drains) await drainConnections(progress, rollout.drainMs);
      clearance = await clear(course, removal, working);
    }
  } catch (error) {
    await CancellationScope.nonCancellable(() => registerAgain(course, deregistered));
    throw error;
  }
}

async function clear({ cluster, rollout }: Course, removal: Removal, working?: string[]): Promise<Clearance> {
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

/** The removal's own failure matters more than one here, which the next plan shows as drift. */
async function registerAgain({ cluster }: Course, registrations: Registration[]): Promise<void> {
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

/** Its failure stops nothing, and is returned as a warning. */
export async function runAfterDelete(course: Course, machines: HookMachine[]): Promise<string[]> {
  try {
    for (const some of inGroupsOf(MACHINES_IN_A_HOOK, machines))
      await runHook('afterDelete', course, course.rollout, { machines: some });
    return [];
  } catch (error) {
    const cause = failureIn(error);
    if (!cause && !isCancellation(error)) throw error;
    return [cause?.message ?? 'Hook afterDelete was canceled.'];
  }
}

/** For a delete, whose `timeouts.drain` outranks its rollout's. */
export function courseOfDelete({ cluster, rollout, removal }: AcceptedRequest, progress: ProgressTracker): Course {
  return { cluster, progress, rollout: { ...rollout, drainMs: removal.drainMs } };
}
