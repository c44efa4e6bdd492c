import { CancellationScope } from '@temporalio/workflow';
import type { Lease } from '../../activities/records/lock.js';
import { toError } from '../../model/failure.js';
import type { Claimant, Incarnation, Ledger, MachineRef } from '../../model/ledger.js';
import type { Abort, Sent } from '../../model/messages.js';
import type { Resource } from '../../model/resources.js';
import { claimMachine, releaseMachine, saveRecord } from '../support/activities.js';
import { isCancelled, throwIfCancelled } from '../support/failures.js';

const RETIRED_TO_REMEMBER = 20;

/** The right to change one machine, and its ledger. Changes to the ledger last once saved or released. */
export class MachineLock {
  /** Set by a create that made the machine ready, for the worker's metrics. */
  readyAfterMs?: number;

  private constructor(
    readonly ref: MachineRef,
    private readonly lease: Lease,
    readonly ledger: Ledger,
  ) {}

  static async hold<T>(
    { cluster, name }: MachineRef,
    claim: { intent: Claimant['intent']; abort?: Abort },
    work: (lock: MachineLock) => Promise<T>,
  ): Promise<T> {
    const ref = { cluster, name };
    const { lease, ledger } = await claimMachine(ref, claim.intent, claim.abort);
    const lock = new MachineLock(ref, lease, ledger);
    try {
      throwIfCancelled();
      return await work(lock);
    } finally {
      ledger.revision++;
      await CancellationScope.nonCancellable(() => releaseMachine(ref, lease, ledger, lock.readyAfterMs));
    }
  }

  async save(): Promise<void> {
    this.ledger.revision++;
    await CancellationScope.nonCancellable(() => saveRecord(this.ref, this.lease, this.ledger));
  }

  /**
   * Records a resource, then makes it. It stays on record unless it is certain that nothing was made, so whoever
   * cleans up knows to look for it however this ends.
   */
  async tryToMake<T>(machine: Incarnation, resource: Resource, make: () => Promise<Sent<T>>): Promise<Sent<T>> {
    throwIfCancelled();
    machine.resources.push(resource);
    await this.save();
    const sent: Sent<T> = isCancelled() ? { outcome: 'not-sent' } : await make();
    if (sent.outcome !== 'made') forget(machine, resource);
    return sent;
  }

  /** Like `tryToMake`, for what has no alternative: it insists until the resource is made or refused. */
  async make<T>(machine: Incarnation, resource: Resource, make: () => Promise<Sent<T>>): Promise<T> {
    for (;;) {
      const sent = await this.tryToMake(machine, resource, make);
      if (sent.outcome === 'made') return sent.value;
      if (sent.outcome === 'refused') throw toError(sent.refusal);
    }
  }

  /** Frees the name. */
  retire(incarnations: string[]): void {
    this.ledger.machine = undefined;
    this.ledger.retired = [...new Set([...this.ledger.retired, ...incarnations])].slice(-RETIRED_TO_REMEMBER);
  }
}

export function forget(machine: Incarnation, resource: Resource): void {
  machine.resources = machine.resources.filter((other) => other !== resource);
}
