import { isCancellation } from '@temporalio/workflow';
import { inGroupsOf, namesOf } from '../../contract/core/lists.js';
import type { Phase } from '../../contract/core/workflows.js';
import type { MachineProgress } from '../../contract/schemas/results.js';
import { fitFailure } from '../../model/failure.js';
import type { Failure } from '../../model/messages.js';
import { condenseChunks } from '../../model/reports.js';
import { attributesFor, childId, type Owner, startOwnChild } from '../support/children.js';
import { failureIn, publicFailure } from '../support/failures.js';
import { LONGEST_DETAIL, ProgressTracker } from '../support/progress.js';

// A workflow over many machines hands them to groups, and each group starts a child for each machine. No history
// then grows with more than a hundred machines.

export const GROUP_SIZE = 100;

/** A hundred failures have to fit in their group's result, and all of them in its parent's history. */
export function failureBytes(groups = 1): number {
  return Math.min(12_000, 120_000 / groups);
}

export interface Named {
  name: string;
}

export interface Group<M extends Named> {
  machines: M[];
  /** How many groups run side by side, and so share what may be in flight. */
  groups: number;
}

/** With neither a value nor a cause of failure, the machine's work was cancelled. */
export interface MachineResult<T> {
  name: string;
  value?: T;
  cause?: Failure;
}

export function failedResult(name: string, error: unknown, bytes = failureBytes()): MachineResult<never> {
  if (isCancellation(error)) return { name };
  const cause = failureIn(publicFailure(error));
  if (!cause) throw error;
  const { cleanup } = cause.details;
  if (cleanup) cleanup.resources = condenseChunks(cleanup.resources);
  return { name, cause: fitFailure(cause, bytes) };
}

export function finalProgress({ name, value, cause }: MachineResult<unknown>, success: Phase): MachineProgress {
  return {
    name,
    phase: value ? success : cause ? 'failed' : 'canceled',
    detail: cause?.message.slice(0, LONGEST_DETAIL),
  };
}

export interface RunningGroups<T> {
  groupIds: string[];
  results: Promise<MachineResult<T>[]>;
}

interface Work<M, Shared> {
  machines: M[];
  shared: Shared;
  verb: string;
  success: Phase;
}

/** Returns once every group has started. */
export async function startGroups<M extends Named, Shared extends Owner, T>(
  progress: ProgressTracker,
  type: string,
  { machines, shared, verb, success }: Work<M, Shared>,
): Promise<RunningGroups<T>> {
  progress.set(machines.map(({ name }) => ({ name, phase: 'queued' })));
  const cluster = shared.cluster.name;
  const parts = inGroupsOf(GROUP_SIZE, machines);
  const groups = parts.map((part) => {
    const workflowId = childId(`group/${cluster}`);
    const words = `${verb} ${part.length} of ${machines.length} machines of cluster ${cluster}: ${namesOf(part, 3)}`;
    const started = startOwnChild<(group: Group<M> & Shared) => Promise<MachineResult<T>[]>>(
      type,
      { ...shared, machines: part, groups: parts.length },
      { workflowId, words, attributes: attributesFor(shared) },
    );
    const results = started
      .then((child) => child.result())
      .catch((error: unknown) => part.map(({ name }) => failedResult(name, error)))
      .then((settled: MachineResult<T>[]) => {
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
