import { CancellationScope, condition } from '@temporalio/workflow';
import type { Phase } from '../../contract/core/workflows.js';
import {
  attributesFor,
  type Child,
  childId,
  type ChildOptions,
  machineProgressSignal,
  type Owner,
} from '../support/children.js';
import { throwIfCancelled } from '../support/failures.js';
import { ParentReporter } from '../support/parent-reporter.js';
import { ProgressTracker } from '../support/progress.js';
import { failedResult, failureBytes, finalProgress, type MachineResult, type Named } from './groups.js';

/** A machine that waits in these phases is waiting for AWS, so starting more machines would only add to the load. */
const FIRST_PHASES: string[] = ['preparing', 'uploading'];

/**
 * Temporal starts children one by one, and backs off from those that wait long for their turn. The groups share this
 * number, but each gets at least one.
 */
const UNCONFIRMED_STARTS = 5;

interface Pace {
  /** How many machines, over all groups, may be in their first phases at once. */
  atOnce: number;
  groups: number;
  /** Runs the machines one by one, and stops at the first that fails. */
  isSerial?: boolean;
  first: Phase;
  last: Phase;
}

/** A workflow's ID holds 255 characters. */
const LONGEST_NAME_IN_ID = 110;

export function childOptionsFor(verb: string, name: string, owner: Owner): ChildOptions {
  const cluster = owner.cluster.name;
  return {
    workflowId: childId(`${verb}/${cluster}/${name.slice(0, LONGEST_NAME_IN_ID)}`),
    words: `${verb.replace(/^./, (first) => first.toUpperCase())} machine ${name} of cluster ${cluster}`,
    attributes: attributesFor(owner, name),
  };
}

/** Runs a child for each of a group's machines. It never fails, even when cancelled: the parent needs to know what became of each. */
export async function runGroup<M extends Named, T>(
  machines: M[],
  pace: Pace,
  start: (machine: M) => Promise<Child<T>>,
): Promise<MachineResult<T>[]> {
  const starting = new Set<string>();
  let unconfirmed = 0;
  const reporter = new ParentReporter(machineProgressSignal, {
    atOnce: 0,
    firstPauseMs: pace.groups * 1000,
    growth: 1.02,
  });
  const progress = new ProgressTracker({
    onChange(report) {
      if (!FIRST_PHASES.includes(report.phase)) starting.delete(report.name);
      reporter.add(report);
    },
  });

  async function runOne(machine: M): Promise<MachineResult<T>> {
    const { name } = machine;
    let result: MachineResult<T>;
    try {
      throwIfCancelled();
      progress.set([{ name, phase: pace.first }]);
      starting.add(name);
      unconfirmed++;
      const child = await start(machine).finally(() => unconfirmed--);
      result = { name, value: await child.result() };
    } catch (error) {
      result = failedResult(name, error, failureBytes(pace.groups));
    }
    progress.set([finalProgress(result, pace.last)]);
    return result;
  }

  const results: Promise<MachineResult<T>>[] = [];
  const window = Math.max(2, Math.ceil(pace.atOnce / pace.groups));
  const hasRoom = (): boolean => starting.size < window && unconfirmed < UNCONFIRMED_STARTS / pace.groups;
  for (const machine of machines) {
    if (!hasRoom()) await CancellationScope.nonCancellable(() => condition(hasRoom));
    results.push(runOne(machine));
    if (pace.isSerial && !(await results.at(-1))?.value) break;
  }
  return Promise.all(results);
}
