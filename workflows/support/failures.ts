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
import type { ClusterRef } from '../../model/ledger.js';
import type { Failure } from '../../model/messages.js';
import { consoleTail } from './activities.js';

/** Unwraps the error with which an activity or a child workflow failed. */
export function causeOf(error: unknown): unknown {
  return error instanceof ActivityFailure || error instanceof ChildWorkflowFailure ? error.cause : error;
}

export function failureIn(error: unknown): Failure | undefined {
  return asFailure(causeOf(error));
}

/** Converts an error to what the contract promises: a typed, non-retryable failure, or a cancellation. */
export function publicFailure(error: unknown): unknown {
  if (isCancellation(error)) return causeOf(error);
  const typed = failureIn(error);
  if (typed) return toError(typed);
  // Anything but a Temporal failure is a bug. It stalls the workflow, which a corrected worker then carries on.
  if (!(error instanceof TemporalFailure)) return error;
  const { message } = (causeOf(error) ?? error) as Error;
  return failure('Aborted', `A part of this work was ended from outside: ${message}. Send the request again.`);
}

/** Adds a sentence to a failure's message, or to a cancellation's. */
export function withNote(error: unknown, note: string): unknown {
  if (!note) return error;
  const cause = failureIn(error);
  if (cause) return toError({ ...cause, message: `${cause.message}${cause.message.endsWith('\n') ? '' : ' '}${note}` });
  const notes = [...(error instanceof CancelledFailure ? error.details : []), note];
  return isCancellation(error) ? new CancelledFailure(`Canceled. ${notes.join(' ')}`, notes) : error;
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
  if (historyLength < LONGEST_HISTORY.events && historySize < LONGEST_HISTORY.bytes) return;
  throw failure(
    'Timeout',
    `It has been ${doing} for longer than one workflow's history can hold. Send the request again.`,
  );
}

const FAILURES_OF_A_BOOT = ['Timeout', 'LaunchFailed', 'HookFailed'];

/** Adds the end of the instance's console output to a boot failure, before the rollback terminates the instance. */
export async function withConsole(error: unknown, { cluster }: ClusterRef, instanceId?: string): Promise<unknown> {
  const cause = failureIn(error);
  if (!instanceId || !cause || !FAILURES_OF_A_BOOT.includes(cause.type)) return error;
  const console = await CancellationScope.nonCancellable(() => consoleTail({ cluster }, instanceId));
  return console ? toError({ ...cause, details: { ...cause.details, console } }) : error;
}
