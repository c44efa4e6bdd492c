import { CancellationScope, CancelledFailure, isCancellation, TemporalFailure } from '@temporalio/workflow';
import type { CleanupReport } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import type { Removal } from '../../model/removal.js';
import { describeLeftBehind, leftBehind } from '../../model/reports.js';
import { DEFAULT_CLEANUP, DEFAULT_ROLLOUT } from '../../model/requests.js';
import { ofKind } from '../../model/resources.js';
import { Abortable } from '../support/abort.js';
import { rememberedHooks, settleLaunch } from '../support/activities.js';
import { failureIn, publicFailure, withConsole, withNote } from '../support/failures.js';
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
  const ending = isOurs ? await removeIncarnation(creation, incarnation, error, abortable, context) : error;
  return context && ifAbandoned ? putBack(context, ifAbandoned, ending) : ending;
}

async function removeIncarnation(
  { lock, request, progress }: Creation,
  incarnation: Incarnation,
  thrown: unknown,
  abortable: Abortable,
  given?: RolloutContext,
): Promise<unknown> {
  const error = await withConsole(thrown, lock.ref, instanceOf(incarnation)?.id);
  progress.enter('rolling-back');
  const advice = incarnation === lock.ledger.successor ? 'Send the request again' : 'Delete the machine';
  const options = { ...DEFAULT_CLEANUP, ...abortable.abort, isOwnLaunch: incarnation.id === request.incarnation };
  const terminate = async (): Promise<CleanupReport> =>
    (await cleanUp(lock, { incarnation, isRollback: true }, options, progress)).report;
  const hasChosenHooks = given?.rollout.hooks ?? given?.rollout.skipsHooks;
  const context = hasChosenHooks ? given : await contextOfJoinedMaster(lock, incarnation, progress);
  // A delete that has stopped this work has run its own hooks, or was told to run none.
  const report = await (context && !abortable.abort
    ? abortable
        .despiteCancel(() => withdraw({ ...context, abortable }, lock, incarnation, terminate))
        .catch((refusal: unknown) => reportKept(request.name, incarnation, refusal))
    : terminate());

  const left = leftBehind(report.resources);
  const note = left.length > 0 ? ` The rollback left ${describeLeftBehind(left)}. ${advice} to try again.` : '';
  const cause = isCancellation(error) ? undefined : failureIn(publicFailure(error));
  // Temporal records no message for a canceled workflow, so a batch would never hear of what its child left.
  if (!cause && progress.isChild && note) return failure('Aborted', `Canceled.${note}`, { cleanup: report });
  if (!cause) return withNote(new CancelledFailure('Canceled.'), note.trim());
  const resources = [...(cause.details.cleanup?.resources ?? []), ...report.resources];
  return failure(cause.type, cause.message + note, { ...cause.details, cleanup: { ...report, resources } });
}

/** The instance stays if `beforeDelete` failed, because terminating it could cost etcd its quorum. */
function reportKept(machine: string, incarnation: Incarnation, refusal: unknown): CleanupReport {
  const cause = failureIn(refusal);
  if (!cause) throw refusal;
  const id = instanceOf(incarnation)?.id ?? incarnation.id;
  const reason = `it stays, because it may have joined the cluster. ${cause.message.replace(/\.$/, '')}`;
  return { resources: [{ kind: 'instance', id, machine, outcome: 'left-behind', reason }], warnings: [] };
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
export async function withdraw(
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
