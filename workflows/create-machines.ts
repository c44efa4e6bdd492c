import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import { MAX_LIST_BYTES } from '../contract/limits.js';
import type { CreateMachinesRequest } from '../contract/schemas/requests.js';
import type { CleanupEntry, MachineList } from '../contract/schemas/results.js';
import { fitMachines } from '../model/reports.js';
import type { AcceptedRequest } from '../model/requests.js';
import { batchFailure, makeAll, withJoins } from './cluster/batch.js';
import { entriesOf, removeMachines } from './cluster/cleanup.js';
import type { MachineResult } from './cluster/groups.js';
import type { Provisioned } from './machine/create.js';
import { acceptRequest, checkBootstrapData, describeMachines } from './support/activities.js';
import { ProgressTracker } from './support/progress.js';
import { isMarked, markRelease } from './support/release.js';

/** Checks every request, then creates the machines side by side. */
export function createMachines(input: CreateMachinesRequest): Promise<MachineList> {
  markRelease();
  let firstToFail: string | undefined;
  const progress = new ProgressTracker({
    onChange({ name, phase }) {
      if (phase === 'failed') firstToFail ??= name;
    },
  });
  return progress.track(async () => {
    const request = await acceptRequest('createMachines', input);
    progress.identify(request);
    const { cluster, names = [], onFailure } = request;
    progress.set(names.map((name) => ({ name, phase: 'queued' })));
    const joiners = await checkBootstrapData({ cluster }, { requestedAt: workflowInfo().startTime.getTime() });

    const isLost = (): boolean => isMarked() && onFailure === 'rollback' && firstToFail !== undefined;
    const toMake = withJoins(
      names.map((name, index) => ({ name, index })),
      joiners,
    );
    const results = await makeAll(progress, request, toMake, { isLost });
    const machines = results.flatMap(({ value }) => value?.machine ?? []);
    if (machines.length === results.length) return fitMachines(machines, MAX_LIST_BYTES);
    if (onFailure === 'keep') throw batchFailure(results, names);
    throw await CancellationScope.nonCancellable(() => rollBackAll(progress, request, results, isLost())).then(
      ({ outcomes, entries }) => batchFailure(outcomes, names, entries),
    );
  });
}

type Outcome = MachineResult<Partial<Provisioned>>;

/** Removes what the batch has made. A machine that it stopped has undone its own work, and did not fail. */
async function rollBackAll(
  progress: ProgressTracker,
  request: AcceptedRequest,
  results: Outcome[],
  hasStoppedSome: boolean,
): Promise<{ outcomes: Outcome[]; entries: CleanupEntry[] }> {
  const made = results.flatMap(({ name, value }) => (value?.made ? [{ name, only: { incarnation: value.made } }] : []));
  const entries = (await removeMachines(progress, request, made)).flatMap((result) => entriesOf(result));

  const hasOwnFault = results.some(({ refusal }) => refusal && refusal.type !== 'Aborted');
  const stopped = results.filter(({ refusal }) => hasStoppedSome && hasOwnFault && refusal?.type === 'Aborted');
  if (stopped.length === 0) return { outcomes: results, entries };

  progress.set(stopped.map(({ name }) => ({ name, phase: 'canceled' })));
  const listing = describeMachines(
    { cluster: request.cluster },
    stopped.map(({ name }) => name),
  );
  const existing = await listing.then(
    ({ machines }) => machines,
    () => undefined,
  );
  const outcomeOf = (result: Outcome): Outcome =>
    existing && stopped.includes(result)
      ? {
          name: result.name,
          value: { machine: existing.find(({ name, instanceId }) => name === result.name && instanceId) },
        }
      : result;
  return {
    outcomes: results.map(outcomeOf),
    entries: [...entries, ...stopped.flatMap(({ refusal }) => (existing && refusal?.details.cleanup?.resources) ?? [])],
  };
}
