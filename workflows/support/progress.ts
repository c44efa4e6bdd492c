import { setCurrentDetails, setHandler } from '@temporalio/workflow';
import type { MachineProgress } from '../../contract/schemas/results.js';
import { escapeMarkdown } from '../../contract/workflows.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { publicFailure } from './failures.js';
import { memberProgressSignal, progressQuery, waitingSignal } from './messages.js';
import { SearchIndex } from './search-attributes.js';

const FINAL_PHASES = ['ready', 'deleted', 'data-removed', 'left-behind', 'failed', 'canceled'];
const MOST_DETAILS_SHOWN = 20;

/** What a workflow over many machines shows: each machine's progress, and a tally in the web UI. */
export class ProgressTracker {
  private readonly machines = new Map<string, MachineProgress>();
  private note?: string;

  constructor(private readonly onChange?: (progress: MachineProgress) => void) {
    setHandler(progressQuery, () => ({ machines: this.current() }));
    setHandler(waitingSignal, (reason) => this.announce(reason));
    setHandler(memberProgressSignal, (reports) => {
      // A report can arrive after the result that followed it.
      this.set(reports.filter(({ name }) => !FINAL_PHASES.includes(this.machines.get(name)?.phase ?? '')));
    });
  }

  identify({ cluster, searchable }: Pick<AcceptedRequest, 'cluster' | 'searchable'>): void {
    new SearchIndex(searchable).show({ cluster: cluster.name });
  }

  set(reports: MachineProgress[]): void {
    for (const progress of reports) {
      this.machines.set(progress.name, progress);
      this.onChange?.(progress);
    }
    this.announce(undefined);
  }

  /** Says what the workflow itself is doing or waiting for. */
  announce(note: string | undefined): void {
    this.note = note;
    const all = [...this.machines.values()];
    const tally = [...new Set(all.map(({ phase }) => phase))].map(
      (phase) => `${all.filter((machine) => machine.phase === phase).length} ${phase}`,
    );
    const details = all.filter(({ detail }) => detail).slice(0, MOST_DETAILS_SHOWN);
    const lines = details.map(({ name, detail = '' }) => `- **${escapeMarkdown(name)}**: ${escapeMarkdown(detail)}`);
    setCurrentDetails([escapeMarkdown(note ?? ''), tally.join(', '), lines.join('\n')].filter(Boolean).join('\n\n'));
  }

  /** Runs a workflow's work, and ends it in a way that the contract knows. */
  async track<T>(work: () => Promise<T>): Promise<T> {
    try {
      const result = await work();
      this.announce(undefined);
      return result;
    } catch (thrown) {
      const error = publicFailure(thrown);
      this.announce((error as Error).message);
      throw error;
    }
  }

  private current(): MachineProgress[] {
    return [...this.machines.values()].map((machine) =>
      machine.phase === 'queued' ? { ...machine, detail: this.note } : machine,
    );
  }
}
