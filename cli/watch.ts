import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { Operation, Progress } from '../client/index.js';
import { askProgress, QUERY_TIMEOUT_MS, REFRESH_MS } from '../client/waits.js';
import type { ProgressDisplay } from './output/progress.js';
import { START_A_WORKER } from './workers.js';

const QUERIES_AT_ONCE = 4;

/** Keeps a display up to date with the progress of some operations, until `done` aborts. */
export class ProgressWatch {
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

  /** A log that has said "launching" should go on to say "ready". */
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
    // An answer that was overtaken by the end would show a step backwards.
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
