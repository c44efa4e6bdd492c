import { CancellationScope, setHandler } from '@temporalio/workflow';
import type { Role } from '../../contract/schemas/requests.js';
import { datedBy } from '../../model/compare-and-set.js';
import { aborted, toError } from '../../model/failure.js';
import type { InstanceSettings } from '../../model/fields.js';
import type { TaggedMachine } from '../../model/inventory.js';
import { forget, forgetData, type Incarnation, type Ledger, type MachineRef } from '../../model/ledger.js';
import type { Abort, Sent } from '../../model/messages.js';
import type { Lease, WriteAhead } from '../../model/record.js';
import type { Kept } from '../../model/removal.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { Resource } from '../../model/resources.js';
import { claimMachine, keepRequest, releaseMachine, saveRecord } from '../support/activities.js';
import { dataRemovedSignal } from '../support/children.js';
import { isCancelled, throwIfCancelled, throwIfHistoryIsFull } from '../support/failures.js';
import { holdLock } from '../support/locks.js';
import { ProgressTracker } from '../support/progress.js';

export type Claim =
  { intent: 'create'; role: Role; requestedAt: number } | { intent: 'delete'; abort: Abort } | { intent: 'clean' };

/** Calls the activity that makes a resource. It must pass `ahead` on, so that the activity saves the ledger first. */
type Make<T> = (ahead: WriteAhead) => Promise<Sent<T>>;

/** A machine's lock, with its ledger. Changes to the ledger are stored when it is saved, or when the lock is released. */
export class MachineLock {
  /** Set by a create that made the machine ready, for the worker's metrics. */
  readyAfterMs?: number;
  /** Set once a master's instance has been seen running, after which it may have started the cluster. */
  masterHasRun?: boolean;

  private constructor(
    readonly ref: MachineRef,
    private readonly lease: Lease,
    readonly ledger: Ledger,
    /** When the request began that is to make or change the machine. */
    readonly requestedAt: number,
    /** What a search by tags showed just after the claim, if that found no machine on record. */
    readonly tagged?: TaggedMachine[],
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
    const { lease, ledger, tagged } = held;
    const lock = new MachineLock(
      { cluster: held.cluster ?? cluster, name },
      lease,
      ledger,
      create?.requestedAt ?? 0,
      tagged,
    );
    setHandler(dataRemovedSignal, (ids) => forgetData(ledger, ids));
    const release = (): Promise<void> => {
      ledger.revision++;
      return releaseMachine(lock.ref, lease, ledger, lock.readyAfterMs, lock.masterHasRun);
    };
    return holdLock(release, () => {
      if (create && create.requestedAt < (ledger.deletedAt ?? 0)) throw aborted(`the create of machine ${name}`);
      return work(lock);
    });
  }

  async save(): Promise<void> {
    this.ledger.revision++;
    await CancellationScope.nonCancellable(() => saveRecord(this.ref, this.lease, this.ledger));
  }

  /** Returns what makes the next activity save the ledger before it acts. That spares the save an activity of its own. */
  writeAhead(): Required<WriteAhead> {
    this.ledger.revision++;
    return { ahead: { lease: this.lease, ledger: this.ledger } };
  }

  /** Notes that the incarnation is as the request asks. If it is to heal, its record keeps that request. */
  async keepForHealing(incarnation: Incarnation, { heal, role, kubeadm, source }: AcceptedCreate): Promise<void> {
    incarnation.certificateDays = role === 'control-plane' ? kubeadm?.certificateDays : undefined;
    incarnation.heal = heal || undefined;
    if (heal) await CancellationScope.nonCancellable(() => keepRequest({ ...this.ref, ...this.writeAhead() }, source));
  }

  /**
   * Records a resource, then makes it. It stays on record unless it is certain that nothing was made, so whoever
   * cleans up knows to look for it however this ends.
   */
  async tryToMake<T>(incarnation: Incarnation, resource: Resource, make: Make<T>): Promise<Sent<T>> {
    throwIfCancelled();
    throwIfHistoryIsFull('asking AWS');
    incarnation.resources.push(resource);
    const ahead = this.writeAhead();
    const sent: Sent<T> = isCancelled() ? { outcome: 'not-sent' } : await make(ahead);
    if (sent.outcome !== 'made') forget(incarnation, resource);
    return sent;
  }

  /** Like `tryToMake`, but repeats the call until the resource is made or AWS refuses. */
  async make<T>(incarnation: Incarnation, resource: Resource, make: Make<T>): Promise<T> {
    for (;;) {
      const sent = await this.tryToMake(incarnation, resource, make);
      if (sent.outcome === 'made') return sent.value;
      if (sent.outcome === 'refused') throw toError(sent.refusal);
    }
  }
}

/** What the steps that make one incarnation share. */
export interface Creation {
  lock: MachineLock;
  request: AcceptedCreate;
  progress: ProgressTracker;
  /** Set once `beforeLaunch` has been called: what `afterKeep` is told if the launch is given up. */
  ifAbandoned?: Kept;
}

/** Enters a new incarnation in the ledger: as the machine, or as the successor of the one that is there. */
export function beginIncarnation(
  { lock: { ledger, requestedAt }, request }: Creation,
  settings: InstanceSettings,
  warnings: string[] = [],
): Incarnation {
  const { incarnation: id, role, digest, fields, cluster, ttlMs, drainTimeouts } = request;
  const incarnation: Incarnation = {
    id,
    role,
    digest,
    cluster,
    applied: { fields, settings },
    drainTimeouts,
    ttlMs,
    ...datedBy(ledger.machine, requestedAt),
    stage: 'making',
    resources: [],
    warnings: [...request.warnings, ...warnings],
  };
  ledger[ledger.machine ? 'successor' : 'machine'] = incarnation;
  return incarnation;
}
