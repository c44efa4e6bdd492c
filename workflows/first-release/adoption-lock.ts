import { sleep } from '@temporalio/workflow';

/** How 0.1.0 held an instance's id for the machine that adopted it. None is started any more. */
export async function adoptionLock(lagWindowMs: number): Promise<void> {
  await sleep(lagWindowMs, { summary: 'Until the tags can be read' });
}
