import { isOvertaken, type Look, overtakenMessage, refuseIfOvertaken } from '../../model/compare-and-set.js';
import { aborted, failure } from '../../model/failure.js';
import type { MachineRef } from '../../model/ledger.js';
import { isEmptyPool, type PoolClaim, type PoolLedger } from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import type { Engine } from '../engine.js';
import { amendCluster, enrolOrRelease } from '../records/cluster.js';
import { acquire, releaseLock } from '../records/lock.js';
import { leasedRecord, readRecord, recordOf } from '../records/store.js';
import { unlessCancelled } from '../runtime/waiting.js';

/** Queues for a pool's lock. Whatever may launch is then enrolled, unless a delete has overtaken it. */
export async function claimPool(engine: Engine, ref: MachineRef, claim: PoolClaim): Promise<Lease> {
  const { requestedAt, abort, planned, runsHooks } = claim;
  const aws = await unlessCancelled(engine.aws.open(ref.cluster));
  const address = recordOf('pool', aws, ref.cluster.name, ref.name);
  const lookAt = ({ settings }: PoolLedger): Look => ({ edition: settings?.edition });
  // A late prune must not even stop the newer request that holds the lock.
  if (planned) refuseIfOvertaken(`Pool ${ref.name}`, claim, lookAt((await readRecord(engine, address)).ledger));
  const role = abort ? { intent: 'delete' as const, runsHooks } : { intent: 'create' as const, spansRuns: true };
  const { lease, ledger } = await acquire(engine, address, role, abort);
  if (isOvertaken(claim, lookAt(ledger))) {
    await releaseLock(engine, ref, lease);
    throw failure('Conflict', overtakenMessage(`Pool ${ref.name}`));
  }
  if (abort) return lease;
  if (requestedAt < (ledger.deletedAt ?? 0)) {
    await releaseLock(engine, ref, lease);
    throw aborted(`the change to pool ${ref.name}`);
  }
  await enrolOrRelease(engine, aws, ref, lease, { pools: [ref.name], requestedAt });
  return lease;
}

export async function releasePool(engine: Engine, ref: MachineRef, lease: Lease): Promise<void> {
  const { queue, ledger } = await readRecord(engine, leasedRecord<'pool'>(ref, lease));
  if (isEmptyPool(ledger) && queue[0]?.runId === lease.claimant.runId) {
    await amendCluster(engine, await engine.aws.open(ref.cluster), ref.cluster.name, { strike: { pools: [ref.name] } });
  }
  await releaseLock(engine, ref, lease);
}
