import type { FieldChange } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { adoptedSettings, fieldChanges, pathsOf } from '../../model/fields.js';
import { liveIncarnations } from '../../model/inventory.js';
import { forget, type Incarnation } from '../../model/ledger.js';
import { describeLeftBehind } from '../../model/reports.js';
import { type AcceptedCreate, DEFAULT_CLEANUP } from '../../model/requests.js';
import { type AdoptionTags, ofKind } from '../../model/resources.js';
import {
  findMachineByTags,
  inspectForAdoption,
  isReworded,
  launchInstance,
  reserveInstance,
  tagInstance,
} from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';
import { cleanUp } from './cleanup.js';
import { recordLaunch } from './launch.js';
import { beginIncarnation, type Creation, type MachineLock } from './lock.js';

/** Returns the incarnation that a create carries on with, or nothing if it has to launch one. */
export async function resumeOrAdopt(creation: Creation): Promise<Incarnation | undefined> {
  const { adopts } = creation.request;
  return (await resumeOrClearExisting(creation)) ?? (adopts ? await adoptInstance(creation, adopts) : undefined);
}

/** Returns the machine that already has this name. What an earlier workflow left half made is resumed or removed first. */
async function resumeOrClearExisting({ lock, request, progress }: Creation): Promise<Incarnation | undefined> {
  const { ledger } = lock;
  if (ledger.machine?.stage === 'making') await settleInheritedLaunch(lock, ledger.machine);
  if (ledger.machine && !canBeResumed(ledger.machine)) await removeUnfinished(lock, ledger.machine, progress);
  const machine = await loadFromRecordOrTags(lock);
  const mayBeReworded = machine?.stage === 'established';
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

/** Returns the machine on record. With none, it searches EC2 by tags and enters what it finds in the ledger. */
export async function loadFromRecordOrTags({ ledger, ref, tagged }: MachineLock): Promise<Incarnation | undefined> {
  if (ledger.machine) return ledger.machine;

  const { machine, successor } = liveIncarnations(tagged ?? (await findMachineByTags(ref)), ledger);
  ledger.machine = machine;
  if (successor) ledger.successor = { ...successor, stage: 'making', isFromTags: true };
  return ledger.machine;
}

export async function settleInheritedLaunch(lock: MachineLock, machine: Incarnation): Promise<void> {
  for (const launch of ofKind(machine.resources, 'launch')) {
    const sent = await launchInstance(lock.ref, launch, {});
    if (sent.outcome === 'made') recordLaunch(machine, launch, sent.value);
    else forget(machine, launch);
  }
}

function canBeResumed({ stage, resources, adoption }: Incarnation): boolean {
  return stage === 'established' || (stage === 'making' && !adoption && ofKind(resources, 'instance').length > 0);
}

async function removeUnfinished(lock: MachineLock, incarnation: Incarnation, progress: ProgressTracker): Promise<void> {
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
  return applied ? fieldChanges(applied.fields, fields) : [];
}

/** Takes over a running instance, by adding the tags that it lacks. */
async function adoptInstance(creation: Creation, instanceId: string): Promise<Incarnation> {
  const { lock, request } = creation;
  const { tags, launchedAt, warnings } = await inspectForAdoption(request);
  const incarnation = beginIncarnation(creation, adoptedSettings(request, Object.keys(tags)), warnings);

  // With no keys yet, a rollback touches nothing: the instance may turn out to be another machine's.
  const adoption: AdoptionTags = { kind: 'tags', instanceId, incarnation: incarnation.id, keys: [] };
  incarnation.adoption = adoption;
  incarnation.resources.push({ kind: 'instance', id: instanceId, incarnation: incarnation.id, launchedAt });
  await lock.save();
  await reserveInstance(lock.ref, instanceId);

  adoption.keys = Object.keys(tags);
  await lock.make(incarnation, adoption, async (ahead) => {
    const sent = await tagInstance({ ...lock.ref, ...ahead }, instanceId, tags);
    if (sent.outcome !== 'made') adoption.keys = [];
    return sent;
  });
  // From here on a delete terminates the instance, and its tags stay on it.
  forget(incarnation, adoption);
  return incarnation;
}
