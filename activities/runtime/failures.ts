import { ApplicationFailure, ApplicationFailureCategory } from '@temporalio/common';
import { type Problem, RequestError } from '../../contract/core/failures.js';
import { inBatch } from '../../contract/validation/index.js';
import { inJoinBootstrap } from '../../contract/validation/machine-rules.js';
import { failure, toError } from '../../model/failure.js';
import { AWS_UNAVAILABLE, NOT_FOUND } from '../../model/messages.js';
import { AwsError, failureFor, isAws } from '../aws/errors.js';

/** The retry policy stops at this type, and `BENIGN` keeps it out of the logs above debug. */
export function alreadyGone(what: string): ApplicationFailure {
  const category = ApplicationFailureCategory.BENIGN;
  return ApplicationFailure.create({ type: NOT_FOUND, message: `${what} is already gone`, category });
}

/** A `catch` handler that blames a field of the request for what AWS refused. */
export function blaming(path: string): (error: unknown) => never {
  return (error) => {
    throw isAws(error, 'invalid', 'not-found')
      ? new RequestError([{ path, message: error.message }], error.code)
      : error;
  };
}

export function toTemporalFailure(error: unknown): unknown {
  if (error instanceof RequestError) {
    const { message, problems, awsCode } = error;
    return failure('InvalidRequest', `${message.replace(/\.$/, '')}. Correct the request and send it again.`, {
      awsCode,
      problems,
    });
  }
  if (!(error instanceof AwsError)) return error;
  if (!error.isTransient) return toError(failureFor(error));
  return ApplicationFailure.retryable(error.message, AWS_UNAVAILABLE, { awsCode: error.code });
}

/** A `catch` handler that rewrites the problems of a `RequestError`, and throws any other error as it is. */
export function movingProblems(move: (problem: Problem) => Problem): (error: unknown) => never {
  return (error) => {
    throw error instanceof RequestError ? new RequestError(error.problems.map(move), error.awsCode) : error;
  };
}

/** A `catch` handler that moves one entry's problems to where it is in a request for many. */
export function blamingEntry(list: 'machines' | 'pools', index: number): (error: unknown) => never {
  return movingProblems((problem) => inBatch(problem, index, true, list));
}

export const blamingJoinData = movingProblems(inJoinBootstrap);
