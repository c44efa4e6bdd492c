import { CancelledFailure, isCancellation, TemporalFailure } from '@temporalio/workflow';
import { MACHINES_IN_A_HOOK } from '../../contract/core/limits.js';
import { inGroupsOf } from '../../contract/core/lists.js';
import type { CleanupReport, Machine } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { Gate } from '../../model/inventory.js';
import type { Failure } from '../../model/messages.js';
import type { LeavingMachine } from '../../model/removal.js';
import { describeLeftBehind, leftBehind, leftBehindEntry } from '../../model/reports.js';
import type { Abortable } from './abort.js';
import { describeMembers, waitUntilHealthy, watchKubeadm } from './activities.js';
import { failureIn, publicFailure, withConsole, withNote } from './failures.js';
import { type HookCall, type RolloutContext, runHook } from './hooks.js';
import { race } from './race.js';

// The gate: what a machine or member must pass before it counts as part of a running cluster, and its way out if it does not.

/** The new instance of one machine, or new members of a pool. */
export type Newcomers = Gate & Pick<HookCall, 'isQuiet'> & ({ machine: Machine } | { pool: string });

/** Waits until the instances are healthy, and `afterCreate` has returned. If kubeadm fails on one, so does this, at once. */
export function passGate(context: RolloutContext, newcomers: Newcomers): Promise<void> {
  const { cluster, rollout } = context;
  const pass = (): Promise<void> => awaitFitness(context, newcomers);
  const mayRunKubeadm = cluster.kubernetes ?? rollout.hooks?.areWorkers;
  return mayRunKubeadm ? race(pass, () => watchKubeadm({ cluster }, newcomers.ids)) : pass();
}

async function awaitFitness(context: RolloutContext, newcomers: Newcomers): Promise<void> {
  const { cluster, rollout, progress } = context;
  const { ids, registrations, deadline, isQuiet } = newcomers;
  const awaited =
    'pool' in newcomers ? `${ids.length} new members to pass their gate` : 'the new instance to be healthy';
  if (!isQuiet) progress.enter('verifying', `waiting for ${awaited}`);
  await waitUntilHealthy({ cluster }, { ids, registrations, deadline });
  if (!rollout.hooks?.afterCreate) return;

  for (const some of inGroupsOf(MACHINES_IN_A_HOOK, ids)) {
    const machines =
      'pool' in newcomers ? await describeMembers({ cluster, name: newcomers.pool }, some) : [newcomers.machine];
    await runHook('afterCreate', context, rollout, { machines, gateDeadline: deadline, isQuiet });
  }
}

interface Withdrawal {
  /** It is asked again after `remove`, which may learn what a launch with a lost reply has made. */
  instances: () => LeavingMachine[];
  remove: () => Promise<CleanupReport>;
  /** What the caller can do about anything that stays. */
  advice: string;
}

/** Removes instances that never passed their gate, despite a cancel. Returns `thrown`, with the outcome added. */
export async function withdraw(
  { cluster, progress, abortable }: Omit<RolloutContext, 'rollout'> & { abortable: Abortable },
  thrown: unknown,
  { instances, remove, advice }: Withdrawal,
): Promise<unknown> {
  if (!(thrown instanceof TemporalFailure)) return thrown;
  const error = await withConsole(thrown, { cluster }, instances()[0]?.instanceId);
  progress.enter('rolling-back');

  let refusal: Failure | undefined;
  const report = await abortable.despiteCancel(remove).catch((refused: unknown) => {
    refusal = failureIn(refused);
    if (!refusal) throw refused;
    return reportKept(instances(), refusal);
  });
  const left = leftBehind(report.resources);
  const note = left.length > 0 ? ` The rollback left ${describeLeftBehind(left)}. ${advice}` : '';

  const cause = isCancellation(error) ? undefined : failureIn(publicFailure(error));
  if (cause) {
    const resources = [...(cause.details.cleanup?.resources ?? []), ...report.resources];
    return failure(cause.type, cause.message + note, { ...cause.details, cleanup: { ...report, resources } });
  }
  // Temporal records no message for a canceled workflow, so a parent would never hear of what its child left.
  if (progress.isChild && note) return failure(refusal?.type ?? 'Aborted', `Canceled.${note}`, { cleanup: report });
  return withNote(new CancelledFailure('Canceled.'), note.trim());
}

/** An instance stays if `beforeDelete` has failed, because terminating it could cost etcd its quorum. */
function reportKept(instances: LeavingMachine[], { message, details: { cleanup } }: Failure): CleanupReport {
  if (cleanup && leftBehind(cleanup.resources).length > 0) return cleanup;
  const reason = `it stays, because it may have joined the cluster. ${message.replace(/\.$/, '')}`;
  return {
    resources: instances.map(({ name, instanceId = name }) => leftBehindEntry('instance', instanceId, reason, name)),
    warnings: [],
  };
}
