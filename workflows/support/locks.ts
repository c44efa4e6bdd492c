import { CancellationScope, ContinueAsNew } from '@temporalio/workflow';
import type { ClusterRef, MachineRef } from '../../model/ledger.js';
import type { Lease } from '../../model/record.js';
import { claimControlPlane, releaseLock, releasePool } from './activities.js';
import { throwIfCancelled } from './failures.js';

/** Runs `work` under a lock that has been claimed. Only a workflow that continues as new keeps the lock afterwards. */
export async function holdLock<T>(release: () => Promise<void>, work: () => Promise<T>): Promise<T> {
  let goesOn = false;
  try {
    // A claim is waited for even when it is canceled, and may have got the lock all the same.
    throwIfCancelled();
    return await work();
  } catch (error) {
    goesOn = error instanceof ContinueAsNew;
    throw error;
  } finally {
    if (!goesOn) await CancellationScope.nonCancellable(release);
  }
}

export function withPoolLock<T>(ref: MachineRef, lease: Lease, work: (lease: Lease) => Promise<T>): Promise<T> {
  return holdLock(
    () => releasePool(ref, lease),
    () => work(lease),
  );
}

/** Masters are replaced or pruned one at a time, under the lock of the cluster's record. */
export async function withControlPlaneLock<T>({ cluster }: ClusterRef, work: () => Promise<T>): Promise<T> {
  const lease = await claimControlPlane({ cluster });
  return holdLock(() => releaseLock({ cluster, name: cluster.name }, lease), work);
}
