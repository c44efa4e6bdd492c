import { CancellationScope, setHandler } from '@temporalio/workflow';
import type { Role } from '../../contract/schemas/requests.js';
import { aborted, toError } from '../../model/failure.js';
import { forget, forgetData, type Incarnation, type Ledger, type MachineRef } from '../../model/ledger.js';
import type { Abort, Sent } from '../../model/messages.js';
import type { Lease, WriteAhead } from '../../model/record.js';
import type { InstanceResource, Resource } from '../../model/resources.js';
import { claimMachine, releaseMachine, saveRecord } from '../support/activities.js';
import { isCancelled, throwIfCancelled, throwIfHistoryIsFull } from '../support/failures.js';
import { dataRemovedSignal } from '../support/messages.js';
import { isFirstRelease } from '../support/release.js';

const RETIRED_TO_REMEMBER = 40;

export type Claim =
  { intent: 'create'; role: Role; requestedAt: number } | { intent: 'delete'; abort: Abort } | { intent: 'clean' };

/** A call that makes something. It passes what it is given on to its activity. */
type Make<T> = (ahead: WriteAhead) => Promise<Sent<T>>;

/** The right to change one machine, and its ledger. Changes to the ledger last once saved or released. */
export class MachineLock {
  /** Set by a create that made the machine ready, for the worker's metrics. */
  readyAfterMs?: number;
  /** Set once a master's instance has been seen running, after which it may have started the cluster. */
  masterHasRun?: boolean;

  private constructor(
    readonly ref: MachineRef,
    private readonly lease: Lease,
    readonly ledger: Ledger,
  ) {}

  static async hold<T>(
    { cluster, name }: MachineRef,
    claim: Claim,
    work: (lock: MachineLock) => Promise<T>,
  ): Promise<T> {
    const create = claim.intent === 'create' ? claim : undefined;
    const held = await claimMachine(
      { cluster, name },
      claim.intent,
      'abort' in claim ? claim.abort : undefined,
      create,
    );
    const { lease, ledger } = held;
    const lock = new MachineLock({ cluster: held.cluster ?? cluster, name }, lease, ledger);
    setHandler(dataRemovedSignal, (ids) => forgetData(ledger, ids));
    try {
      throwIfCancelled();
      if (create && create.requestedAt < (ledger.deletedAt ?? 0)) throw aborted(`the create of machine ${name}`);
      return await work(lock);
    } finally {
      ledger.revision++;
      await CancellationScope.nonCancellable(() =>
        releaseMachine(lock.ref, lease, ledger, lock.readyAfterMs, lock.masterHasRun),
      );
    }
  }

  async save(): Promise<void> {
    this.ledger.revision++;
    await CancellationScope.nonCancellable(() => saveRecord(this.ref, this.lease, this.ledger));
  }

  /** Has the next activity save the ledger before it acts, which spares the save an activity of its own. */
  async writeAhead(): Promise<WriteAhead> {
    if (isFirstRelease()) return this.save().then(() => ({}));
    this.ledger.revision++;
    return { ahead: { lease: this.lease, ledger: this.ledger } };
  }

  /**
   * Records a resource, then makes it. It stays on record unless it is certain that nothing was made, so whoever
   * cleans up knows to look for it however this ends.
   */
  async tryToMake<T>(incarnation: Incarnation, resource: Resource, make: Make<T>): Promise<Sent<T>> {
    throwIfCancelled();
    throwIfHistoryIsFull('asking AWS');
    incarnation.resources.push(resource);
    const ahead = await this.writeAhead();
    const sent: Sent<T> = isCancelled() ? { outcome: 'not-sent' } : await make(ahead);
    if (sent.outcome !== 'made') forget(incarnation, resource);
    return sent;
  }

  /** Like `tryToMake`, for what has no alternative: it insists until the resource is made or refused. */
  async make<T>(incarnation: Incarnation, resource: Resource, make: Make<T>): Promise<T> {
    for (;;) {
      const sent = await this.tryToMake(incarnation, resource, make);
      if (sent.outcome === 'made') return sent.value;
      if (sent.outcome === 'refused') throw toError(sent.refusal);
    }
  }

  /** Forgets an incarnation, and its instances. A machine's successor takes its place. */
  retire(incarnation: Incarnation, instances: Pick<InstanceResource, 'id' | 'incarnation'>[]): void {
    const { ledger } = this;
    if (incarnation === ledger.machine) ledger.machine = ledger.successor;
    ledger.successor = undefined;
    const entries = instances.flatMap(({ id, incarnation: owner }) => [owner, `${owner}/${id}`]);
    ledger.retired = [...new Set([...ledger.retired, incarnation.id, ...entries])].slice(-RETIRED_TO_REMEMBER);
  }
}
