import type { CleanupReport, Machine } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import type { Removal } from '../../model/removal.js';
import { type CleanupOptions, DEFAULT_CLEANUP } from '../../model/requests.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import { clientToken } from '../../model/tags.js';
import { Abortable } from '../support/abort.js';
import { moveAddress, waitUntilHealthy, waitUntilRunning } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { removeGuarded } from '../support/guard.js';
import type { RolloutContext } from '../support/hooks.js';
import { gateOf } from './attach.js';
import { cleanUp, removeSome, reportOrFail } from './cleanup.js';
import { MachineLock } from './lock.js';
import { withdraw } from './roll-back.js';

/** What the steps that pass a name from one incarnation to the next share. */
export interface Succession extends RolloutContext {
  lock: MachineLock;
  abortable: Abortable;
  /** Set once the hooks have run for an old instance that was lost. It holds the failure of `afterDelete`, if any. */
  lostWarnings?: string[];
  /** The nodes that the same apply replaces later, if the hooks have yet to be told. */
  outdated?: string[];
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
function rolloutCleanup({ resources }: Incarnation): CleanupOptions {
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

interface Settling {
  /** The request is for this machine. */
  isNamed?: boolean;
  /** Another master is to be mended first, so a healthy successor stays beside its predecessor. */
  defersHandOver?: boolean;
}

/** Finishes, or else undoes, a replacement that was cut short. */
export async function settleSuccessor(
  succession: Succession,
  { isNamed = false, defersHandOver }: Settling,
): Promise<void> {
  const { lock, progress, abortable } = succession;
  const { machine: old, successor } = lock.ledger;
  if (!successor) return;
  progress.explain(`settling an earlier replacement of ${lock.ref.name}`);
  const hasPassed = successor.stage === 'established' && (await isStillHealthy(succession, successor));
  if (hasPassed && defersHandOver) return;
  requireBeforeDelete(succession, successor, isNamed);
  if (hasPassed) {
    await abortable.despiteCancel(() => handOver(succession));
    return;
  }

  await withdraw(succession, lock, successor, async () => {
    // An address that was already moved stays the machine's, for its next successor.
    for (const address of successor.awaitsAddress ? ofKind(successor.resources, 'address') : []) {
      forget(successor, address);
      old?.resources.push(address);
    }
    return reportOrFail(
      await cleanUp(lock, { incarnation: successor, isRollback: true }, rolloutCleanup(successor), progress),
    );
  });
}

/** Refuses to skip a `beforeDelete` that is still owed, unless the request names this machine and turns hooks off. */
function requireBeforeDelete({ lock, rollout }: Succession, successor: Incarnation, isNamed: boolean): void {
  const { hasBeforeDelete = !isNamed } = successor;
  if (!hasBeforeDelete || rollout.hooks?.beforeDelete || (isNamed && rollout.skipsHooks)) return;
  throw failure(
    'Conflict',
    `Machine ${lock.ref.name} is half replaced, and no beforeDelete has let its other instance go. ` +
      'Replace it first, with its hooks or with rollout.hooks: false (--skip-hooks).',
  );
}

/** A successor may have died since it passed its gate. That matters only while the old instance can still be kept. */
async function isStillHealthy({ lock, rollout }: Succession, successor: Incarnation): Promise<boolean> {
  if (lock.ledger.machine?.stage !== 'established') return true;
  try {
    await waitUntilHealthy(lock.ref, { ...gateOf(successor), deadline: Date.now() + rollout.healthyMs });
    return true;
  } catch (error) {
    if (['LaunchFailed', 'NoCapacity', 'Timeout'].includes(failureIn(error)?.type ?? '')) return false;
    throw error;
  }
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
