import { sleep } from '@temporalio/workflow';

/** Holds an instance's id for the machine that adopts it, until the adoption's tags can be read. */
export async function adoptionLock(lagWindowMs: number): Promise<void> {
  await sleep(lagWindowMs, { summary: 'Until the tags can be read' });
}
