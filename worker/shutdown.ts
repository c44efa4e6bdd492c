import { setMaxListeners } from 'node:events';
import type { Logger } from './logging.js';

/**
 * Aborts at the first SIGTERM or SIGINT. A drain has to report to Temporal, and so cannot end while that is away:
 * after `limitMs` the process exits regardless, which the engine survives as it does a crash.
 */
export function stopSignal(logger: Logger, limitMs: number): AbortSignal {
  const stop = new AbortController();
  // Each activity that is waiting for a record listens to it.
  setMaxListeners(0, stop.signal);

  function giveUp(): never {
    logger.error(`Could not drain within ${limitMs / 1000}s. The next worker takes up what was in progress`);
    process.exit(1);
  }

  // The handlers stay in place, so that a signal repeated by npm or a shell does not cut the drain short.
  for (const name of ['SIGTERM', 'SIGINT']) {
    process.on(name, () => {
      if (stop.signal.aborted) return;
      logger.info({ signal: name }, 'Stopping');
      setTimeout(giveUp, limitMs).unref();
      stop.abort();
    });
  }
  return stop.signal;
}
