import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { plainLine } from '../../contract/core/workflows.js';
import type { Seen } from '../../model/attention.js';
import { type ClusterLedger, isWatched, LONGEST_EVERY_MS, type WatchTerms } from '../../model/cluster.js';
import type { Trouble } from '../../planning/machine-healing.js';
import { AwsError } from '../aws/errors.js';
import { spotNotices } from '../ec2/notices.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { changeRecord, readRecord, type RecordAddress } from '../records/store.js';
import { describeWorkflow } from '../runtime/executions.js';
import { tickMs } from '../runtime/waiting.js';
import { disrupt } from './disrupt.js';
import { type Look, lookAndHeal } from './look.js';

/** One failure is no news. */
const FAILURES_WORTH_TELLING = 3;

/** A cluster's record must stay small. */
const MOST_ENTRIES = 50;

/**
 * Looks at a cluster again and again. Temporal bills only its heartbeats, which come once in `everyMs`. Returns the new pace
 * if that changes, the same one if this worker is stopping, and nothing once the record's run needs it no more.
 */
export async function keepWatch(engine: Engine, terms: WatchTerms): Promise<number | undefined> {
  const watch = new Watch(engine, terms);
  // A slow look must not hold up a spot notice.
  const loops = [watch.keepLooking(), watch.keepListening()];
  await Promise.race(loops).finally(async () => {
    watch.stop();
    await Promise.allSettled(loops);
  });
  Context.current().cancellationSignal.throwIfAborted();
  return watch.isOver ? undefined : watch.everyMs;
}

class Watch {
  everyMs: number;
  isOver = false;
  private readonly stopped = new AbortController();
  private readonly signal: AbortSignal;
  private readonly address: RecordAddress<'cluster'>;
  private ledger?: ClusterLedger;
  private last?: Look;
  private lookAt = 0;
  /** The run id of the latest request over many machines whose end has been seen. */
  private settled?: string;
  /** The instances whose notices have been met, or are not this cluster's. */
  private met = new Set<string>();
  private readonly failures = new Map<string, { count: number; reason: string }>();

  constructor(
    private readonly engine: Engine,
    private readonly terms: WatchTerms,
  ) {
    const { record, name, everyMs } = terms;
    const signals = [this.stopped.signal, Context.current().cancellationSignal, engine.stopping ?? []];
    this.signal = AbortSignal.any(signals.flat());
    this.address = { kind: 'cluster', id: record.workflowId, cluster: name, name };
    this.everyMs = everyMs;
  }

  stop(): void {
    this.stopped.abort();
  }

  async keepLooking(): Promise<void> {
    while (!this.signal.aborted && this.everyMs === this.terms.everyMs) {
      const ledger = await this.readLedger();
      if (!ledger) return;
      const hasNews = (await this.hasRequestEnded(ledger)) || ledger.paused?.at !== this.ledger?.paused?.at;
      this.ledger = ledger;
      const paces = [LONGEST_EVERY_MS, (ledger.watch || undefined)?.everyMs, (this.last ?? this.terms).everyMs];
      this.everyMs = Math.min(...paces.map((ms) => ms ?? Infinity));
      if (hasNews || Date.now() >= this.lookAt) await this.look(ledger);
      await this.pause(Math.min(tickMs(this.engine), this.lookAt - Date.now()));
    }
  }

  async keepListening(): Promise<void> {
    while (!this.signal.aborted) {
      const { ledger, last } = this;
      if (!ledger || !(last?.hasSpot || (ledger.watch && ledger.watch.hasSpot))) this.failures.delete(SPOT);
      else await this.attempt(SPOT, ledger, (session) => this.meetNotices(session));
      await this.pause(this.ledger ? tickMs(this.engine) : 100);
    }
  }

  /** Returns nothing if the watch is over. A record that an operator has terminated is opened again, with a new watch. */
  private async readLedger(): Promise<ClusterLedger | undefined> {
    const { ledger, isOpen, run } = await readRecord(this.engine, this.address);
    this.isOver = !isOpen || !isWatched(ledger) || run?.runId !== this.terms.record.runId;
    if (!isOpen && isWatched(ledger)) await changeRecord(this.engine, this.address, {});
    return this.isOver ? undefined : ledger;
  }

  private async hasRequestEnded({ operations }: ClusterLedger): Promise<boolean> {
    const { workflowId, runId } = operations.at(-1) ?? {};
    if (!workflowId || runId === this.settled) return false;
    if ((await describeWorkflow(this.engine.temporal, workflowId, runId))?.status.name === 'RUNNING') return false;
    this.settled = runId;
    return true;
  }

  private async look(ledger: ClusterLedger): Promise<void> {
    const startedAt = Date.now();
    await this.attempt(LOOK, ledger, async (session) => (this.last = await lookAndHeal(session, this.everyMs)));
    // A large cluster takes seconds to read, and must leave the worker time for other work.
    this.lookAt = startedAt + Math.max(this.everyMs, 5 * (Date.now() - startedAt));

    const seen = this.seenAfter(ledger.seen);
    if (this.signal.aborted || JSON.stringify(seen) === JSON.stringify(ledger.seen)) return;
    await changeRecord(this.engine, this.address, { amendments: [{ watched: { seen } }] });
  }

  private seenAfter(before: Seen = { attention: [], versions: [], fullPools: [] }): Seen {
    const { name } = this.terms;
    const unread = [...this.failures].flatMap(([what, { count, reason }]): Trouble[] =>
      count < FAILURES_WORTH_TELLING
        ? []
        : [{ kind: 'cluster', name, cause: `${what}: ${reason}.`, nextStep: 'Run `millwright doctor`.' }],
    );
    const isNew = ({ cause }: Trouble): boolean => !unread.some((one) => one.cause === cause);
    const { attention, versions, fullPools, managedBy } = this.last ?? before;
    const all = [...unread, ...attention.filter(isNew)];
    const more = {
      cause: `${all.length - MOST_ENTRIES + 1} more need attention.`,
      nextStep: 'Run `millwright audit`.',
    };
    if (all.length > MOST_ENTRIES) all.splice(MOST_ENTRIES - 1, Infinity, { kind: 'cluster', name, ...more });

    const sinceOf = (trouble: Trouble): number | undefined =>
      before.attention.find((one) =>
        trouble.kind === 'cluster'
          ? one.cause === trouble.cause
          : one.kind === trouble.kind && one.name === trouble.name,
      )?.since;
    return {
      attention: all.map((trouble) => ({ ...trouble, since: sinceOf(trouble) ?? Date.now() })),
      versions,
      fullPools,
      managedBy,
    };
  }

  private async meetNotices(session: ClusterSession): Promise<void> {
    const notices = await spotNotices(session.aws, tickMs(this.engine) / 4);
    const fresh = notices.filter(({ instanceId, deadline = 0 }) => !this.met.has(instanceId) && deadline > Date.now());
    if (fresh.length > 0 && (await disrupt(session, fresh)).length > 0) this.lookAt = 0;
    this.met = new Set(notices.map(({ instanceId }) => instanceId));
  }

  /** A failure is counted and told, and the watch goes on. */
  private async attempt(
    what: string,
    { cluster }: ClusterLedger,
    work: (session: ClusterSession) => Promise<unknown>,
  ): Promise<void> {
    try {
      if (cluster) await work(await openCluster(this.engine, { cluster }));
      this.failures.delete(what);
    } catch (error) {
      const reason = error instanceof AwsError ? error.brief : plainLine(String(error), 200);
      this.failures.set(what, { count: (this.failures.get(what)?.count ?? 0) + 1, reason });
    }
  }

  private pause(ms: number): Promise<void> {
    return sleep(Math.max(0, ms), undefined, { signal: this.signal }).catch(() => undefined);
  }
}

const LOOK = 'The cluster cannot be checked, and does not heal';
const SPOT = 'Spot notices are not seen';
