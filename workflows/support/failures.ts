import {
  ActivityFailure,
  CancellationScope,
  CancelledFailure,
  ChildWorkflowFailure,
  isCancellation,
  TemporalFailure,
  workflowInfo,
} from '@temporalio/workflow';
import { asFailure, failure, toError } from '../../model/failure.js';
import type { Failure } from '../../model/messages.js';
import { isFirstRelease } from './release.js';

/** What an activity or child failed with, less Temporal's wrapping. */
export function causeOf(error: unknown): unknown {
  return error instanceof ActivityFailure || error instanceof ChildWorkflowFailure ? error.cause : error;
}

export function failureIn(error: unknown): Failure | undefined {
  return asFailure(causeOf(error));
}

/** The failure as the contract has it: typed, non-retryable and not wrapped, or else a cancellation. */
export function publicFailure(error: unknown): unknown {
  if (isCancellation(error)) return causeOf(error);
  const typed = failureIn(error);
  if (typed) return toError(typed);
  // Anything but a Temporal failure is a bug. It stalls the workflow, which a corrected worker then carries on.
  if (!(error instanceof TemporalFailure)) return error;
  const { message } = (causeOf(error) ?? error) as Error;
  return failure('Aborted', `A part of this work was ended from outside: ${message}. Send the request again.`);
}

export function isCancelled(): boolean {
  return CancellationScope.current().consideredCancelled;
}

export function throwIfCancelled(): void {
  if (isCancelled()) throw new CancelledFailure('Canceled');
}

/** Well short of Temporal's limits, at which it would end the workflow with no rollback. */
const LONGEST_HISTORY = { events: 20_000, bytes: 20e6 };

/** Bounds a loop that AWS could keep going for ever. */
export function throwIfHistoryIsFull(doing: string): void {
  const { historyLength, historySize } = workflowInfo();
  if (isFirstRelease() || (historyLength < LONGEST_HISTORY.events && historySize < LONGEST_HISTORY.bytes)) return;
  throw failure(
    'Timeout',
    `It has been ${doing} for longer than one workflow's history can hold. Send the request again.`,
  );
}
