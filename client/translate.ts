import {
  ApplicationFailure,
  CancelledFailure,
  TerminatedFailure,
  TimeoutFailure,
  WorkflowExecutionAlreadyStartedError,
  WorkflowFailedError,
} from '@temporalio/client';
import { isFailureType, RequestError } from '../contract/failures.js';
import type { FailureDetails } from '../contract/schemas/results.js';
import { isObject } from '../contract/validation/parse.js';
import { invalidRequest, MillwrightError } from './errors.js';

const NO_CLEANUP = 'so it cleaned nothing up. Repeat the request, or delete what it names';

/** The `MillwrightError` that an error stands for. Any other, such as a lost connection, is returned as it is. */
export function translateError(error: unknown): unknown {
  if (error instanceof RequestError) return invalidRequest(error.problems);
  const options = { cause: error };
  if (error instanceof WorkflowExecutionAlreadyStartedError) {
    const message = `Workflow ${error.workflowId} is still running. Attach to it, or pick another ID`;
    return new MillwrightError('Conflict', message, {}, options);
  }

  const failure = error instanceof WorkflowFailedError ? error.cause : error;
  if (failure instanceof ApplicationFailure && isFailureType(failure.type)) {
    return new MillwrightError(failure.type, failure.message, detailsOf(failure), options);
  }
  if (failure instanceof CancelledFailure) {
    return new MillwrightError('Canceled', 'The workflow was canceled', detailsOf(failure), options);
  }
  if (failure instanceof TerminatedFailure) {
    return new MillwrightError('Aborted', `The workflow was terminated, ${NO_CLEANUP}`, {}, options);
  }
  if (failure instanceof TimeoutFailure) {
    return new MillwrightError('Timeout', `Temporal timed the workflow out, ${NO_CLEANUP}`, {}, options);
  }
  return error;
}

/** Runs `work`, and translates what it throws. */
export async function translating<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw translateError(error);
  }
}

function detailsOf({ details }: ApplicationFailure | CancelledFailure): FailureDetails {
  const [first] = details ?? [];
  return isObject(first) ? first : {};
}
