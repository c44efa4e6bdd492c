import { CancellationScope, isCancellation } from '@temporalio/workflow';
import { hasEnded } from '../../contract/core/ec2.js';
import { MACHINES_IN_A_HOOK } from '../../contract/core/limits.js';
import { inGroupsOf, namesOf } from '../../contract/core/lists.js';
import type { RemovalReason } from '../../contract/core/workflows.js';
import type { CleanupReport, HookMachine } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { PassedPreflight, Removal } from '../../model/removal.js';
import { leftBehind } from '../../model/reports.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { drainConnections, tearDown } from '../machine/teardown.js';
import { awaitPreflight, findLive, noteAfterDelete } from './activities.js';
import { failureIn } from './failures.js';
import { type RolloutContext, runHook, waitingAtMost } from './hooks.js';
import { type CalledOff, putBack } from './keep.js';

// The guard: every replacement, prune, scale-in, healing pass and delete removes its instances through this file.

/** For any other reason the caller chose the instance, or it never served, so a preflight is needed only to call hooks. */
const REASONS_THAT_NEED_A_PREFLIGHT: RemovalReason[] = ['replaced', 'pruned', 'unhealthy'];

/** A deregistration that fails must not hold up the removal. The teardown tries it again, and reports it. */
const DEREGISTER_TIMEOUT_MS = 10_000;

/**
 * Passes the preflight, takes masters out of their balancers, runs `beforeDelete`, passes the preflight again, terminates,
 * and runs `afterDelete`. Whatever stays after all is put back. `terminate` is told how much of the drain is still to come.
 */
export async function removeGuarded(
  context: RolloutContext,
  removal: Removal,
  terminate: (drainMs: number) => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const { hooks, drainMs } = context.rollout;
  if (!hooks?.beforeDelete && !hooks?.afterDelete && !REASONS_THAT_NEED_A_PREFLIGHT.includes(removal.reason))
    return terminate(drainMs);

  const drain = await prepareRemoval(context, removal);
  const outcome = await terminate(0).then(
    (report) => ({ report, error: undefined }),
    (error: unknown) => ({ report: failureIn(error)?.details.cleanup, error }),
  );
  const { report = { resources: [], warnings: [] }, error } = outcome;
  const { staying, unread } = await stayingOf(context, drain.machines, report);
  const ended = drain.machines.filter((machine) => !staying.includes(machine));
  report.warnings.push(...(await runAfterDelete(context, ended)));

  // A rollback reports an instance that it could not terminate, and does not fail.
  const left = leftBehind(report.resources).map(({ id }) => id);
  const released = staying.filter(({ instanceId }) => !left.includes(instanceId));
  if (!error && released.length === 0) return report;
  const message = `Machine ${namesOf(released)} was released while it was being removed, so its instance still runs.`;
  const registrations = drain.registrations.filter((one) =>
    staying.some(({ instanceId }) => instanceId === one.instanceId),
  );
  throw await putBack(
    context,
    { ...drain, machines: staying, registrations },
    error ?? unread ?? failure('Conflict', message, { cleanup: report }),
  );
}

/** What has been done so far to the instances of a removal. */
type Drain = Required<Pick<CalledOff, 'machines' | 'registrations' | 'drained'>>;

/** Runs every step before the termination. If one of them fails, the instances are put back. */
export async function prepareRemoval(context: RolloutContext, removal: Removal): Promise<Drain> {
  const { cluster, rollout, progress } = context;
  const hook = rollout.hooks?.beforeDelete;
  const drain: Drain = { machines: [], registrations: [], drained: [] };
  let { outdated } = removal;
  let passed = await passPreflight(context, removal);
  try {
    // An instance that appears meanwhile, such as a successor of the same name, gets a round of its own.
    for (let isFirst = true; ; isFirst = false) {
      const { registrations, working } = passed;
      const machines = passed.machines.filter(({ instanceId }) => !drain.drained.includes(instanceId));
      if (!isFirst && machines.length === 0) return drain;
      const masterDrainMs =
        registrations.length === 0 ? 0 : working.length > 0 ? rollout.masterDrainMs : rollout.drainMs;
      const memberDrainMs = removal.pool ? rollout.drainMs : 0;
      if (!hook && masterDrainMs + memberDrainMs === 0) return { ...drain, machines, registrations };

      // An API server fails as soon as its etcd member goes, and a balancer goes on sending for a while.
      drain.registrations.push(...registrations);
      const options = { ...DEFAULT_CLEANUP, cleanupMs: DEREGISTER_TIMEOUT_MS };
      await tearDown({ cluster, name: removal.leaving[0]?.name ?? '' }, registrations, options, progress);
      if (masterDrainMs > 0) await drainConnections(progress, masterDrainMs);
      if (masterDrainMs > 0 && hook) await passPreflight(context, removal, working);

      progress.enter('draining', hook && `waiting for hook ${hook}`);
      for (const some of inGroupsOf(MACHINES_IN_A_HOOK, machines)) {
        drain.machines.push(...some);
        await runHook('beforeDelete', context, rollout, { machines: some, outdated });
        drain.drained.push(...some.map(({ instanceId }) => instanceId));
        outdated = undefined;
      }
      if (memberDrainMs > 0) await drainConnections(progress, memberDrainMs);
      passed = await passPreflight(context, removal, working);
    }
  } catch (error) {
    throw await putBack(context, drain, error);
  }
}

async function passPreflight(
  { cluster, rollout }: RolloutContext,
  removal: Removal,
  working?: string[],
): Promise<PassedPreflight> {
  const hasHooks = Boolean(rollout.hooks?.beforeDelete ?? rollout.hooks?.afterDelete);
  // Half a drain helps nobody, and an instance that never served is in nobody's way.
  const heedsPauseFrom = working || removal.reason === 'withdrawn' ? undefined : rollout.heedsPauseFrom;
  const terms = { deadline: Date.now() + rollout.healthyMs, hasHooks, working, heedsPauseFrom };
  const parts: PassedPreflight[] = [];
  for (const leaving of inGroupsOf(MACHINES_IN_A_HOOK, removal.leaving))
    parts.push(await awaitPreflight({ cluster }, { ...removal, leaving }, terms));
  return {
    machines: parts.flatMap((part) => part.machines),
    registrations: parts.flatMap((part) => part.registrations),
    working: parts.flatMap((part) => part.working),
  };
}

/**
 * The machines whose instances have not ended. EC2 is asked about those that the report does not show as gone.
 * If it does not answer, they count as staying, and `unread` is its error.
 */
async function stayingOf(
  { cluster }: ClusterRef,
  machines: HookMachine[],
  { resources }: CleanupReport,
): Promise<{ staying: HookMachine[]; unread?: unknown }> {
  const gone = new Set(
    resources.flatMap(({ kind, id, outcome }) => (kind === 'instance' && outcome !== 'left-behind' ? id : [])),
  );
  const unsure = machines.filter(({ instanceId, state }) => !gone.has(instanceId) && !hasEnded(state));
  if (unsure.length === 0) return { staying: [] };
  const ids = unsure.map(({ instanceId }) => instanceId);
  return CancellationScope.nonCancellable(() => findLive({ cluster }, ids)).then(
    (live) => ({ staying: unsure.filter(({ instanceId }) => live.includes(instanceId)) }),
    (unread: unknown) => ({ staying: unsure, unread }),
  );
}

/** A failure of `afterDelete` stops nothing, and is returned as a warning. The watch repeats a call that had no answer. */
export async function runAfterDelete(context: RolloutContext, machines: HookMachine[]): Promise<string[]> {
  const { cluster, rollout, followUpMs } = context;
  const unreported = machines.map((machine) => ({ ...machine, state: 'terminated' as const }));
  try {
    for (const some of inGroupsOf(MACHINES_IN_A_HOOK, unreported)) {
      await runHook('afterDelete', context, waitingAtMost(rollout, followUpMs), { machines: some });
      unreported.splice(0, some.length);
    }
    return [];
  } catch (error) {
    const cause = failureIn(error);
    if (!cause && !isCancellation(error)) throw error;
    if (cause?.details.hook?.timedOut ?? true)
      await CancellationScope.nonCancellable(() =>
        noteAfterDelete({ cluster }, { unreported: unreported.slice(-MACHINES_IN_A_HOOK) }),
      );
    return [cause?.message ?? 'Hook afterDelete was canceled.'];
  }
}
