import { randomUUID } from 'node:crypto';
import { RequestError } from '../../contract/core/failures.js';
import { asRemembered } from '../../model/cluster.js';
import { isOvertaken, type Observation, overtakenMessage, refuseIfOvertaken } from '../../model/compare-and-set.js';
import type { Disruption } from '../../model/disruptions.js';
import { aborted, failure } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import {
  isEmptyPool,
  memberIds,
  type PoolClaim,
  type PoolLedger,
  type PoolRequest,
  type PoolSettings,
} from '../../model/pool.js';
import type { Claimant, Lease, RecordInput } from '../../model/record.js';
import type { RequestSource } from '../../model/requests.js';
import { type PoolState, poolState } from '../../planning/pool-state.js';
import type { Aws } from '../aws/sessions.js';
import { instancesOfPool } from '../ec2/instances.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { addToClusterOrUnlock, amendCluster } from '../records/cluster.js';
import { acquire, releaseLock, withLock, write } from '../records/lock.js';
import { leasedRecord, readRecord, recordOf } from '../records/store.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { clockOf, unlessCancelled } from '../runtime/waiting.js';
import { withMissing } from '../surveys/survey.js';

/** A pool whose lock is held. Its ledger can be large, so activities read and write it themselves, and no history carries it. */
export class HeldPool {
  private saved: string;

  private constructor(
    readonly engine: Engine,
    readonly aws: Aws,
    readonly ref: MachineRef,
    readonly lease: Lease,
    public ledger: PoolLedger,
  ) {
    this.saved = JSON.stringify(ledger);
  }

  static async open(engine: Engine, { cluster, name }: MachineRef, lease: Lease): Promise<HeldPool> {
    const { ledger } = await readRecord(engine, leasedRecord<'pool'>({ cluster, name }, lease));
    const ref = { cluster: asRemembered(cluster, [ledger.settings?.cluster]), name };
    return new HeldPool(engine, await engine.aws.open(cluster), ref, lease, ledger);
  }

  /** Takes the pool's lock for the length of `work`, within one activity. */
  static async hold<T>(
    engine: Engine,
    ref: MachineRef,
    intent: Claimant['intent'],
    work: (pool: HeldPool) => Promise<T>,
  ): Promise<T> {
    const address = recordOf('pool', await engine.aws.open(ref.cluster), ref.cluster.name, ref.name);
    return withLock(engine, address, intent, async ({ lease }) => work(await HeldPool.open(engine, ref, lease)));
  }

  get settings(): PoolSettings {
    if (this.ledger.settings) return this.ledger.settings;
    throw RequestError.at(
      'name',
      `cluster ${this.ref.cluster.name} has no pool ${this.ref.name} on record. Apply a request that describes it`,
    );
  }

  /** Saves the ledger if it has changed. With `request`, the pool launches from that one from now on. */
  async save(request?: PoolRequest): Promise<void> {
    if (!request && JSON.stringify(this.ledger) === this.saved) return;
    const { engine, ref, lease, ledger } = this;
    Object.assign(ledger, { revision: ledger.revision + 1, writeId: randomUUID() });
    const { writeId } = await write(engine, leasedRecord<'pool'>(ref, lease), { lease, ledger }, { request });
    if (writeId !== ledger.writeId) throw new Error(`Another attempt of this activity has changed pool ${ref.name}`);
    this.saved = JSON.stringify(ledger);
  }

  /** Where the request that the pool launches from is recorded. */
  async source(): Promise<RequestSource> {
    const { run } = await readRecord(this.engine, leasedRecord(this.ref, this.lease));
    if (!run) throw failure('Conflict', `The record of pool ${this.ref.name} is lost. Send the request again.`);
    return run;
  }

  /** The request that the pool launches from. */
  async request(): Promise<PoolRequest> {
    return ((await recordedInput(this.engine, await this.source())) as RecordInput).request as PoolRequest;
  }

  get session(): ClusterSession {
    return { engine: this.engine, aws: this.aws, cluster: this.ref.cluster };
  }

  /** Brings the ledger into line with what EC2 shows, and saves it. */
  async syncWithEc2(): Promise<PoolState> {
    const { engine, aws, ref, lease, ledger } = this;
    const disruptions = async (): Promise<Disruption[] | undefined> =>
      (await readRecord(engine, leasedRecord(ref, lease))).disruptions;
    const state = await readPoolState(engine, aws, ref, { ledger, disruptions });
    this.ledger = state.ledger;
    await this.save();
    return state;
  }
}

/** Makes an activity of work on a pool whose lock the calling workflow holds. */
export function underLease<Rest extends unknown[], Result>(
  work: (pool: HeldPool, ...rest: Rest) => Promise<Result>,
): (engine: Engine, ref: MachineRef, lease: Lease, ...rest: Rest) => Promise<Result> {
  return async (engine, ref, lease, ...rest) => work(await HeldPool.open(engine, ref, lease), ...rest);
}

/**
 * Reads the pool's members from EC2. That is one describe, and one more if members that are too old to lag are missing.
 * The disruptions are read afterwards, since a delete is noted there before its member ends.
 */
export async function readPoolState(
  engine: Engine,
  aws: Aws,
  { cluster, name }: MachineRef,
  { ledger, disruptions }: { ledger: PoolLedger; disruptions?: () => Promise<Disruption[] | undefined> },
): Promise<PoolState> {
  // A member that is too new to show at this moment is not lost, however long the read takes.
  const clock = clockOf(engine);
  const young = new Set(
    ledger.launches.filter(({ at }) => clock.now - at < clock.lagWindowMs).flatMap(({ ids }) => ids),
  );
  const instances = await withMissing(
    aws,
    await instancesOfPool(aws, cluster.name, name),
    memberIds(ledger).filter((id) => !young.has(id)),
  );
  return poolState(ledger, { pool: name, instances, disruptions: await disruptions?.(), ...clock });
}

/** Waits for a pool's lock. Unless it is a delete's claim, the pool is then added to the cluster's record. */
export async function claimPool(engine: Engine, ref: MachineRef, claim: PoolClaim): Promise<Lease> {
  const { requestedAt, abort, planned, runsHooks } = claim;
  const session = await unlessCancelled(openCluster(engine, ref));
  const address = recordOf('pool', session.aws, ref.cluster.name, ref.name);
  const lookAt = ({ settings }: PoolLedger): Observation => ({ generation: settings?.generation });
  // A late prune must not even stop the newer request that holds the lock.
  if (planned) refuseIfOvertaken(`Pool ${ref.name}`, claim, lookAt((await readRecord(engine, address)).ledger));
  const role = abort ? { intent: 'delete' as const, runsHooks } : { intent: 'create' as const, spansRuns: true };
  const { lease, ledger } = await acquire(engine, address, role, { abort });
  if (isOvertaken(claim, lookAt(ledger))) {
    await releaseLock(engine, ref, lease);
    throw failure('Conflict', overtakenMessage(`Pool ${ref.name}`));
  }
  if (abort) return lease;
  if (requestedAt < (ledger.deletedAt ?? 0)) {
    await releaseLock(engine, ref, lease);
    throw aborted(`the change to pool ${ref.name}`);
  }
  await addToClusterOrUnlock(session, ref.name, lease, { pools: [ref.name], requestedAt });
  return lease;
}

export async function releasePool(engine: Engine, ref: MachineRef, lease: Lease): Promise<void> {
  const { queue, ledger } = await readRecord(engine, leasedRecord<'pool'>(ref, lease));
  if (isEmptyPool(ledger) && queue[0]?.runId === lease.claimant.runId) {
    await amendCluster(await openCluster(engine, ref), { strike: { pools: [ref.name] } });
  }
  await releaseLock(engine, ref, lease);
}
