import { CancellationScope } from '@temporalio/workflow';
import type { MachineRef } from '../../model/ledger.js';
import type { Abort } from '../../model/messages.js';
import type { Lease } from '../../model/record.js';
import { claimPool, releasePool } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';

/** Runs `work` with the right to change a pool. With `abort`, whatever is changing it is told to stop. */
export async function withPoolLock<T>(
  ref: MachineRef,
  claim: { requestedAt: number; abort?: Abort },
  work: (lease: Lease) => Promise<T>,
): Promise<T> {
  const lease = await claimPool(ref, claim);
  try {
    throwIfCancelled();
    return await work(lease);
  } finally {
    await CancellationScope.nonCancellable(() => releasePool(ref, lease));
  }
}
