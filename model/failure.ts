import { ApplicationFailure } from '@temporalio/common';
import type { FailureType } from '../contract/failures.js';
import type { FailureDetails } from '../contract/schemas/results.js';
import type { Failure } from './messages.js';

/** A failure as callers see it, whether an activity or a workflow throws it. */
export function failure(type: FailureType, message: string, details: FailureDetails = {}): ApplicationFailure {
  return ApplicationFailure.nonRetryable(message, type, details);
}

export function toError({ type, message, details }: Failure): ApplicationFailure {
  return failure(type, message, details);
}
