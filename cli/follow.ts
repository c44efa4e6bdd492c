import { once, setMaxListeners } from 'node:events';
import { MillwrightError, type Operation, type ResultOf, type WorkflowName } from '../client/index.js';
import { CommandError } from './exit.js';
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
  const display = progressDisplay();
  const watch = new ProgressWatch(session, operations, display, done.signal);

  async function end(operation: Operation): Promise<Ending> {
    try {
      const result = await session.client.withAbortSignal(done.signal, () => operation.result());
      await watch.showLastPhase(operation);
      return result;
    } catch (error) {
      if (error instanceof MillwrightError) return error;
      throw serverTrouble(error, howToResume(operations)) ?? error;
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

export function detached(operations: Operation[]): CommandError {
  const lines = operations.length > 0 ? ['Detached. The work goes on.', ...howToResume(operations)] : ['Interrupted.'];
  return new CommandError('Interrupted', lines, { workflows: operations.map(idsOf) });
}

export function idsOf({ workflowId, runId }: Operation): { workflowId: string; runId: string } {
  return { workflowId, runId };
}

export function asArguments(operations: Operation[]): string {
  return operations.map(({ workflowId }) => shellWord(workflowId)).join(' ');
}

function howToResume(operations: Operation[]): string[] {
  const ids = asArguments(operations);
  return [`  Follow it:  millwright attach ${ids}`, `  Cancel it:  millwright cancel ${ids}`];
}
