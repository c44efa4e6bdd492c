import { CancellationScope, TemporalFailure } from '@temporalio/workflow';
import type { CleanupReport } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import type { Removal } from '../../model/removal.js';
import { DEFAULT_CLEANUP, DEFAULT_ROLLOUT } from '../../model/requests.js';
import { ofKind } from '../../model/resources.js';
import { Abortable } from '../support/abort.js';
import { rememberedHooks, settleLaunch } from '../support/activities.js';
import { withdraw } from '../support/gate.js';
import { removeGuarded } from '../support/guard.js';
import type { RolloutContext } from '../support/hooks.js';
import { putBack } from '../support/keep.js';
import type { ProgressTracker } from '../support/progress.js';
import { cleanUp } from './cleanup.js';
import { recordLaunch } from './launch.js';
import { type Creation, MachineLock } from './lock.js';

/**
 * Undoes an incarnation that no caller has been given, and returns the failure with the outcome added.
 * `context` is given if it was launched into a running cluster.
 */
export async function rollBack(
  creation: Creation,
  incarnation: Incarnation | undefined,
  thrown: unknown,
  abortable: Abortable,
  context?: RolloutContext,
): Promise<unknown> {
  const { request, ifAbandoned } = creation;
  const error = abortable.explain(thrown);
  if (!(error instanceof TemporalFailure)) return error;
  const isOurs = incarnation?.stage === 'making' && incarnation.digest === request.digest;
  const ending = isOurs ? await withdrawIncarnation(creation, incarnation, error, abortable, context) : error;
  return context && ifAbandoned ? putBack(context, ifAbandoned, ending) : ending;
}

function withdrawIncarnation(
  { lock, request, progress }: Creation,
  incarnation: Incarnation,
  error: unknown,
  abortable: Abortable,
  given?: RolloutContext,
): Promise<unknown> {
  async function terminate(): Promise<CleanupReport> {
    const options = { ...DEFAULT_CLEANUP, ...abortable.abort, isOwnLaunch: incarnation.id === request.incarnation };
    return (await cleanUp(lock, { incarnation, isRollback: true }, options, progress)).report;
  }

  async function remove(): Promise<CleanupReport> {
    const hasChosenHooks = given?.rollout.hooks ?? given?.rollout.skipsHooks;
    const context = hasChosenHooks ? given : await contextOfJoinedMaster(lock, incarnation, progress);
    // A delete that has stopped this work has run its own hooks, or was told to run none.
    if (!context || abortable.abort) return terminate();
    return guardWithdrawal({ ...context, abortable }, lock, incarnation, terminate);
  }

  return withdraw({ cluster: lock.ref.cluster, progress, abortable }, error, {
    instances: () => [{ name: request.name, instanceId: instanceOf(incarnation)?.id }],
    remove,
    advice: `${incarnation === lock.ledger.successor ? 'Send the request again' : 'Delete the machine'} to try again.`,
  });
}

/** A create runs no hooks, but to end a master that has joined etcd takes those that the cluster remembers. */
export async function contextOfJoinedMaster(
  { ref: { cluster } }: MachineLock,
  { role, isFounder, resources }: Incarnation,
  progress: ProgressTracker,
): Promise<RolloutContext | undefined> {
  if (role !== 'control-plane' || isFounder || ofKind(resources, 'instance', 'launch').length === 0) return undefined;
  const hooks = await CancellationScope.nonCancellable(() => rememberedHooks({ cluster }));
  return hooks && { cluster, progress, rollout: { ...DEFAULT_ROLLOUT, hooks } };
}

/** Removes an incarnation that has not passed its gate. It may have joined the cluster, so the hooks see it go. */
export async function guardWithdrawal(
  context: RolloutContext,
  lock: MachineLock,
  incarnation: Incarnation,
  terminate: () => Promise<CleanupReport>,
): Promise<CleanupReport> {
  // An adopted instance only loses its tags, and stays in the cluster.
  if (!context.rollout.hooks || incarnation.adoption) return terminate();
  if (incarnation.role === 'control-plane') await settleLaunches(lock, incarnation);
  const instanceId = instanceOf(incarnation)?.id;
  if (!instanceId) return terminate();
  await lock.save();
  const removal: Removal = { reason: 'withdrawn', leaving: [{ name: lock.ref.name, instanceId }] };
  return removeGuarded({ ...context, rollout: { ...context.rollout, drainMs: 0 } }, removal, terminate);
}

/** A launch whose reply was lost may have made a master that is joining etcd by now. */
async function settleLaunches(lock: MachineLock, incarnation: Incarnation): Promise<void> {
  for (const launch of ofKind(incarnation.resources, 'launch')) {
    const { instanceId, doubt } = await settleLaunch(lock.ref, launch, DEFAULT_CLEANUP.cleanupMs);
    if (doubt) throw failure('Timeout', `Nothing was terminated: ${doubt}.`);
    if (instanceId) recordLaunch(incarnation, launch, instanceId);
    else forget(incarnation, launch);
  }
}
