import { CancellationScope, CancelledFailure, setHandler, workflowInfo } from '@temporalio/workflow';
import type { CreateMachinesRequest } from '../contract/schemas/requests.js';
import type { CleanupEntry, MachineList, MachineOutcome } from '../contract/schemas/results.js';
import { failure } from '../model/failure.js';
import type { Failure } from '../model/messages.js';
import { abridge, describeLeftBehind, leftBehind } from '../model/reports.js';
import type { AcceptedRequest } from '../model/requests.js';
import { type MemberResult, startGroups } from './cluster/groups.js';
import { deleteMembers, entriesOf } from './cluster/removals.js';
import type { Provisioned } from './create-machine.js';
import { createGroup } from './machine-group.js';
import { acceptRequest, checkBootstrapData } from './support/activities.js';
import { isCancelled } from './support/failures.js';
import { abortSignal, passOnAbort } from './support/messages.js';
import { ProgressTracker } from './support/progress.js';

/** Checks every request, then creates the machines side by side. */
export function createMachines(input: CreateMachinesRequest): Promise<MachineList> {
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const request = await acceptRequest('createMachines', input);
    const names = request.names ?? [];
    progress.identify(request);
    progress.set(names.map((name) => ({ name, phase: 'queued' })));
    await checkBootstrapData({ cluster: request.cluster });

    const results = await createAll(progress, names);
    const machines = results.flatMap(({ value }) => value?.machine ?? []);
    if (machines.length === results.length) return { machines };

    const rolledBack = request.onFailure === 'rollback' ? await rollBack(progress, request, results) : [];
    throw batchFailure(results, rolledBack);
  });
}

async function createAll(progress: ProgressTracker, names: string[]): Promise<MemberResult<Provisioned>[]> {
  const { workflowId, runId, startTime } = workflowInfo();
  const members = names.map((name, index) => ({ name, index }));
  const common = { batch: { workflowId, runId }, requestedAt: startTime.getTime() };
  const { groupIds, results } = await startGroups(progress, createGroup, {
    members,
    common,
    verb: 'Create',
    success: 'ready',
  });
  // Temporal holds any abort that came earlier until this handler is set.
  setHandler(abortSignal, (request) => {
    for (const groupId of groupIds) passOnAbort(groupId, request);
  });
  return results;
}

async function rollBack(
  progress: ProgressTracker,
  request: AcceptedRequest,
  results: MemberResult<Provisioned>[],
): Promise<CleanupEntry[]> {
  const made = results.flatMap(({ name, value }) => (value?.made ? [{ name, only: { incarnation: value.made } }] : []));
  const removed = await CancellationScope.nonCancellable(() => deleteMembers(progress, request, made));
  return removed.flatMap(entriesOf);
}

/** A thousand outcomes have to fit in one payload. */
const LONGEST_MESSAGE = 500;

function batchFailure(results: MemberResult<Provisioned>[], rolledBack: CleanupEntry[]): Error {
  const failed = results.filter(({ value }) => !value);
  const left = leftBehind([
    ...failed.flatMap(({ refusal }) => refusal?.details.cleanup?.resources ?? []),
    ...rolledBack,
  ]);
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
      own.length > 0 && !leftBehind(own).some(({ kind }) => ['instance', 'tags', 'machine'].includes(kind));
    return { name, outcome: isUndone ? 'rolled-back' : value.made ? 'created' : 'existing', machine: value.machine };
  });
  const { type, message, details } = failed[0]?.refusal ?? canceled;
  const inBatch = `machines[${results.findIndex(({ value }) => !value)}]`;
  const problems = details.problems?.map(({ path, message }) => ({
    path: path.startsWith('cluster') ? path : `${inBatch}.${path}`,
    message,
  }));
  const resources = abridge([...new Set([...left, ...rolledBack])]);
  const others = failed.length > 1 ? ` and ${failed.length - 1} more of ${results.length}` : '';
  const headline = `Machine ${failed[0]?.name ?? ''}${others} failed: ${message}`;
  return failure(type, headline + note, { ...details, problems, machines, cleanup: { resources, warnings: [] } });
}
