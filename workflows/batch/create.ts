import { CancellationScope, CancelledFailure, condition, setHandler } from '@temporalio/workflow';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import type { CreateMachinesRequest } from '../../contract/schemas/requests.js';
import type { CleanupEntry, MachineList, MachineOutcome } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { Joiners } from '../../model/launch.js';
import type { Abort, Failure } from '../../model/messages.js';
import { abridge, describeLeftBehind, fitMachines, leftBehind } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import type { Changed } from '../machine/replace.js';
import { admitBatch, describeMachines, saveBeforeChange } from '../support/activities.js';
import { abortSignal, passOnAbort } from '../support/children.js';
import { isCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest, startTime, thisRun } from '../support/request.js';
import type { GroupCreation, MachineToMake } from './create-group.js';
import { entriesOf, removeMachines } from './delete.js';
import { type MachineResult, startGroups } from './groups.js';

/** Checks every request, then creates the machines side by side. */
export function createMachines(input: CreateMachinesRequest): Promise<MachineList> {
  let hasFailure = false;
  const progress = new ProgressTracker({ onChange: ({ phase }) => (hasFailure ||= phase === 'failed') });

  async function createAll(request: AcceptedRequest): Promise<MachineList> {
    const { cluster, names = [], onFailure } = request;
    progress.set(names.map((name) => ({ name, phase: 'queued' })));
    const joiners = await admitBatch({ cluster }, { requestedAt: startTime() });
    if (joiners.savesFor?.length) await saveBeforeChange({ cluster }, { what: 'a create', joining: joiners.savesFor });
    const mustStop = (): boolean => hasFailure && onFailure === 'rollback';
    const toMake = names.map((name, index) => ({ name, index }));
    const results = await makeAll(progress, request, toMake, { joiners, mustStop });

    const machines = results.flatMap(({ value }) => value?.machine ?? []);
    if (machines.length === results.length) return fitMachines(machines, MAX_LIST_BYTES);
    if (onFailure === 'keep') throw batchFailure(results, names);
    const removed = await CancellationScope.nonCancellable(() => rollBackAll(progress, request, results, mustStop()));
    throw batchFailure(results, names, removed);
  }
  return runRequest('createMachines', input, createAll, progress);
}

/** Removes the machines that the batch has made, and corrects the results of those that it stopped. Returns what it removed. */
async function rollBackAll(
  progress: ProgressTracker,
  request: AcceptedRequest,
  results: MachineResult<Changed>[],
  hasStoppedOthers: boolean,
): Promise<CleanupEntry[]> {
  const { cluster } = request;
  const made = results.flatMap(({ name, value }) => (value?.made ? [{ name, only: { incarnation: value.made } }] : []));
  const entries = (await removeMachines(progress, request, made)).flatMap((result) => entriesOf(result));

  // A machine that the batch itself stopped did not fail. It has undone its own work, or it existed before.
  const hasOwnFault = results.some(({ cause }) => cause && cause.type !== 'Aborted');
  const stopped = hasStoppedOthers && hasOwnFault ? results.filter(({ cause }) => cause?.type === 'Aborted') : [];
  if (stopped.length === 0) return entries;
  const stoppedNames = stopped.map(({ name }) => name);
  progress.set(stoppedNames.map((name) => ({ name, phase: 'canceled' })));
  const listed = await describeMachines({ cluster }, stoppedNames).catch(() => undefined);
  if (!listed) return entries;
  for (const result of stopped) {
    entries.push(...(result.cause?.details.cleanup?.resources ?? []));
    result.value = { machine: listed.machines.find(({ name, instanceId }) => name === result.name && instanceId) };
  }
  return entries;
}

export interface BatchOptions {
  /** The first word of each group's summary in the web UI. */
  verb?: string;
  joiners?: Joiners;
  isSerial?: boolean;
  /** Once this is true, the machines that are not finished are told to stop. */
  mustStop?: () => boolean;
}

/** Creates machines of the calling workflow's request, or updates or replaces those that come with a step. */
export async function makeAll(
  progress: ProgressTracker,
  request: AcceptedRequest,
  toMake: MachineToMake[],
  { verb = 'Create', joiners, isSerial = false, mustStop = () => false }: BatchOptions,
): Promise<MachineResult<Changed>[]> {
  const joining = joiners && new Set(joiners.machines);
  const machines = toMake.map((machine) => ({ ...machine, joins: joining?.has(machine.name) }));
  const { cluster, searchable, rollout } = request;
  const owner = { cluster: { name: cluster.name }, searchable };
  const shared = { ...owner, batch: thisRun(), requestedAt: startTime(), rollout, isSerial };
  const work = { machines, shared, verb, success: 'ready' as const };
  const { groupIds, results } = await startGroups<MachineToMake, GroupCreation, Changed>(progress, 'createGroup', work);

  const stopAll = (abort: Abort): void => {
    for (const groupId of groupIds) passOnAbort(groupId, abort);
  };
  // Temporal holds any abort that came earlier until this handler is set.
  setHandler(abortSignal, stopAll);
  const { cleanupMs } = request.cleanupOptions;
  void CancellationScope.nonCancellable(() => condition(mustStop)).then(() => stopAll({ cleanupMs }));
  return results;
}

/** A thousand outcomes have to fit in one payload. */
const LONGEST_MESSAGE = 500;

/** The first failure, with what became of each machine. `names` are the request's, in its order. */
export function batchFailure(
  results: MachineResult<Changed>[],
  names: string[],
  rolledBack: CleanupEntry[] = [],
): Error {
  const failed = results.filter(({ value }) => !value);
  const cleaned = [...failed.flatMap(({ cause }) => cause?.details.cleanup?.resources ?? []), ...rolledBack];
  const left = leftBehind(cleaned);
  const note = left.length > 0 ? ` Left behind: ${describeLeftBehind(left)}.` : '';
  if (isCancelled()) return new CancelledFailure(`Canceled.${note}`);

  const canceled: Failure = { type: 'Aborted', message: 'Its create was canceled.', details: {} };
  const machines = results.map(({ name, value, cause = canceled }): MachineOutcome => {
    if (!value)
      return {
        name,
        outcome: 'failed',
        failure: { type: cause.type, message: cause.message.slice(0, LONGEST_MESSAGE) },
      };
    const own = rolledBack.filter(({ machine }) => machine === name);
    const isUndone =
      (own.length > 0 || !value.machine) &&
      !leftBehind(own).some(({ kind }) => ['instance', 'tags', 'machine'].includes(kind));
    const isOurs = value.made !== undefined || own.length > 0;
    return { name, outcome: isUndone ? 'rolled-back' : isOurs ? 'created' : 'existing', machine: value.machine };
  });
  const { type, message, details } = failed[0]?.cause ?? canceled;
  const inBatch = `machines[${names.indexOf(failed[0]?.name ?? '')}]`;
  const problems = details.problems?.map(({ path, message }) => ({
    path: path.startsWith('cluster') ? path : `${inBatch}.${path}`,
    message,
  }));
  const resources = abridge([...new Set([...left, ...cleaned])]);
  const others = failed.length > 1 ? ` and ${failed.length - 1} more of ${results.length}` : '';
  const headline = `Machine ${failed[0]?.name ?? ''}${others} failed: ${message}`;
  return failure(type, headline + note, { ...details, problems, machines, cleanup: { resources, warnings: [] } });
}
