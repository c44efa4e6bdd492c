import { CancelledFailure, isCancellation, TemporalFailure } from '@temporalio/workflow';
import type { CleanupReport } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { type Incarnation, instanceOf } from '../../model/ledger.js';
import { describeLeftBehind, leftBehind } from '../../model/reports.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import type { Course } from '../cluster/guard.js';
import { Abortable } from '../support/abort.js';
import { withConsole } from '../support/console.js';
import { failureIn, publicFailure } from '../support/failures.js';
import { withdraw } from './arrive.js';
import { cleanUp } from './cleanup.js';
import type { Creation } from './creation.js';

/**
 * Undoes an incarnation that no caller has been given, and returns the failure with the outcome added.
 * `course` is given if it was launched into a running cluster.
 */
export async function rollBack(
  { lock, request, progress }: Creation,
  incarnation: Incarnation | undefined,
  thrown: unknown,
  abortable: Abortable,
  course?: Course,
): Promise<unknown> {
  let error = abortable.explain(thrown);
  if (incarnation?.stage !== 'making' || incarnation.digest !== request.digest || !(error instanceof TemporalFailure))
    return error;

  // A request that was accepted before 0.3.0 has no launch digest, and no look at the console in its history.
  if (request.launchDigest) error = await withConsole(error, lock.ref, instanceOf(incarnation)?.id);
  progress.enter('rolling-back');
  const advice = incarnation === lock.ledger.successor ? 'Send the request again' : 'Delete the machine';
  const terminate = async (): Promise<CleanupReport> =>
    (await cleanUp(lock, { incarnation, isRollback: true }, { ...DEFAULT_CLEANUP, ...abortable.abort }, progress))
      .report;
  // A delete that has stopped this work has run its own hooks, or was told to run none.
  const report = await (course && !abortable.abort
    ? abortable
        .despiteCancel(() => withdraw(course, lock, incarnation, terminate))
        .catch((refusal: unknown) => kept(request.name, incarnation, refusal))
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

/** Terminating an instance that the hooks have not let go could cost etcd its quorum. */
function kept(machine: string, incarnation: Incarnation, refusal: unknown): CleanupReport {
  const cause = failureIn(refusal);
  if (!cause) throw refusal;
  const id = instanceOf(incarnation)?.id ?? '';
  const reason = `it stays, because it may have joined the cluster. ${cause.message.replace(/\.$/, '')}`;
  return { resources: [{ kind: 'instance', id, machine, outcome: 'left-behind', reason }], warnings: [] };
}
