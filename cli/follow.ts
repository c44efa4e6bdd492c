import { once, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { MillwrightError, type Operation, type Progress, type ResultOf, type WorkflowName } from '../client/index.js';
import { askProgress, QUERY_TIMEOUT_MS, REFRESH_MS } from '../client/operation.js';
import { milliseconds } from '../contract/core/duration.js';
import { CommandError, STOP_SIGNALS } from './exit.js';
import type { Flags } from './flags.js';
import { progressDisplay, type ProgressDisplay } from './output/progress.js';
import { shellWord } from './output/terminal.js';
import { asServerError, type Session } from './session.js';
import { START_A_WORKER } from './workers.js';

/** How an operation ended. */
export type Ending = ResultOf<WorkflowName> | MillwrightError;

/** Shows progress until every operation has ended. If `signal` aborts first, throws its reason. */
export async function follow(session: Session, operations: Operation[], signal: AbortSignal): Promise<Ending[]> {
  signal.throwIfAborted();
  const done = new AbortController();
  // Every operation adds a listener to this signal.
  setMaxListeners(0, done.signal);
  const display = progressDisplay(session.hookWords !== undefined);
  const watch = new ProgressWatch(operations, display, done.signal);

  async function end(operation: Operation): Promise<Ending> {
    try {
      const result = await operation.result({ signal: done.signal });
      await watch.showLastPhase(operation);
      return result;
    } catch (error) {
      // Temporal records no message for a canceled workflow, and a restore's says how to start the old masters again.
      if (operation.workflow === 'restoreCluster' && error instanceof MillwrightError && error.type === 'Canceled')
        display.note((await askProgress(operation, done.signal))?.detail ?? '');
      if (error instanceof MillwrightError) return error;
      throw asServerError(error, howToResume(session, operations)) ?? error;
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

/** Runs `work` until a stop signal or `--timeout`. The workflows go on, and the error says how to get back to them. */
export async function untilDetached<T>(
  session: Session,
  operations: Operation[],
  flags: Flags,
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

const QUERIES_AT_ONCE = 4;

/** Keeps a display up to date with the progress of some operations, until `done` aborts. */
class ProgressWatch {
  private readonly open: Set<Operation>;
  private readonly latest = new Map<Operation, Progress>();
  private readonly limit = pLimit(QUERIES_AT_ONCE);
  private lastAnswer = Date.now();
  private hasWarned = false;

  constructor(
    operations: Operation[],
    private readonly display: ProgressDisplay,
    private readonly done: AbortSignal,
  ) {
    this.open = new Set(operations);
  }

  async run(): Promise<void> {
    while (await sleep(REFRESH_MS, true, { signal: this.done }).catch(() => false)) {
      await Promise.all([...this.open].map((operation) => this.limit(() => this.refresh(operation))));
      this.show();
    }
  }

  /** Shows the final phase, so that a log that has said "launching" goes on to say "ready". */
  async showLastPhase(operation: Operation): Promise<void> {
    this.forget(operation);
    const { machines = [], pools = [] } = this.latest.get(operation) ?? {};
    if (machines.length + pools.length === 0) return;
    const progress = await this.limit(askProgress, operation, this.done);
    if (progress) this.record(operation, progress);
    this.show();
  }

  forget(operation: Operation): void {
    this.open.delete(operation);
  }

  private async refresh(operation: Operation): Promise<void> {
    const progress = await askProgress(operation, this.done);
    // An answer that arrives after the operation's end would show a step backwards.
    if (progress && this.open.has(operation)) this.record(operation, progress);
  }

  private record(operation: Operation, progress: Progress): void {
    this.latest.set(operation, progress);
    this.lastAnswer = Date.now();
    this.hasWarned = false;
  }

  private show(): void {
    if (this.done.aborted) return;
    if (!this.hasWarned && Date.now() - this.lastAnswer > 2 * QUERY_TIMEOUT_MS) {
      this.display.note(`No worker is answering. The work goes on when one does. ${START_A_WORKER}`);
      this.hasWarned = true;
    }
    this.display.update([...this.latest.values()]);
  }
}
