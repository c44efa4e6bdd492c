import { isCancellation, startChild, uuid4, type Workflow } from '@temporalio/workflow';
import { inGroupsOf } from '../../contract/lists.js';
import type { MachineProgress } from '../../contract/schemas/results.js';
import type { Phase } from '../../contract/workflows.js';
import type { Failure } from '../../model/messages.js';
import { condenseChunks } from '../../model/reports.js';
import { failureIn, publicFailure } from '../support/failures.js';
import type { ProgressTracker } from '../support/progress.js';
import { summary } from '../support/summary.js';

// A cluster-wide workflow hands its machines to groups, and each group starts a member for each machine. No history
// then grows with more than a hundred machines.

const GROUP_SIZE = 100;

export interface Member {
  name: string;
}

export interface GroupOrder<M extends Member> {
  members: M[];
  /** How many groups run side by side, and so share what may be in flight. */
  groups: number;
}

/** With neither a value nor a refusal, the member was cancelled. */
export interface MemberResult<T> {
  name: string;
  value?: T;
  refusal?: Failure;
}

export function failedResult(name: string, error: unknown): MemberResult<never> {
  if (isCancellation(error)) return { name };
  const refusal = failureIn(publicFailure(error));
  if (!refusal) throw error;
  const { cleanup } = refusal.details;
  if (cleanup) cleanup.resources = condenseChunks(cleanup.resources);
  return { name, refusal };
}

export function finalProgress({ name, value, refusal }: MemberResult<unknown>, success: Phase): MachineProgress {
  return { name, phase: value ? success : refusal ? 'failed' : 'canceled', detail: refusal?.message.slice(0, 300) };
}

export interface Child<Result> {
  result(): Promise<Result>;
}

/** A child that is cancelled, and waited for, when its parent is cancelled; and cancelled when its parent vanishes. */
export async function startOwnChild<Arg, Result>(
  workflow: (arg: Arg) => Promise<Result>,
  arg: Arg,
  { workflowId, words }: { workflowId: string; words: string },
): Promise<Child<Result>> {
  return startChild(workflow as Workflow, {
    workflowId,
    args: [arg],
    staticSummary: summary(words),
    parentClosePolicy: 'REQUEST_CANCEL',
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  });
}

export interface RunningGroups<T> {
  groupIds: string[];
  results: Promise<MemberResult<T>[]>;
}

/** Returns once every group has started. */
export async function startGroups<M extends Member, Common, T>(
  progress: ProgressTracker,
  workflow: (request: GroupOrder<M> & Common) => Promise<MemberResult<T>[]>,
  { members, common, verb, success }: { members: M[]; common: Common; verb: string; success: Phase },
): Promise<RunningGroups<T>> {
  progress.set(members.map(({ name }) => ({ name, phase: 'queued' })));
  const parts = inGroupsOf(GROUP_SIZE, members);
  const groups = parts.map((part) => {
    const workflowId = `millwright/group/${uuid4()}`;
    const request = { ...common, members: part, groups: parts.length };
    const started = startOwnChild(workflow, request, {
      workflowId,
      words: `${verb} ${part.length} of ${members.length} machines`,
    });
    const results = started
      .then((child) => child.result())
      .catch((error: unknown) => part.map(({ name }) => failedResult(name, error)))
      .then((settled: MemberResult<T>[]) => {
        progress.set(settled.map((result) => finalProgress(result, success)));
        return settled;
      });
    return { workflowId, started, results };
  });
  await Promise.allSettled(groups.map(({ started }) => started));
  return {
    groupIds: groups.map(({ workflowId }) => workflowId),
    results: Promise.all(groups.map(({ results }) => results)).then((all) => all.flat()),
  };
}
