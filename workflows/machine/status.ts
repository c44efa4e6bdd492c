import { isCancellation, setCurrentDetails, setHandler } from '@temporalio/workflow';
import type { MachineProgress } from '../../contract/schemas/results.js';
import { escapeMarkdown, type Phase } from '../../contract/workflows.js';
import { publicFailure } from '../support/failures.js';
import { progressQuery, reportToParent, waitingSignal } from '../support/messages.js';
import { SearchIndex } from '../support/search-attributes.js';

/** Keeps a long wait from filling the history of the group that a machine belongs to. */
const MOST_REPORTS = 15;

/** A parent hears of these phases and of every reason to wait. The others pass too quickly to be worth a signal. */
const REPORTED_PHASES: Phase[] = ['starting', 'rolling-back', 'draining'];

/** What one machine's workflow shows: its `progress`, its details in the web UI and its search attributes. */
export class MachineStatus {
  readonly isMember: boolean;
  private progress: MachineProgress;
  private index = new SearchIndex(false);
  private reportsLeft: number;

  /** `request` may be anything: the query must answer before it has been checked. */
  constructor(request: unknown, { isMember = false } = {}) {
    const name = (request as { name?: unknown } | undefined)?.name;
    this.progress = { name: typeof name === 'string' ? name : '', phase: 'queued' };
    this.isMember = isMember;
    this.reportsLeft = isMember ? MOST_REPORTS : 0;
    setHandler(progressQuery, () => ({ machines: [this.progress] }));
    setHandler(waitingSignal, (reason) => this.explain(reason));
  }

  identify({ cluster, name, searchable }: { cluster: { name: string }; name: string; searchable: boolean }): void {
    this.index = new SearchIndex(searchable);
    this.index.show({ cluster: cluster.name, machine: name, phase: this.progress.phase });
  }

  enter(phase: Phase, detail?: string, instanceId?: string): void {
    this.index.show({ phase, ...(instanceId && { instanceId }) });
    this.show({ name: this.progress.name, phase, detail }, REPORTED_PHASES.includes(phase));
  }

  explain(reason: string): void {
    if (reason !== this.progress.detail) this.show({ ...this.progress, detail: reason }, true);
  }

  /** Runs a workflow's work, and ends it in a way that the contract knows. */
  async track<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (thrown) {
      const error = publicFailure(thrown);
      const { message } = error as Error;
      this.enter(isCancellation(error) ? 'canceled' : 'failed', message);
      throw error;
    }
  }

  private show(progress: MachineProgress, isWorthReporting: boolean): void {
    this.progress = progress;
    const { name, phase, detail } = progress;
    setCurrentDetails(`**${escapeMarkdown(name)}**: ${phase}${detail ? ` — ${escapeMarkdown(detail)}` : ''}`);
    if (isWorthReporting && this.reportsLeft-- > 0) reportToParent([progress]);
  }
}
