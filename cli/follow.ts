import { once, setMaxListeners } from 'node:events';
import { MillwrightError, type Operation, type ResultOf, type WorkflowName } from '../client/index.js';
import { milliseconds } from '../contract/duration.js';
import { CommandError } from './exit.js';
import type { WaitFlags } from './flags.js';
import { STOP_SIGNALS } from './interruption.js';
import { progressDisplay } from './output/progress.js';
import { shellWord } from './output/terminal.js';
import { serverTrouble, type Session } from './session.js';
import { ProgressWatch } from './watch.js';

/** How an operation ended. */
export type Ending = ResultOf<WorkflowName> | MillwrightError;

/** Shows progress until every operation has ended. If `signal` aborts first, throws its reason. */
export async function follow(session: Session, operations: Operation[], signal: AbortSignal): Promise<Ending[]> {
  signal.throwIfAborted();
  const done = new AbortController();
  // Each operation's wait listens to it.
  setMaxListeners(0, done.signal);
  const display = progressDisplay(session.hookWords !== undefined);
  const watch = new ProgressWatch(operations, display, done.signal);

  async function end(operation: Operation): Promise<Ending> {
    try {
      const result = await operation.result({ signal: done.signal });
      await watch.showLastPhase(operation);
      return result;
    } catch (error) {
      if (error instanceof MillwrightError) return error;
      throw serverTrouble(error, howToResume(session, operations)) ?? error;
    } finally {
      watch.forget(operation);
    }
  }

  try {
    void watch.run();
    const aborted = once(signal, 'abort', { signal: done.signal }).then(() => Promise.reject(signal.reason as Error));
    return await Promise.race([Promise.all(operations.map(end)), aborted]);
  } finally {
    done.abort();
    display.close();
  }
}

/** A signal and `--timeout` end the wait and not the work, and say how to get back to `operations`. */
export async function untilDetached<T>(
  session: Session,
  operations: Operation[],
  flags: WaitFlags,
  work: (stop: AbortController) => Promise<T>,
): Promise<T> {
  const stop = new AbortController();
  const interrupted = new CommandError('Interrupted', 'Detached.');
  const timedOut = new CommandError('StillRunning', `Stopped waiting after ${flags.timeout ?? ''}.`);
  const interrupt = (): void => stop.abort(interrupted);
  const timeoutMs = milliseconds(flags.timeout ?? '0');
  const timer = timeoutMs > 0 ? setTimeout(() => stop.abort(timedOut), timeoutMs) : undefined;

  for (const signal of STOP_SIGNALS) process.once(signal, interrupt);
  try {
    return await work(stop);
  } catch (error) {
    const reason = [interrupted, timedOut].find((one) => one === error);
    if (!reason) throw error;
    const goesOn = session.hookWords ? 'The work goes on until it needs a hook.' : 'The work goes on.';
    const lines = [`${reason.message} ${goesOn}`, ...howToResume(session, operations)];
    throw new CommandError(reason.type, operations.length > 0 ? lines : 'Nothing was started.', {
      workflows: operations.map(idsOf),
    });
  } finally {
    clearTimeout(timer);
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
    stop.abort();
  }
}

export function idsOf({ workflowId, runId }: Operation): { workflowId: string; runId: string } {
  return { workflowId, runId };
}

export function asArguments(operations: Operation[]): string {
  return operations.map(({ workflowId }) => shellWord(workflowId)).join(' ');
}

function howToResume({ hookWords = [] }: Session, operations: Operation[]): string[] {
  const words = [asArguments(operations), ...hookWords].join(' ');
  return [`  Follow it:  millwright attach ${words}`, `  Cancel it:  millwright cancel ${words}`];
}
