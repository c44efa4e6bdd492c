import type { Engine } from '../../activities/engine.js';
import { describeWorkflow } from '../../activities/runtime/executions.js';
import { currentWorkflow, pause } from '../../activities/runtime/waiting.js';
import type { Ledger } from '../../model/ledger.js';
import { BUCKET_MEMO } from '../../model/messages.js';
import { type Lease, recordWorkflow } from '../../model/record.js';

// What activities need in order to read the arguments, records and workflows of 0.1.0.

/** 0.1.0's arguments do not say when their request began, so the workflow's start stands for that. */
export async function requestTimeOfOldCall({ temporal }: Engine): Promise<number> {
  const { workflowId, runId } = currentWorkflow();
  return (await describeWorkflow(temporal, workflowId, runId))?.startTime.getTime() ?? Date.now();
}

/** 0.1.0 had no cluster records, so a machine that is locked under one of its leases may be in none. */
export function isOldLease({ kind }: Lease): boolean {
  return kind === undefined;
}

/** The record of the machine that adopted an instance. 0.1.0 kept that in the memo of an `adoptionLock`. */
export async function oldAdopterOf({ temporal }: Engine, place: string): Promise<string | undefined> {
  return (await describeWorkflow(temporal, `millwright/adoption/${place}`))?.memo?.owner as string | undefined;
}

/** 0.1.0 entered its buckets in no record, so only its machines' copies of the cluster name them. */
export function bucketsOfOldMachines(ledgers: Ledger[]): string[] {
  return ledgers.flatMap(({ machine }) => (machine && !machine.applied ? (machine.cluster.s3Bucket?.name ?? []) : []));
}

/**
 * Release 0.1.0 changed a bucket in a workflow with this id. Waits for that to end, and reads `makingFor` from its
 * memo.
 */
export async function oldBucketMaker({ temporal }: Engine, id: string): Promise<string | undefined> {
  for (;;) {
    const last = await describeWorkflow(temporal, id);
    if (last?.type === recordWorkflow('lock') || last?.status.name !== 'RUNNING')
      return last?.memo?.[BUCKET_MEMO] as string | undefined;
    await pause(250);
  }
}
