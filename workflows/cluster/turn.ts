import { CancellationScope } from '@temporalio/workflow';
import type { ClusterRef } from '../../model/ledger.js';
import { claimTurn, releaseLock } from '../support/activities.js';
import { throwIfCancelled } from '../support/failures.js';

/** Control-plane machines are replaced or pruned one at a time, whoever asks. */
export async function withControlPlaneTurn<T>({ cluster }: ClusterRef, work: () => Promise<T>): Promise<T> {
  const turn = await claimTurn({ cluster });
  try {
    throwIfCancelled();
    return await work();
  } finally {
    await CancellationScope.nonCancellable(() => releaseLock({ cluster, name: cluster.name }, turn));
  }
}
