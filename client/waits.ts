import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Client } from '@temporalio/client';
import type { Progress } from '../contract/schemas/results.js';
import { MillwrightError } from './errors.js';

export interface WaitOptions {
  /** Ends the wait, which then throws the signal's reason. The work goes on. */
  signal?: AbortSignal;
}

interface Watchable {
  result(options?: WaitOptions): Promise<unknown>;
  progress(options?: WaitOptions): Promise<Progress>;
}

export const REFRESH_MS = 500;
export const QUERY_TIMEOUT_MS = 5000;

/** Makes calls to Temporal that `signal` can cut short. */
export function abortable<T>(client: Client, signal: AbortSignal | undefined, calls: () => Promise<T>): Promise<T> {
  // Temporal's client never takes its listeners off a signal, so it gets one of its own.
  return linked(signal, ({ signal: own }) => {
    const aborted = new Promise<never>((_, reject) => own.addEventListener('abort', () => reject(own.reason as Error)));
    return Promise.race([aborted, client.withAbortSignal(own, calls)]);
  });
}

/** Never rejects, and gives up when no worker answers: progress is a courtesy, and no result depends on it. */
export function askProgress(operation: Watchable, signal?: AbortSignal): Promise<Progress | undefined> {
  return linked(signal, (query) => {
    const timer = setTimeout(() => query.abort(), QUERY_TIMEOUT_MS);
    return operation.progress({ signal: query.signal }).finally(() => clearTimeout(timer));
  }).catch(() => undefined);
}

export async function* watchProgress(operation: Watchable, signal?: AbortSignal): AsyncGenerator<Progress, void> {
  const ended = new AbortController();
  const end = (): void => ended.abort();
  signal?.addEventListener('abort', end);
  const ending = operation.result({ signal: ended.signal }).then(
    () => undefined,
    (error: unknown) => error,
  );
  void ending.then(end);
  try {
    let latest: Progress | undefined;
    for (let isLast = false; !isLast;) {
      isLast = ended.signal.aborted;
      const progress = await askProgress(operation, signal);
      signal?.throwIfAborted();
      if (progress && !isDeepStrictEqual(progress, latest)) yield (latest = progress);
      await sleep(REFRESH_MS, undefined, { signal: ended.signal }).catch(() => undefined);
    }
    // A failure of the operation is for `result()` to tell. A lost connection must not pass for its end.
    const error = await ending;
    if (error instanceof Error && !(error instanceof MillwrightError)) throw error;
  } finally {
    signal?.removeEventListener('abort', end);
    end();
  }
}

/** Runs `work` with a controller that aborts when `signal` does. */
async function linked<T>(signal: AbortSignal | undefined, work: (own: AbortController) => Promise<T>): Promise<T> {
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
