import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import {
  type MachineProgress,
  MillwrightError,
  type Operation,
  type ResultOf,
  type WorkflowName,
} from '../client/index.js';
import { CommandError } from './exit.js';
import { type ProgressDisplay, progressDisplay } from './output/progress.js';
import { shellWord } from './output/terminal.js';
import { serverTrouble, type Session } from './session.js';
import { START_A_WORKER } from './workers.js';

const REFRESH_MS = 500;
const QUERY_TIMEOUT_MS = 5000;
const QUERIES_AT_ONCE = 4;

/** How an operation ended. */
export type Ending = ResultOf<WorkflowName> | MillwrightError;

/** Shows progress until every operation has ended. If `signal` aborts first, throws its reason. */
export async function follow(session: Session, operations: Operation[], signal: AbortSignal): Promise<Ending[]> {
  signal.throwIfAborted();
  const display = progressDisplay();
  const done = new AbortController();
  const open = new Set(operations);

  async function end(operation: Operation): Promise<Ending> {
    try {
      return await operation.result();
    } catch (error) {
      if (error instanceof MillwrightError) return error;
      throw serverTrouble(error, howToResume(operations)) ?? error;
    } finally {
      open.delete(operation);
    }
  }

  try {
    return await session.client.withAbortSignal(done.signal, () => {
      void watch(session, open, display, done.signal);
      const aborted = once(signal, 'abort', { signal: done.signal }).then(() => Promise.reject(signal.reason as Error));
      return Promise.race([Promise.all(operations.map(end)), aborted]);
    });
  } finally {
    done.abort();
    display.close();
  }
}

export function detached(operations: Operation[]): CommandError {
  const workflows = operations.map(({ workflowId, runId }) => ({ workflowId, runId }));
  const lines = workflows.length > 0 ? ['Detached. The work goes on.', ...howToResume(operations)] : ['Interrupted.'];
  return new CommandError('Interrupted', lines, { workflows });
}

function howToResume(operations: Operation[]): string[] {
  const ids = operations.map(({ workflowId }) => shellWord(workflowId)).join(' ');
  return [`  Follow it:  millwright attach ${ids}`, `  Cancel it:  millwright cancel ${ids}`];
}

/** Never rejects: progress is a courtesy, and the result does not depend on it. */
async function watch(
  session: Session,
  open: Set<Operation>,
  display: ProgressDisplay,
  done: AbortSignal,
): Promise<void> {
  const latest = new Map<Operation, MachineProgress[]>();
  const limit = pLimit(QUERIES_AT_ONCE);
  let lastAnswer = Date.now();
  let hasWarned = false;

  async function ask(operation: Operation): Promise<void> {
    if (done.aborted) return;
    const deadline = Date.now() + QUERY_TIMEOUT_MS;
    const progress = await session.client.withDeadline(deadline, () => operation.progress()).catch(() => undefined);
    if (!progress) return;
    latest.set(operation, progress.machines);
    [lastAnswer, hasWarned] = [Date.now(), false];
  }

  // An operation that has ended is asked once more, for its last phase.
  let asking = [...open];
  while (await sleep(REFRESH_MS, true, { signal: done }).catch(() => false)) {
    const stillOpen = [...open];
    await Promise.all(asking.map((operation) => limit(ask, operation)));
    asking = stillOpen;
    if (done.aborted) return;
    if (!hasWarned && Date.now() - lastAnswer > 2 * QUERY_TIMEOUT_MS) {
      display.note(`No worker is answering. The work goes on when one does. ${START_A_WORKER}`);
      hasWarned = true;
    }
    display.update([...latest.values()].flat());
  }
}
