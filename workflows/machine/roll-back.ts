import { CancelledFailure, isCancellation, TemporalFailure } from '@temporalio/workflow';
import type { CleanupReport } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { type Incarnation, instanceOf } from '../../model/ledger.js';
import type { Removal } from '../../model/removal.js';
import { describeLeftBehind, leftBehind } from '../../model/reports.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { Abortable } from '../support/abort.js';
import { failureIn, publicFailure, withConsole } from '../support/failures.js';
import { removeGuarded } from '../support/guard.js';
import type { RolloutContext } from '../support/hooks.js';
import { cleanUp } from './cleanup.js';
import { type Creation, MachineLock } from './lock.js';

/**
 * Undoes an incarnation that no caller has been given, and returns the failure with the outcome added.
 * `context` is given if it was launched into a running cluster.
 */
export async function rollBack(
  { lock, request, progress }: Creation,
  incarnation: Incarnation | undefined,
  thrown: unknown,
  abortable: Abortable,
  context?: RolloutContext,
): Promise<unknown> {
  let error = abortable.explain(thrown);
  if (incarnation?.stage !== 'making' || incarnation.digest !== request.digest || !(error instanceof TemporalFailure))
    return error;

  error = await withConsole(error, lock.ref, instanceOf(incarnation)?.id);
  progress.enter('rolling-back');
  const advice = incarnation === lock.ledger.successor ? 'Send the request again' : 'Delete the machine';
  const terminate = async (): Promise<CleanupReport> =>
    (await cleanUp(lock, { incarnation, isRollback: true }, { ...DEFAULT_CLEANUP, ...abortable.abort }, progress))
      .report;
  // A delete that has stopped this work has run its own hooks, or was told to run none.
  const report = await (context && !abortable.abort
    ? abortable
        .despiteCancel(() => withdraw(context, lock, incarnation, terminate))
        .catch((refusal: unknown) => reportKept(request.name, incarnation, refusal))
    : terminate());

  const left = leftBehind(report.resources);
  const note = left.length > 0 ? ` The rollback left ${describeLeftBehind(left)}. ${advice} to try again.` : '';
  const cause = isCancellation(error) ? undefined : failureIn(publicFailure(error));
  // Temporal records no message for a canceled workflow, so a batch would never hear of what its child left.
  if (!cause && progress.isChild && note) return failure('Aborted', `Canceled.${note}`, { cleanup: report });
  if (!cause) return new CancelledFailure(`Canceled.${note}`);
  const resources = [...(cause.details.cleanup?.resources ?? []), ...report.resources];
  return failure(cause.type, cause.message + note, { ...cause.details, cleanup: { ...report, resources } });
}

/** The instance stays if `beforeDelete` failed, because terminating it could cost etcd its quorum. */
function reportKept(machine: string, incarnation: Incarnation, refusal: unknown): CleanupReport {
  const cause = failureIn(refusal);
  if (!cause) throw refusal;
  const id = instanceOf(incarnation)?.id ?? '';
  const reason = `it stays, because it may have joined the cluster. ${cause.message.replace(/\.$/, '')}`;
  return { resources: [{ kind: 'instance', id, machine, outcome: 'left-behind', reason }], warnings: [] };
}

/** Removes an incarnation that has not passed its gate. It may have joined the cluster, so the hooks see it go. */
export async function withdraw(
  context: RolloutContext,
  lock: MachineLock,
  incarnation: Incarnation,
  terminate: () => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const instanceId = instanceOf(incarnation)?.id;
  if (!instanceId || !context.rollout.hooks) return terminate();
  await lock.save();
  const removal: Removal = { reason: 'withdrawn', leaving: [{ name: lock.ref.name, instanceId }] };
  return removeGuarded({ ...context, rollout: { ...context.rollout, drainMs: 0 } }, removal, terminate);
}
