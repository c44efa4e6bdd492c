import { describeProblems, type FailureType, type Problem } from '../contract/failures.js';
import type { FailureDetails } from '../contract/schemas/results.js';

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
}

export function invalidRequest(problems: Problem[]): MillwrightError {
  return new MillwrightError('InvalidRequest', describeProblems(problems), { problems });
}
