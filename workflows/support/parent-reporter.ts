import { CancellationScope, type SignalDefinition, sleep } from '@temporalio/workflow';
import { signalParent } from './children.js';

export interface ReportPace {
  /** How many reports are sent as they come. Later ones wait for a pause to end. */
  atOnce: number;
  firstPauseMs: number;
  /** Each pause is this many times as long as the last. */
  growth: number;
  longestPauseMs?: number;
}

/** Signals progress to a workflow's parent, ever less often, so that a long wait cannot fill the parent's history. */
export class ParentReporter<Report extends { name: string }> {
  private readonly unsent = new Map<string, Report>();
  private reports = 0;
  private pauses = 0;

  constructor(
    private readonly signal: SignalDefinition<[Report[]]>,
    private readonly pace: ReportPace,
  ) {}

  add(report: Report): void {
    if (this.reports++ < this.pace.atOnce) {
      signalParent(this.signal, [report]);
      return;
    }
    if (this.unsent.size === 0) void CancellationScope.nonCancellable(() => this.sendAfterPause());
    this.unsent.set(report.name, report);
  }

  /** For a change that is not worth a signal of its own: it only keeps a waiting report from going out stale. */
  correct(report: Report): void {
    if (this.unsent.has(report.name)) this.unsent.set(report.name, report);
  }

  private async sendAfterPause(): Promise<void> {
    const { firstPauseMs, growth, longestPauseMs = Infinity } = this.pace;
    const pauseMs = Math.min(longestPauseMs, Math.round(firstPauseMs * growth ** this.pauses++));
    await sleep(pauseMs, { summary: 'Report progress' });
    signalParent(this.signal, [...this.unsent.values()]);
    this.unsent.clear();
  }
}
