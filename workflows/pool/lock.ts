import { CancellationScope, ContinueAsNew } from '@temporalio/workflow';
import type { MachineRef } from '../../model/ledger.js';
import type { PoolClaim } from '../../model/pool.js';
import type { Lease } from '../../model/record.js';
import { claimPool, releasePool } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';

/** Runs `work` with the right to change a pool. */
export async function withPoolLock<T>(
  ref: MachineRef,
  claim: PoolClaim,
  work: (lease: Lease) => Promise<T>,
): Promise<T> {
  return holding(ref, await claimPool(ref, claim), work);
}

/** Releases the lock after `work`, unless that goes on in the workflow's next run. */
export async function holding<T>(ref: MachineRef, lease: Lease, work: (lease: Lease) => Promise<T>): Promise<T> {
  let goesOn = false;
  try {
    throwIfCancelled();
    return await work(lease);
  } catch (error) {
    goesOn = error instanceof ContinueAsNew;
    throw error;
  } finally {
    if (!goesOn) await CancellationScope.nonCancellable(() => releasePool(ref, lease));
  }
}
