import { setMaxListeners } from 'node:events';
import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowFailedError } from '@temporalio/client';
import { asCallersSee, MillwrightError, unwrapFailure } from './errors.js';

/** For a method that waits. */
export interface WaitOptions {
  /** Ends the wait, which then throws the signal's reason. The work goes on. */
  signal?: AbortSignal;
}

/** Makes calls to Temporal that `signal` can cut short. */
export function abortable<T>(client: Client, signal: AbortSignal | undefined, calls: () => Promise<T>): Promise<T> {
  // Temporal's client never removes its listeners from a signal, so it gets a short-lived signal.
  return withLinkedAbort(signal, ({ signal: own }) => {
    const aborted = new Promise<never>((_, reject) => own.addEventListener('abort', () => reject(own.reason as Error)));
    return Promise.race([aborted, client.withAbortSignal(own, calls)]);
  });
}

/** Runs `work` with a controller that aborts when `signal` does. */
export async function withLinkedAbort<T>(
  signal: AbortSignal | undefined,
  work: (own: AbortController) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const own = new AbortController();
  setMaxListeners(0, own.signal);
  const abort = (): void => own.abort(signal?.reason);
  signal?.addEventListener('abort', abort);
  try {
    return await work(own);
  } finally {
    signal?.removeEventListener('abort', abort);
  }
}

/** The `MillwrightError` that an error stands for. Any other, such as a lost connection, is returned as it is. */
export function translateError(error: unknown): unknown {
  const options = { cause: error };
  if (error instanceof WorkflowExecutionAlreadyStartedError) {
    const message = `Workflow ${error.workflowId} is still running. Attach to it, or pick another ID`;
    return new MillwrightError('Conflict', message, {}, options);
  }

  const unwrapped = unwrapFailure(error instanceof WorkflowFailedError ? error.cause : error);
  return unwrapped ? Object.assign(unwrapped, options) : asCallersSee(error);
}

/** Runs `work`, and translates what it throws. */
export async function translating<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw translateError(error);
  }
}
