import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import { MAX_LIST_BYTES } from '../contract/limits.js';
import type { CreateMachinesRequest } from '../contract/schemas/requests.js';
import type { MachineList } from '../contract/schemas/results.js';
import { fitMachines } from '../model/reports.js';
import { batchFailure, makeAll, withJoins } from './cluster/batch.js';
import { entriesOf, removeMachines } from './cluster/cleanup.js';
import { acceptRequest, checkBootstrapData } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';

/** Checks every request, then creates the machines side by side. */
export function createMachines(input: CreateMachinesRequest): Promise<MachineList> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('createMachines', input);
    progress.identify(request);
    const names = request.names ?? [];
    progress.set(names.map((name) => ({ name, phase: 'queued' })));
    const joiners = await checkBootstrapData(
      { cluster: request.cluster },
      { requestedAt: workflowInfo().startTime.getTime() },
    );

    const results = await makeAll(
      progress,
      request,
      withJoins(
        names.map((name, index) => ({ name, index })),
        joiners,
      ),
    );
    const machines = results.flatMap(({ value }) => value?.machine ?? []);
    if (machines.length === results.length) return fitMachines(machines, MAX_LIST_BYTES);

    const made = results.flatMap(({ name, value }) =>
      value?.made ? [{ name, only: { incarnation: value.made } }] : [],
    );
    const undone =
      request.onFailure === 'rollback'
        ? await CancellationScope.nonCancellable(() => removeMachines(progress, request, made))
        : [];
    throw batchFailure(
      results,
      names,
      undone.flatMap((result) => entriesOf(result)),
    );
  });
}
