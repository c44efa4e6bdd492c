import { setTimeout as sleep } from 'node:timers/promises';

/** A delay that lasts until the test lowers it. */
export const FOR_EVER = 3_600_000;

/** Polls until `look` gives something truthy, and returns that. */
export async function until<T>(look: () => T | Promise<T>, timeoutMs = 40_000): Promise<T> {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(100)) {
    const seen = await look();
    if (seen) return seen;
  }
  throw new Error(`Still not so after ${timeoutMs} ms: ${look}`);
}

/** The first machine's progress, once its phase and detail match. */
export function untilProgress(operation, pattern: RegExp, timeoutMs?: number) {
  let progress;
  return until(async () => {
    progress = await operation.progress();
    return progress.machines.find(({ phase, detail = '' }) => pattern.test(`${phase}: ${detail}`));
  }, timeoutMs).catch((cause) => {
    throw new Error(`The progress never matched ${pattern}. Last: ${JSON.stringify(progress)}`, { cause });
  });
}

/** The error that a promise is rejected with. Throws if it is fulfilled. */
export function failureOf(promise: Promise<unknown>) {
  return promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, and got ${JSON.stringify(value)}`)),
    (error) => error,
  );
}
