import type { CleanupReport, Machine } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import type { Removal } from '../../model/removal.js';
import { type AcceptedCreate, type CleanupOptions, DEFAULT_CLEANUP } from '../../model/requests.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import { clientToken } from '../../model/tags.js';
import { Abortable } from '../support/abort.js';
import { moveAddress, waitUntilRunning } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { prepareRemoval, removeGuarded, runAfterDelete } from '../support/guard.js';
import type { RolloutContext } from '../support/hooks.js';
import { gateOf } from './attach.js';
import { cleanUp, removeSome, reportOrFail } from './cleanup.js';
import { changesTo } from './existing.js';
import { MachineLock } from './lock.js';

/** What the steps that pass a name from one incarnation to the next share. */
export interface Succession extends RolloutContext {
  lock: MachineLock;
  abortable: Abortable;
  /** Set once the hooks have run for an old instance that was lost. It holds the failure of `afterDelete`, if any. */
  lostWarnings?: string[];
  /** The nodes that the same apply replaces later, if the hooks have yet to be told. */
  outdated?: string[];
}

/**
 * Runs the delete hooks for a dead instance before its successor launches. etcd takes no new member while it has a dead
 * one, and a lost machine's Node would clash with the next instance that gets its address.
 */
export async function runHooksForDead(succession: Succession, removal: Removal): Promise<void> {
  const { machines } = await prepareRemoval(succession, removal);
  if (removal.reason === 'lost') succession.lostWarnings = await runAfterDelete(succession, machines);
}

export function inheritsAddress(request: AcceptedCreate, old: Incarnation): boolean {
  const isSamePool = !changesTo(old, request).some(({ path }) => path.startsWith('spec.elasticIpPool'));
  return request.spec.elasticIpPool !== undefined && isSamePool && ofKind(old.resources, 'address').length > 0;
}

/** Notes that a successor has passed its gate. From here on, no rollback removes either instance. */
export async function markPassed(lock: MachineLock, old: Incarnation, successor: Incarnation): Promise<void> {
  Object.assign(successor, { stage: 'established', isShared: true });
  old.isShared = true;
  await lock.save();
}

/** Removes the old instance once its successor has passed its gate. If that fails both stay, for the next request to finish. */
export async function handOver(succession: Succession): Promise<Machine> {
  const { lock, progress, lostWarnings } = succession;
  const { machine: old, successor } = lock.ledger;
  if (!old || !successor?.ready)
    throw failure('Conflict', `Machine ${lock.ref.name} has no successor that is ready. Send the request again.`);

  const { warnings } = await removeOld(succession, old, gateOf(successor), async (drainMs) => {
    if (successor.awaitsAddress) await passAddress(lock, old, successor);
    progress.enter('deleting', 'removing the old instance');
    return reportOrFail(await cleanUp(lock, { incarnation: old }, { ...rolloutCleanup(old), drainMs }, progress));
  });
  return { ...successor.ready.machine, warnings: [...successor.warnings, ...warnings, ...(lostWarnings ?? [])] };
}

/** A dedicated host is released only once its instance has gone. */
export function rolloutCleanup({ resources }: Incarnation): CleanupOptions {
  return { ...DEFAULT_CLEANUP, slowShutdown: ofKind(resources, 'host').length > 0 ? 'wait' : 'leave' };
}

function removeOld(
  succession: Succession,
  old: Incarnation,
  successors: Removal['successors'],
  terminate: (drainMs: number) => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const { lock, outdated } = succession;
  const instanceId = instanceOf(old)?.id;
  // An instance that is lost, or half removed, has already been through the guard.
  if (!instanceId || old.stage !== 'established' || succession.lostWarnings)
    return terminate(succession.rollout.drainMs);
  return removeGuarded(
    succession,
    { reason: 'replaced', leaving: [{ name: lock.ref.name, instanceId }], successors, outdated },
    terminate,
  );
}

/** Frees interfaces that the successor needs. The machine stays on record, with its address, as one that has lost its instance. */
export async function removeOldInstanceFirst(succession: Succession, old: Incarnation): Promise<void> {
  const { lock, progress } = succession;
  await removeOld(succession, old, undefined, (drainMs) => {
    progress.enter('deleting', 'removing the old instance first, to free its interfaces');
    const resources = ofKind(old.resources, 'instance', ...REGISTRATION_KINDS);
    return removeSome(lock, old, resources, { ...DEFAULT_CLEANUP, drainMs, slowShutdown: 'wait' }, progress);
  });
}

/** Moves a machine's Elastic IP from one of its incarnations to the other. */
async function passAddress(lock: MachineLock, from: Incarnation, to: Incarnation): Promise<void> {
  const [[address], instance] = [ofKind(from.resources, 'address'), instanceOf(to)];
  if (!address || !instance) return;
  const token = clientToken(to.id, 'address');
  const deadline = Date.now() + DEFAULT_CLEANUP.cleanupMs;
  try {
    const publicIp = await moveAddress(lock.ref, address, { instanceId: instance.id, token }, deadline);
    forget(from, address);
    to.resources.push({ ...address, token });
    const machine = await waitUntilRunning({ ...lock.ref, ...lock.writeAhead() }, instance, {
      deadline,
      isEstablished: true,
      publicIp,
    });
    to.ready = { machine: { ...machine, warnings: to.warnings }, at: Date.now() };
  } catch (error) {
    // Someone has released the address, and the replacement must still be able to end.
    if (failureIn(error)?.type !== 'Conflict' || !from.resources.includes(address)) throw error;
    to.warnings.push('its Elastic IP could not be moved to it, so it has another address until it is replaced again');
  }
}
