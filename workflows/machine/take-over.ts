import { failure } from '../../model/failure.js';
import type { Incarnation } from '../../model/ledger.js';
import { describeLeftBehind } from '../../model/reports.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { ofKind } from '../../model/resources.js';
import { findMachineByTags, launchInstance } from '../support/activities.js';
import { recordLaunch } from './launch.js';
import { forget, type MachineLock } from './lock.js';
import { DEFAULT_REMOVAL, removeRecorded } from './removal.js';
import type { MachineStatus } from './status.js';

/** The machine that already has this name, if any, once whatever an earlier workflow left half done is settled. */
export async function findExisting(
  lock: MachineLock,
  request: AcceptedCreate,
  status: MachineStatus,
): Promise<Incarnation | undefined> {
  const { ledger } = lock;
  if (ledger.machine?.stage === 'making') await settleInheritedLaunch(lock, ledger.machine);
  if (ledger.machine && !canBeResumed(ledger.machine)) await clearAway(lock, ledger.machine, status);
  const machine = await recall(lock);
  if (machine && machine.digest !== request.digest) {
    const differs = machine.role === request.role ? 'another spec' : `the role ${machine.role}`;
    throw failure(
      'Conflict',
      `Machine ${request.name} already exists with ${differs}. Delete it first, or use another name.`,
    );
  }
  return machine;
}

/** The machine on record or, when Temporal has no memory of one, the live one that EC2's tags tell of. */
export async function recall({ ledger, ref }: MachineLock): Promise<Incarnation | undefined> {
  ledger.machine ??= (await findMachineByTags(ref)).find(
    ({ incarnation, isEnding }) => !isEnding && !ledger.retired.includes(incarnation.id),
  )?.incarnation;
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

async function clearAway(lock: MachineLock, { id, wasInUse }: Incarnation, status: MachineStatus): Promise<void> {
  const tagged = wasInUse ? await findMachineByTags(lock.ref) : [];
  if (tagged.some(({ incarnation, isEnding }) => incarnation.id === id && !isEnding)) {
    const message = `A delete of machine ${lock.ref.name} was cut short, and its instance is still up. Delete it first.`;
    throw failure('Conflict', message);
  }
  status.explain('removing what an earlier workflow left unfinished');
  const { report, stuck } = await removeRecorded(lock, { machine: 'rollback' }, DEFAULT_REMOVAL, status);
  if (!lock.ledger.machine) return;
  const message = `Machine ${lock.ref.name} is half removed: ${describeLeftBehind(stuck)}. Delete it first.`;
  throw failure('Conflict', message, { cleanup: report });
}
