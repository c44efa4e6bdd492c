import { DEFAULT_CLEANUP_MS } from '../../contract/limits.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import type { Incarnation, Leftover, MachineRef } from '../../model/ledger.js';
import { describeLeftBehind, leftBehind } from '../../model/reports.js';
import type { CleanupOptions } from '../../model/requests.js';
import { isBestEffort, ofKind, type Resource } from '../../model/resources.js';
import { cleanupIncomplete } from '../support/failures.js';
import type { MachineLock } from './lock.js';
import type { MachineStatus } from './status.js';
import { remains, type Removed, tearDown } from './teardown.js';

export const DEFAULT_REMOVAL: CleanupOptions = { force: false, drainMs: 0, cleanupMs: DEFAULT_CLEANUP_MS };

const FORGIVEN_TO_REMEMBER = 20;

export interface Cleanup {
  report: CleanupReport;
  /** What was left behind and is not excused. */
  stuck: CleanupEntry[];
  awsCode?: string;
}

export interface RemovalScope {
  /** `rollback` spares an instance that was adopted. */
  machine: 'delete' | 'rollback' | 'keep';
  leftovers?: boolean;
}

/** Tears down what the ledger lists, and leaves in the ledger what could not be removed. */
export async function removeRecorded(
  lock: MachineLock,
  scope: RemovalScope,
  options: CleanupOptions,
  status: MachineStatus,
): Promise<Cleanup> {
  const { ledger, ref } = lock;
  const machine = scope.machine === 'keep' ? undefined : ledger.machine;
  const wasEstablished = machine?.stage === 'established' && scope.machine === 'delete';
  if (machine) {
    if (machine.adoption && machine.stage !== 'removing' && !wasEstablished) {
      machine.resources = machine.adoption.keys.length > 0 ? [machine.adoption] : [];
    }
    machine.wasInUse ||= machine.stage === 'established';
    machine.stage = 'removing';
    await lock.save();
  }

  const earlier = scope.leftovers ? ledger.leftovers.splice(0) : [];
  const earlierOf = (resource: Resource): Leftover | undefined =>
    earlier.find((leftover) => leftover.resource === resource);
  const isExcused = (resource: Resource): boolean =>
    isBestEffort(ref.cluster, resource.kind) || earlierOf(resource)?.forgiven === true;
  const resources = [...(machine?.resources ?? []), ...earlier.map(({ resource }) => resource)];
  const removed = await tearDown(ref, resources, options, status);

  const remaining = removed.filter(remains);
  const survivors = remaining.filter(({ resource }) => resource.kind === 'instance' || resource.kind === 'launch');
  const kept = survivors.length > 0 ? remaining.filter(({ resource }) => !earlierOf(resource)) : [];
  if (machine && survivors.length > 0) {
    keepMachine(machine, kept, wasEstablished && survivors.every(({ isUntouched }) => isUntouched));
  } else if (machine) {
    lock.retire([machine.id, ...ofKind(resources, 'instance').map(({ incarnation }) => incarnation)]);
  }
  const leftovers = remaining
    .filter((result) => !kept.includes(result))
    // A balancer drops a terminated instance by itself, so one failure is enough to tell of.
    .map(({ resource }) => ({ resource, forgiven: isExcused(resource) || resource.kind.endsWith('target') }));
  ledger.leftovers = withFewForgiven([...ledger.leftovers, ...leftovers]);
  return summarize(ref, removed, isExcused);
}

/** A machine that AWS refused to terminate is as alive as before, though a create has to attach it again. */
function keepMachine(machine: Incarnation, remaining: Removed[], isUntouched: boolean): void {
  machine.resources = remaining.map(({ resource }) => resource);
  machine.ready = undefined;
  if (isUntouched) machine.stage = 'established';
}

function withFewForgiven(leftovers: Leftover[]): Leftover[] {
  const recent = leftovers.filter(({ forgiven }) => forgiven).slice(-FORGIVEN_TO_REMEMBER);
  return leftovers.filter((leftover) => !leftover.forgiven || recent.includes(leftover));
}

export function summarize(
  { name }: MachineRef,
  removed: Removed[],
  isExcused: (resource: Resource) => boolean,
): Cleanup {
  const entriesOf = (results: Removed[]): CleanupEntry[] =>
    results.flatMap(({ entries }) => entries.map((entry) => ({ ...entry, machine: name })));
  const remaining = removed.filter(remains);
  const excused = leftBehind(entriesOf(remaining.filter(({ resource }) => isExcused(resource))));
  const stuck = remaining.filter(({ resource }) => !isExcused(resource));
  return {
    report: {
      resources: entriesOf(removed),
      warnings: excused.length > 0 ? [`left behind ${describeLeftBehind(excused)}`] : [],
    },
    stuck: leftBehind(entriesOf(stuck)),
    awsCode: stuck[0]?.awsCode,
  };
}

export function reportOrFail({ report, stuck, awsCode }: Cleanup): CleanupReport {
  if (stuck.length > 0) throw cleanupIncomplete(stuck, report, awsCode);
  return report;
}
