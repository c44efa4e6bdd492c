import type { FieldChange } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { fieldChanges, pathsOf } from '../../model/fields.js';
import { forget, type Incarnation } from '../../model/ledger.js';
import { describeLeftBehind } from '../../model/reports.js';
import { type AcceptedCreate, DEFAULT_CLEANUP } from '../../model/requests.js';
import { ofKind } from '../../model/resources.js';
import { findMachineByTags, isReworded, launchInstance } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';
import { cleanUp } from './cleanup.js';
import { recordLaunch } from './launch.js';
import type { MachineLock } from './lock.js';

/** The machine that already has this name, if any, once whatever an earlier workflow left half done is settled. */
export async function findExisting(
  lock: MachineLock,
  request: AcceptedCreate,
  progress: ProgressTracker,
): Promise<Incarnation | undefined> {
  const { ledger } = lock;
  if (ledger.machine?.stage === 'making') await settleInheritedLaunch(lock, ledger.machine);
  if (ledger.machine && !canBeResumed(ledger.machine)) await clearAway(lock, ledger.machine, progress);
  const machine = await recall(lock);
  const mayBeReworded = machine?.stage === 'established' && request.launchDigest !== undefined;
  if (machine && machine.digest !== request.digest && !(mayBeReworded && (await isReworded(request, machine)))) {
    const changes = changesTo(machine, request).filter(({ path }) => !path.startsWith('cluster.'));
    const differs =
      machine.role === request.role
        ? `another spec${changes.length > 0 ? `, which differs in ${pathsOf(changes)}` : ''}`
        : `the role ${machine.role}`;
    throw failure(
      'Conflict',
      `Machine ${request.name} already exists with ${differs}. Apply the change, delete it first, or use another name.`,
    );
  }
  return machine;
}

/** The machine on record or, when Temporal has no memory of one, the live one that EC2's tags tell of. */
export async function recall({ ledger, ref }: MachineLock): Promise<Incarnation | undefined> {
  if (ledger.machine) return ledger.machine;

  const [newest, older] = (await findMachineByTags(ref)).filter(
    ({ incarnation, isEnding }) => !isEnding && !ledger.retired.includes(incarnation.id),
  );
  if (newest?.isSuccessor && older)
    [ledger.machine, ledger.successor] = [
      older.incarnation,
      { ...newest.incarnation, stage: 'making', isFromTags: true },
    ];
  else ledger.machine = newest?.incarnation;
  return ledger.machine;
}

async function settleInheritedLaunch(lock: MachineLock, machine: Incarnation): Promise<void> {
  for (const launch of ofKind(machine.resources, 'launch')) {
    const sent = await launchInstance(lock.ref, launch, {});
    if (sent.outcome === 'made') recordLaunch(machine, launch, sent.value);
    else forget(machine, launch);
  }
}

function canBeResumed({ stage, resources, adoption }: Incarnation): boolean {
  return stage === 'established' || (stage === 'making' && !adoption && ofKind(resources, 'instance').length > 0);
}

async function clearAway(lock: MachineLock, incarnation: Incarnation, progress: ProgressTracker): Promise<void> {
  const { id, wasInUse } = incarnation;
  const tagged = wasInUse ? await findMachineByTags(lock.ref) : [];
  if (tagged.some((found) => found.incarnation.id === id && !found.isEnding)) {
    const message = `A delete of machine ${lock.ref.name} was cut short, and its instance is still up. Delete it first.`;
    throw failure('Conflict', message);
  }
  progress.explain('removing what an earlier workflow left unfinished');
  const { report, stuck } = await cleanUp(lock, { incarnation, isRollback: true }, DEFAULT_CLEANUP, progress);
  if (lock.ledger.machine !== incarnation) return;
  const message = `Machine ${lock.ref.name} is half removed: ${describeLeftBehind(stuck)}. Delete it first.`;
  throw failure('Conflict', message, { cleanup: report });
}

export function changesTo({ applied }: Incarnation, { fields }: AcceptedCreate): FieldChange[] {
  return applied && fields ? fieldChanges(applied.fields, fields) : [];
}
