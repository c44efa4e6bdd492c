import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { MachineProgress, Operation } from '../client/index.js';
import type { ProgressDisplay } from './output/progress.js';
import type { Session } from './session.js';
import { START_A_WORKER } from './workers.js';

const REFRESH_MS = 500;
const QUERY_TIMEOUT_MS = 5000;
const QUERIES_AT_ONCE = 4;

/** Never rejects, and gives up when no worker answers: progress is a courtesy, and no result depends on it. */
export async function askProgress(
  { client }: Session,
  operation: Operation,
  signal?: AbortSignal,
): Promise<MachineProgress[] | undefined> {
  if (signal?.aborted) return undefined;
  // Temporal's client never takes its listener off a signal, so each query gets one of its own.
  const query = new AbortController();
  const abort = (): void => query.abort();
  signal?.addEventListener('abort', abort);
  try {
    const ask = (): ReturnType<Operation['progress']> =>
      client.withAbortSignal(query.signal, () => operation.progress());
    return (await client.withDeadline(Date.now() + QUERY_TIMEOUT_MS, ask)).machines;
  } catch {
    return undefined;
  } finally {
    signal?.removeEventListener('abort', abort);
  }
}

/** Keeps a display up to date with the progress of some operations, until `done` aborts. */
export class ProgressWatch {
  private readonly open: Set<Operation>;
  private readonly latest = new Map<Operation, MachineProgress[]>();
  private readonly limit = pLimit(QUERIES_AT_ONCE);
  private lastAnswer = Date.now();
  private hasWarned = false;

  constructor(
    private readonly session: Session,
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

  /** A log that has said "launching" should go on to say "ready". */
  async showLastPhase(operation: Operation): Promise<void> {
    this.forget(operation);
    if (!this.latest.get(operation)?.length) return;
    const machines = await this.limit(askProgress, this.session, operation, this.done);
    if (machines) this.record(operation, machines);
    this.show();
  }

  forget(operation: Operation): void {
    this.open.delete(operation);
  }

  private async refresh(operation: Operation): Promise<void> {
    const machines = await askProgress(this.session, operation, this.done);
    // An answer that was overtaken by the end would show a step backwards.
    if (machines && this.open.has(operation)) this.record(operation, machines);
  }

  private record(operation: Operation, machines: MachineProgress[]): void {
    this.latest.set(operation, machines);
    this.lastAnswer = Date.now();
    this.hasWarned = false;
  }

  private show(): void {
    if (this.done.aborted) return;
    if (!this.hasWarned && Date.now() - this.lastAnswer > 2 * QUERY_TIMEOUT_MS) {
      this.display.note(`No worker is answering. The work goes on when one does. ${START_A_WORKER}`);
      this.hasWarned = true;
    }
    this.display.update([...this.latest.values()].flat());
  }
}
