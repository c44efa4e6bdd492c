import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import { cleanupIncomplete } from '../../model/failure.js';
import { forget, type Incarnation, instanceOf, type Leftover, type MachineRef, retire } from '../../model/ledger.js';
import { describeLeftBehind, leftBehind } from '../../model/reports.js';
import type { CleanupOptions } from '../../model/requests.js';
import { isBestEffort, keptVolumeEntries, ofKind, REGISTRATION_KINDS, type Resource } from '../../model/resources.js';
import { registerAgain } from '../support/keep.js';
import { ProgressTracker } from '../support/progress.js';
import type { MachineLock } from './lock.js';
import { remains, type Removed, tearDown } from './teardown.js';

const FORGIVEN_TO_REMEMBER = 20;

export interface Cleanup {
  report: CleanupReport;
  /** What was left behind and fails the delete, because best effort does not cover it. */
  stuck: CleanupEntry[];
  awsCode?: string;
}

export interface CleanupScope {
  incarnation?: Incarnation;
  /** Spares an instance that was adopted. */
  isRollback?: boolean;
  leftovers?: boolean;
}

/** Tears down what the ledger lists, and leaves in the ledger what could not be removed. */
export async function cleanUp(
  lock: MachineLock,
  scope: CleanupScope,
  options: CleanupOptions,
  progress: ProgressTracker,
): Promise<Cleanup> {
  const { ledger, ref } = lock;
  const { incarnation, isRollback } = scope;
  const wasEstablished = incarnation?.stage === 'established' && !isRollback;
  if (incarnation) {
    const { adoption, stage } = incarnation;
    if (adoption && stage !== 'removing' && !wasEstablished)
      incarnation.resources = adoption.keys.length > 0 ? [adoption] : [];
    incarnation.wasInUse ||= stage === 'established';
    incarnation.stage = 'removing';
    await lock.save();
  }

  const earlier = scope.leftovers ? ledger.leftovers.splice(0) : [];
  const earlierOf = (resource: Resource): Leftover | undefined =>
    earlier.find((leftover) => leftover.resource === resource);
  const isExcused = (resource: Resource): boolean =>
    isBestEffort(ref.cluster, resource.kind) || earlierOf(resource)?.forgiven === true;
  const resources = [...(incarnation?.resources ?? []), ...earlier.map(({ resource }) => resource)];
  let removed = await tearDown(ref, resources, options, progress);

  const remaining = removed.filter(remains);
  const survivors = remaining.filter(({ resource }) => resource.kind === 'instance' || resource.kind === 'launch');
  const kept = survivors.length > 0 ? remaining.filter(({ resource }) => !earlierOf(resource)) : [];
  if (incarnation && survivors.length > 0) {
    const isUntouched = wasEstablished && survivors.every((survivor) => survivor.isUntouched);
    keepMachine(incarnation, kept, isUntouched);
    if (isUntouched && options.rejoinsIfRefused) removed = await rejoinBalancers(ref, incarnation, removed);
  } else if (incarnation) {
    const tried = removed.map(({ resource }) => resource);
    retire(ledger, incarnation, ofKind(tried, 'instance'));
  }
  ledger.leftovers = withLeftovers(
    ledger.leftovers,
    remaining.filter((result) => !kept.includes(result)),
    isExcused,
  );
  return summarize(ref, removed, isExcused);
}

/** A machine that AWS refused to terminate is as alive as before, though a create has to attach it again. */
function keepMachine(machine: Incarnation, remaining: Removed[], isUntouched: boolean): void {
  machine.resources = remaining.map(({ resource }) => resource);
  machine.ready = undefined;
  if (isUntouched) machine.stage = 'established';
}

/** Registers a master again with the balancers that it has just left. Returns what is still removed. */
async function rejoinBalancers(ref: MachineRef, machine: Incarnation, removed: Removed[]): Promise<Removed[]> {
  const gone = removed.filter((result) => !remains(result)).map(({ resource }) => resource);
  const left = ofKind(gone, ...REGISTRATION_KINDS).filter(({ instanceId }) => instanceId === instanceOf(machine)?.id);
  machine.resources.push(...left);
  await registerAgain(ref, left);
  return removed.filter(({ resource }) => !left.some((registration) => registration === resource));
}

function withLeftovers(
  earlier: Leftover[],
  remaining: Removed[],
  isExcused: (resource: Resource) => boolean,
): Leftover[] {
  // A balancer drops a terminated instance by itself, so a failed deregistration is reported once and then forgiven.
  const leftovers = [
    ...earlier,
    ...remaining.map(({ resource }) => ({
      resource,
      forgiven: isExcused(resource) || resource.kind.endsWith('target'),
    })),
  ];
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
  const keptIds = removed
    .filter((result) => !remains(result))
    .flatMap(({ resource, keptVolumeIds }) => keptVolumeIds ?? ofKind([resource], 'instance')[0]?.keptVolumeIds ?? []);
  const volumes = keptVolumeEntries(keptIds).map((entry) => ({ ...entry, machine: name }));
  const excused = [...leftBehind(entriesOf(remaining.filter(({ resource }) => isExcused(resource)))), ...volumes];
  const stuck = remaining.filter(({ resource }) => !isExcused(resource));
  return {
    report: {
      resources: [...entriesOf(removed), ...volumes],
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

/** Removes some of a live incarnation's resources, and fails if any of them stays. */
export async function removeSome(
  { ref }: MachineLock,
  incarnation: Incarnation,
  resources: Resource[],
  options: CleanupOptions,
  progress: ProgressTracker,
): Promise<CleanupReport> {
  const removed = await tearDown(ref, resources, options, progress);
  for (const { resource } of removed.filter((result) => !remains(result))) forget(incarnation, resource);
  return reportOrFail(summarize(ref, removed, () => false));
}
