import { CancellationScope, CancelledFailure, condition, setHandler, workflowInfo } from '@temporalio/workflow';
import type { CleanupEntry, MachineOutcome } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { Joiners } from '../../model/launch.js';
import type { Abort, Failure } from '../../model/messages.js';
import { abridge, describeLeftBehind, leftBehind } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import type { GroupCreation, MachineToMake } from '../internal/create-group.js';
import type { Provisioned } from '../machine/create.js';
import { attributesFor } from '../support/children.js';
import { isCancelled } from '../support/failures.js';
import { abortSignal, passOnAbort } from '../support/messages.js';
import { ProgressTracker } from '../support/progress.js';
import { type MachineResult, startGroups } from './groups.js';

/** Creates machines of the calling workflow's request, or takes the steps that they come with. It stops them once `isLost`. */
export async function makeAll(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: MachineToMake[],
  { verb = 'Create', isSerial = false, isLost = (): boolean => false } = {},
): Promise<MachineResult<Partial<Provisioned>>[]> {
  const { workflowId, runId, startTime } = workflowInfo();
  const attributes = attributesFor(request);
  const shared = {
    batch: { workflowId, runId },
    requestedAt: startTime.getTime(),
    attributes,
    rollout: request.rollout,
    isSerial,
  };
  const { groupIds, results } = await startGroups<MachineToMake, GroupCreation, Partial<Provisioned>>(
    progress,
    'createGroup',
    { machines, shared, verb, success: 'ready', attributes },
  );
  // Temporal holds any abort that came earlier until this handler is set.
  const stopAll = (abort: Abort): void => {
    for (const groupId of groupIds) passOnAbort(groupId, abort);
  };
  setHandler(abortSignal, stopAll);
  void CancellationScope.nonCancellable(() => condition(isLost)).then(() =>
    stopAll({ cleanupMs: request.removal.cleanupMs }),
  );
  return results;
}

/** A thousand outcomes have to fit in one payload. */
const LONGEST_MESSAGE = 500;

/** The first failure, with what became of each machine. `names` are the request's, in its order. */
export function batchFailure(
  results: MachineResult<Partial<Provisioned>>[],
  names: string[],
  rolledBack: CleanupEntry[] = [],
): Error {
  const failed = results.filter(({ value }) => !value);
  const cleaned = [...failed.flatMap(({ refusal }) => refusal?.details.cleanup?.resources ?? []), ...rolledBack];
  const left = leftBehind(cleaned);
  const note = left.length > 0 ? ` Left behind: ${describeLeftBehind(left)}.` : '';
  if (isCancelled()) return new CancelledFailure(`Canceled.${note}`);

  const canceled: Failure = { type: 'Aborted', message: 'Its create was canceled.', details: {} };
  const machines = results.map(({ name, value, refusal = canceled }): MachineOutcome => {
    if (!value)
      return {
        name,
        outcome: 'failed',
        failure: { type: refusal.type, message: refusal.message.slice(0, LONGEST_MESSAGE) },
      };
    const own = rolledBack.filter(({ machine }) => machine === name);
    const isUndone =
      (own.length > 0 || !value.machine) &&
      !leftBehind(own).some(({ kind }) => ['instance', 'tags', 'machine'].includes(kind));
    const isOurs = value.made !== undefined || own.length > 0;
    return { name, outcome: isUndone ? 'rolled-back' : isOurs ? 'created' : 'existing', machine: value.machine };
  });
  const { type, message, details } = failed[0]?.refusal ?? canceled;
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

/** Tells each machine whether it comes to a running cluster. Before 0.3.0, a check of the data did not say. */
export function withJoins(machines: MachineToMake[], joiners: Joiners | undefined): MachineToMake[] {
  const names = joiners && new Set(joiners.machines);
  return machines.map((machine) => ({ ...machine, joins: names?.has(machine.name) }));
}
