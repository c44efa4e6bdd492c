import { ApplicationFailure } from '@temporalio/common';
import type { FailureType } from '../contract/failures.js';
import type { FailureDetails } from '../contract/schemas/results.js';
import type { Refusal } from './messages.js';

/** A failure as callers see it, whether an activity or a workflow throws it. */
export function failure(type: FailureType, message: string, details: FailureDetails = {}): ApplicationFailure {
  return ApplicationFailure.nonRetryable(message, type, details);
}

export function failureOf({ type, message, details }: Refusal): ApplicationFailure {
  return failure(type, message, details);
}
