import type { Engine } from '../../activities/engine.js';
import { describeWorkflow } from '../../activities/runtime/executions.js';
import { moveIfOld } from '../../activities/runtime/old-runs.js';
import type { Ledger } from '../../model/ledger.js';

// What activities need in order to read what 0.1.0 stored.

/** The record of the machine that adopted an instance. 0.1.0 kept that in the memo of an `adoptionLock`. */
export async function oldAdopterOf({ temporal }: Engine, place: string): Promise<string | undefined> {
  return (await describeWorkflow(temporal, `millwright/adoption/${place}`))?.memo?.owner as string | undefined;
}

/** 0.1.0 entered its buckets in no record, so only its machines' copies of the cluster name them. */
export function bucketsOfOldMachines(ledgers: Ledger[]): string[] {
  return ledgers.flatMap(({ machine }) => (machine && !machine.applied ? (machine.cluster.s3Bucket?.name ?? []) : []));
}

/** 0.1.0 changed a bucket in a workflow with this id. Ends that if it is still open, and reads `makingFor` from its memo. */
export async function oldBucketMaker({ temporal }: Engine, id: string): Promise<string | undefined> {
  const last = await describeWorkflow(temporal, id);
  if (last?.type !== 'bucketKeeper') return undefined;
  await moveIfOld(temporal, last, last.taskQueue);
  return last.memo?.makingFor as string | undefined;
}
