import { WorkflowExecutionAlreadyStartedError, WorkflowFailedError } from '@temporalio/client';
import { RequestError } from '../contract/failures.js';
import { invalidRequest, MillwrightError, unwrapFailure } from './errors.js';

/** The `MillwrightError` that an error stands for. Any other, such as a lost connection, is returned as it is. */
export function translateError(error: unknown): unknown {
  if (error instanceof RequestError) return invalidRequest(error.problems);
  const options = { cause: error };
  if (error instanceof WorkflowExecutionAlreadyStartedError) {
    const message = `Workflow ${error.workflowId} is still running. Attach to it, or pick another ID`;
    return new MillwrightError('Conflict', message, {}, options);
  }

  const unwrapped = unwrapFailure(error instanceof WorkflowFailedError ? error.cause : error);
  return unwrapped ? Object.assign(unwrapped, options) : error;
}

/** Runs `work`, and translates what it throws. */
export async function translating<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw translateError(error);
  }
}
