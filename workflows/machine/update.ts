import { datedBy, type Planned } from '../../model/compare-and-set.js';
import { aborted } from '../../model/failure.js';
import { bothOf } from '../../model/fields.js';
import { privateIpOf } from '../../model/instance.js';
import { type Incarnation, instanceOf } from '../../model/ledger.js';
import { describeLeftBehind } from '../../model/reports.js';
import { type AcceptedCreate, DEFAULT_CLEANUP } from '../../model/requests.js';
import {
  ofKind,
  type Registration,
  REGISTRATION_KINDS,
  registrationKey,
  registrationsFor,
  resourceIds,
} from '../../model/resources.js';
import { Abortable } from '../support/abort.js';
import { moveAddress, prepareUpdate, updateInstance, waitUntilRunning } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';
import { register } from './attach.js';
import { cleanUp, removeSome } from './cleanup.js';
import { loadFromRecordOrTags } from './existing.js';
import { type Creation, MachineLock } from './lock.js';

/** Changes in place what can be: tags, security groups, metadata options, the Elastic IP and balancers. Returns its warnings. */
export function update(
  request: AcceptedCreate,
  step: Planned,
  requestedAt: number,
  progress: ProgressTracker,
): Promise<string[]> {
  return new Abortable(`the update of machine ${request.name}`).run(() =>
    MachineLock.hold(request, { intent: 'create', role: request.role, requestedAt }, async (lock) => {
      progress.enter('updating');
      const incarnation = await loadFromRecordOrTags(lock);
      if (incarnation?.stage !== 'established') throw aborted(`the update of machine ${request.name}`);
      await applyUpdate({ lock, request, progress }, incarnation, step);
      // What a replacement could not remove is tried again, and holds up no later stage of the apply.
      const hasLeftovers = lock.ledger.leftovers.some(({ forgiven }) => !forgiven);
      const stuck = hasLeftovers ? (await cleanUp(lock, { leftovers: true }, DEFAULT_CLEANUP, progress)).stuck : [];
      progress.enter('ready');
      return stuck.length > 0 ? [`left behind ${describeLeftBehind(stuck)}`] : [];
    }),
  );
}

/** Updates the instance. For a machine whose record was lost, it also records what the tags could not tell. */
export async function applyUpdate(creation: Creation, incarnation: Incarnation, step: Planned = {}): Promise<void> {
  const { lock, request } = creation;
  const { generation, ready, attaches, ...change } = await prepareUpdate(request, incarnation, step);
  const { fields, digest, cluster, drainTimeouts } = request;
  if (ready) {
    incarnation.ready = ready;
    for (const instance of ofKind(incarnation.resources, 'instance'))
      instance.keptVolumeIds = ready.machine.keptVolumeIds;
  }

  Object.assign(incarnation, { generation, isHalfUpdated: true }, datedBy(incarnation, lock.requestedAt));
  incarnation.applied = { fields: change.fields, settings: bothOf(change.before, change.after) };
  await updateInstance({ ...lock.ref, ...lock.writeAhead() }, incarnation, change);
  if (attaches) await attachAgain(creation, incarnation);
  await changeBalancers(creation, incarnation);
  Object.assign(incarnation, {
    digest,
    cluster,
    drainTimeouts,
    applied: { fields, settings: change.after },
    isShared: true,
  });
  delete incarnation.isHalfUpdated;
  await lock.keepForHealing(incarnation, request);
}

/** Takes the machine's Elastic IP back from wherever it is. */
async function attachAgain({ lock, request, progress }: Creation, incarnation: Incarnation): Promise<void> {
  const [[address], instance] = [ofKind(incarnation.resources, 'address'), instanceOf(incarnation)];
  if (!address || !instance) return;
  progress.enter('attaching', 'attaching the Elastic IP');
  const deadline = Date.now() + request.readyMs;
  const publicIp = await moveAddress(lock.ref, address, { instanceId: instance.id, token: address.token }, deadline);
  const machine = await waitUntilRunning(lock.ref, instance, { deadline, isEstablished: true, publicIp });
  incarnation.ready = { machine: { ...machine, warnings: incarnation.warnings }, at: Date.now() };
}

/** Registers with the new balancers before it leaves the old ones, so that the machine is never out of service. */
async function changeBalancers(creation: Creation, incarnation: Incarnation): Promise<void> {
  const { lock, request, progress } = creation;
  const wanted = registrationsFor(
    request.cluster,
    request.role,
    instanceOf(incarnation)?.id ?? '',
    privateIpOf(incarnation.ready?.machine),
  );
  const isKept = (registration: Registration): boolean =>
    wanted.some((other) => registrationKey(other) === registrationKey(registration));
  await register(creation, incarnation, wanted, Date.now() + request.readyMs);

  const dropped = ofKind(incarnation.resources, ...REGISTRATION_KINDS).filter((registration) => !isKept(registration));
  if (dropped.length === 0) return;
  await removeSome(lock, incarnation, dropped, DEFAULT_CLEANUP, progress);
  // A target with no port means the group's own port, so deregistering one spelling can undo registering the other.
  const inSameGroups = wanted.filter((one) => dropped.some((other) => resourceIds(other)[0] === resourceIds(one)[0]));
  await register(creation, incarnation, inSameGroups, Date.now() + request.readyMs);
}
