import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  ChildWorkflowFailure,
  isCancellation,
  TemporalFailure,
} from '@temporalio/workflow';
import { isFailureType } from '../../contract/failures.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import { failure, toError } from '../../model/failure.js';
import type { Failure } from '../../model/messages.js';
import { describeLeftBehind } from '../../model/reports.js';

/** What an activity or child failed with, less Temporal's wrapping. */
export function causeOf(error: unknown): unknown {
  return error instanceof ActivityFailure || error instanceof ChildWorkflowFailure ? error.cause : error;
}

export function failureIn(error: unknown): Failure | undefined {
  const cause = causeOf(error);
  if (!(cause instanceof ApplicationFailure) || !isFailureType(cause.type)) return undefined;
  return { type: cause.type, message: cause.message, details: cause.details?.[0] ?? {} };
}

/** The failure as the contract has it: typed, non-retryable and not wrapped, or else a cancellation. */
export function publicFailure(error: unknown): unknown {
  if (isCancellation(error)) return causeOf(error);
  const refusal = failureIn(error);
  if (refusal) return toError(refusal);
  // Anything but a Temporal failure is a bug. It stalls the workflow, which a corrected worker then carries on.
  if (!(error instanceof TemporalFailure)) return error;
  const { message } = (causeOf(error) ?? error) as Error;
  return failure('Aborted', `A part of this work was ended from outside: ${message}. Send the request again.`);
}

export function cleanupIncomplete(stuck: CleanupEntry[], cleanup: CleanupReport, awsCode?: string): ApplicationFailure {
  const message = `Could not remove ${describeLeftBehind(stuck)}. Mend the cause and run this again to finish.`;
  return failure('CleanupIncomplete', message, { awsCode, cleanup });
}

export function isCancelled(): boolean {
  return CancellationScope.current().consideredCancelled;
}

export function throwIfCancelled(): void {
  if (isCancelled()) throw new CancelledFailure('Canceled');
}
