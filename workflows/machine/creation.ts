import { CancelledFailure, isCancellation, TemporalFailure } from '@temporalio/workflow';
import { failure } from '../../model/failure.js';
import type { InstanceSettings } from '../../model/fields.js';
import type { Incarnation } from '../../model/ledger.js';
import { describeLeftBehind, leftBehind } from '../../model/reports.js';
import { type AcceptedCreate, DEFAULT_CLEANUP } from '../../model/requests.js';
import { Abortable } from '../support/abort.js';
import { failureIn, publicFailure } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { cleanUp } from './cleanup.js';
import { MachineLock } from './lock.js';

/** What the steps that make one incarnation share. */
export interface Creation {
  lock: MachineLock;
  request: AcceptedCreate;
  progress: ProgressTracker;
}

/** Enters a new incarnation in the ledger: as the machine, or as the successor of the one that is there. */
export function beginIncarnation(
  { lock: { ledger }, request }: Creation,
  settings: InstanceSettings,
  warnings: string[] = [],
): Incarnation {
  const { incarnation: id, role, digest, fields, cluster, ttlMs } = request;
  const applied = fields && { fields, settings };
  const incarnation: Incarnation = {
    id,
    role,
    digest,
    cluster,
    applied,
    ttlMs,
    stage: 'making',
    resources: [],
    warnings: [...request.warnings, ...warnings],
  };
  ledger[ledger.machine ? 'successor' : 'machine'] = incarnation;
  return incarnation;
}

/** Undoes an incarnation that no caller has been given, and returns the failure with the outcome added. */
export async function rollBack(
  { lock, request, progress }: Creation,
  incarnation: Incarnation | undefined,
  thrown: unknown,
  abortable: Abortable,
): Promise<unknown> {
  const error = abortable.explain(thrown);
  if (incarnation?.stage !== 'making' || incarnation.digest !== request.digest || !(error instanceof TemporalFailure))
    return error;

  progress.enter('rolling-back');
  const advice = incarnation === lock.ledger.successor ? 'Send the request again' : 'Delete the machine';
  const { report } = await cleanUp(
    lock,
    { incarnation, isRollback: true },
    { ...DEFAULT_CLEANUP, ...abortable.abort },
    progress,
  );
  const left = leftBehind(report.resources);
  const note = left.length > 0 ? ` The rollback left ${describeLeftBehind(left)}. ${advice} to try again.` : '';
  const cause = isCancellation(error) ? undefined : failureIn(publicFailure(error));
  // Temporal records no message for a canceled workflow, so a batch would never hear of what its child left.
  if (!cause && progress.isChild && note) return failure('Aborted', `Canceled.${note}`, { cleanup: report });
  if (!cause) return new CancelledFailure(`Canceled.${note}`);
  const resources = [...(cause.details.cleanup?.resources ?? []), ...report.resources];
  return failure(cause.type, cause.message + note, { ...cause.details, cleanup: { ...report, resources } });
}
