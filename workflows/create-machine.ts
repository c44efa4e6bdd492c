import { workflowInfo } from '@temporalio/workflow';
import type { MachineRequest } from '../contract/schemas/requests.js';
import type { Machine } from '../contract/schemas/results.js';
import { provision } from './machine/create.js';
import { acceptMachineRequest } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Returns once the machine's instance is running. A repeated request returns the same machine. */
export function createMachine(input: MachineRequest): Promise<Machine> {
  const progress = new ProgressTracker({ of: input });
  return progress.track(async () => {
    const request = await acceptMachineRequest(input);
    return (await provision(request, { requestedAt: workflowInfo().startTime.getTime() }, progress)).machine;
  });
}
