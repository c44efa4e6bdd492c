// Inside a workflow's bundle, this file is the package's main export, so it must not import Node's modules.
import {
  ApplicationFailure,
  CancelledFailure,
  ChildWorkflowFailure,
  TerminatedFailure,
  TimeoutFailure,
} from '@temporalio/common';
import {
  describeProblems,
  type FailureType,
  isFailureType,
  type Problem,
  RequestError,
} from '../contract/core/failures.js';
import type { FailureDetails } from '../contract/schemas/results.js';

/** Why a request did not succeed. */
export type MillwrightErrorType = FailureType | 'Canceled';

/** A request that was refused, here or by the engine, or an operation that did not succeed. */
export class MillwrightError extends Error {
  override readonly name: string = 'MillwrightError';

  constructor(
    readonly type: MillwrightErrorType,
    message: string,
    readonly details: FailureDetails = {},
    options?: ErrorOptions,
  ) {
    super(message, options);
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this === MillwrightError && value instanceof ErrorInWorkflow) return true;
    return Function.prototype[Symbol.hasInstance].call(this, value);
  }
}

/**
 * A `MillwrightError` as a caller's workflow gets it. Temporal retries a workflow for ever if it throws any error but
 * Temporal's own, so this is one of those too. Temporal wants `details` as a list, so that has the fields as well.
 */
export class ErrorInWorkflow extends ApplicationFailure {
  constructor({ type, message, details }: MillwrightError) {
    super(message, type, true, Object.assign([details], details, { toJSON: () => details }));
  }
}

export function invalidRequest(problems: Problem[]): MillwrightError {
  return new MillwrightError('InvalidRequest', describeProblems(problems), { problems });
}

/** A check's refusal as the `InvalidRequest` that callers get. Any other error is returned as it is. */
export function asCallersSee(error: unknown): unknown {
  return error instanceof RequestError ? invalidRequest(error.problems) : error;
}

const NO_CLEANUP = 'so it cleaned nothing up. Repeat the request, or delete what it names';

/** Turns the failure of one of the engine's workflows, or of a child that runs one, into a `MillwrightError`. */
export function unwrapFailure(error: unknown): MillwrightError | undefined {
  if (error instanceof MillwrightError) return error;
  const failure = error instanceof ChildWorkflowFailure ? error.cause : error;
  const options = { cause: error };
  if (failure instanceof ApplicationFailure && isFailureType(failure.type))
    return new MillwrightError(failure.type, failure.message, detailsOf(failure), options);
  if (failure instanceof CancelledFailure)
    return new MillwrightError('Canceled', 'The workflow was canceled', detailsOf(failure), options);
  if (failure instanceof TerminatedFailure)
    return new MillwrightError('Aborted', `The workflow was terminated, ${NO_CLEANUP}`, {}, options);
  if (failure instanceof TimeoutFailure)
    return new MillwrightError('Timeout', `Temporal timed the workflow out, ${NO_CLEANUP}`, {}, options);
  return undefined;
}

function detailsOf({ details }: ApplicationFailure | CancelledFailure): FailureDetails {
  const [first] = details ?? [];
  return typeof first === 'object' && first && !Array.isArray(first) ? first : {};
}
