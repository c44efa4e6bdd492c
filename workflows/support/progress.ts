import { ContinueAsNew, isCancellation, setCurrentDetails, setHandler } from '@temporalio/workflow';
import type { Phase } from '../../contract/core/workflows.js';
import type {
  CleanupEntry,
  CleanupReport,
  MachineProgress,
  PoolSummary,
  Progress,
} from '../../contract/schemas/results.js';
import type { ClusterRef } from '../../model/ledger.js';
import { leftBehind } from '../../model/reports.js';
import { machineProgressSignal, poolProgressSignal, progressQuery, signalParent, waitingSignal } from './children.js';
import { detailsOf, SearchIndex } from './display.js';
import { failureIn, publicFailure } from './failures.js';
import { ParentReporter } from './parent-reporter.js';

const FINAL_PHASES = ['ready', 'deleted', 'data-removed', 'left-behind', 'failed', 'canceled'];

/** A child signals its parent at these phases, and at every reason to wait. Other phases are too short to be worth a signal. */
const REPORTED_PHASES: Phase[] = ['starting', 'verifying', 'rolling-back', 'draining'];

/** A batch's child sets its phase attribute only after one of these phases. The machine's record shows the others. */
const TROUBLE = ['waiting', 'rolling-back', 'left-behind', 'failed', 'canceled'];

const LATE_REPORTS = { firstPauseMs: 5000, growth: 1.1, longestPauseMs: 120_000 };

/** Thousands of machines' progress has to fit in one payload. */
export const LONGEST_DETAIL = 300;

interface ProgressOptions {
  /** The input of a workflow on one machine. It is unchecked, because the query must answer before validation. */
  of?: unknown;
  isChild?: boolean;
  onChange?: (progress: MachineProgress) => void;
}

/**
 * Keeps a workflow's `progress` query, web UI details and search attributes up to date.
 * Its methods write history (attributes and signals), so adding or moving a call changes replay.
 */
export class ProgressTracker {
  readonly isChild: boolean;
  private readonly machines = new Map<string, MachineProgress>();
  private readonly pools = new Map<string, PoolSummary>();
  private own?: MachineProgress;
  private note?: string;
  private index = new SearchIndex(false);
  private readonly machineReports = new ParentReporter(machineProgressSignal, { ...LATE_REPORTS, atOnce: 15 });
  private readonly poolReports = new ParentReporter(poolProgressSignal, { ...LATE_REPORTS, atOnce: 100 });

  constructor(private readonly options: ProgressOptions = {}) {
    this.isChild = options.isChild ?? false;
    const name = (options.of as { name?: unknown } | undefined)?.name;
    if ('of' in options) this.own = { name: typeof name === 'string' ? name : '', phase: 'queued' };
    setHandler(progressQuery, () => this.current());
    setHandler(waitingSignal, (reason) => this.explain(reason));
    setHandler(poolProgressSignal, (pools) => {
      for (const pool of pools) this.setPool(pool);
    });
    setHandler(machineProgressSignal, (reports) => {
      // A report can arrive after the result that followed it.
      this.set(reports.filter(({ name }) => !FINAL_PHASES.includes(this.machines.get(name)?.phase ?? '')));
    });
  }

  identify(request: ClusterRef & { searchable: boolean }): void {
    this.index = new SearchIndex(request.searchable);
    const { name: machine, phase } = this.own ?? {};
    this.index.show({
      cluster: request.cluster.name,
      ...(machine && { machine }),
      ...(phase && this.indexes(phase) && { phase }),
    });
  }

  /** Says what a workflow on one machine is doing. */
  enter(phase: Phase, detail?: string, instanceId?: string): void {
    if (!this.own) {
      this.announce(detail);
      return;
    }
    if (this.indexes(phase)) this.index.show({ phase, ...(instanceId && { instanceId }) });
    this.setOwn({ name: this.own.name, phase, detail }, REPORTED_PHASES.includes(phase));
  }

  /** Says what the workflow is held up by. */
  explain(reason: string): void {
    if (!this.own) this.announce(reason, 'waiting');
    else if (reason !== this.own.detail) {
      this.index.show({ phase: 'waiting' });
      this.setOwn({ ...this.own, detail: reason }, true);
    }
  }

  /** Says what a workflow on many machines, or on a pool, is doing. */
  announce(note: string | undefined, trouble?: string): void {
    this.note = note;
    this.index.show({ phase: trouble });
    if (this.isChild && note) for (const pool of this.pools.values()) this.poolReports.add({ ...pool, detail: note });
    if (this.isChild && note && this.pools.size === 0) signalParent(waitingSignal, note);
    this.show();
  }

  set(reports: MachineProgress[]): void {
    for (const progress of reports) {
      this.machines.set(progress.name, progress);
      this.options.onChange?.(progress);
    }
    this.announce(undefined);
  }

  phaseOf(name: string): string | undefined {
    return this.machines.get(name)?.phase;
  }

  setPool(pool: PoolSummary): void {
    this.pools.set(pool.name, pool);
    if (this.isChild) this.poolReports.add(pool);
    this.announce(undefined);
  }

  /** Runs a workflow's work, shows how it ended, and converts its error to a public failure. */
  async track<T>(work: () => Promise<T>): Promise<T> {
    try {
      const result = await work();
      const left = leftBehind((result as Partial<CleanupReport> | undefined)?.resources ?? []);
      // A parent reports what its child has left.
      if (!this.own) this.announce(undefined, left.length > 0 && !this.isChild ? 'left-behind' : undefined);
      this.show(left);
      return result;
    } catch (thrown) {
      if (thrown instanceof ContinueAsNew) throw thrown;
      const error = publicFailure(thrown);
      const [phase, { message }] = [isCancellation(error) ? 'canceled' : 'failed', error as Error] as const;
      if (this.own) this.enter(phase, message);
      else this.announce(message, phase);
      this.show(leftBehind(failureIn(error)?.details.cleanup?.resources ?? []));
      throw error;
    }
  }

  private indexes(phase: string): boolean {
    return !this.isChild || TROUBLE.includes(phase) || this.index.shown.phase !== undefined;
  }

  private setOwn(progress: MachineProgress, isWorthReporting: boolean): void {
    this.own = progress;
    this.show();
    if (this.isChild && isWorthReporting) this.machineReports.add(progress);
    else this.machineReports.correct(progress);
  }

  private show(left: CleanupEntry[] = []): void {
    setCurrentDetails(detailsOf(this.current(), left));
  }

  private current(): Progress {
    if (this.own) return { machines: [this.own] };
    const machines = [...this.machines.values()].map((machine) =>
      machine.phase === 'queued'
        ? { ...machine, detail: machine.detail ?? this.note?.slice(0, LONGEST_DETAIL) }
        : machine,
    );
    return { machines, ...(this.pools.size > 0 && { pools: [...this.pools.values()] }), detail: this.note };
  }
}
