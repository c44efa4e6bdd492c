import type { CleanupReport, Machine } from '../../contract/schemas/results.js';
import { hasEnded } from '../../contract/states.js';
import { failure } from '../../model/failure.js';
import { forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import type { Removal } from '../../model/removal.js';
import { type AcceptedCreate, type CleanupOptions, DEFAULT_CLEANUP } from '../../model/requests.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import { type Course, release, removeGuarded, runAfterDelete } from '../cluster/guard.js';
import { Abortable } from '../support/abort.js';
import { holdsInterfaces, waitUntilHealthy } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { predatesGuard } from '../support/release.js';
import { passAddress } from './address.js';
import { gateOf, passGate, prepareArrival, withdraw } from './arrive.js';
import { attach, awaitRunning, type Running } from './bring-up.js';
import { cleanUp, reportOrFail, summarize } from './cleanup.js';
import type { Creation } from './creation.js';
import { launchMachine } from './launch.js';
import { MachineLock } from './lock.js';
import { rollBack } from './roll-back.js';
import { changesTo } from './take-over.js';
import { remains, tearDown } from './teardown.js';

/** What the steps that pass a name from one incarnation to the next share. */
export interface Succession extends Course {
  lock: MachineLock;
  abortable: Abortable;
  /** Set once the hooks have been told that the old instance is lost: what `afterDelete` failed with. */
  lostWarnings?: string[];
}

/** Launches a successor and takes it through its gate. If that fails, the successor is removed. */
export async function raiseSuccessor(
  given: AcceptedCreate,
  requestedAt: number,
  succession: Succession,
  old: Incarnation,
): Promise<void> {
  const { lock, rollout, progress } = succession;
  const request = { ...given, readyMs: Math.min(given.readyMs, rollout.healthyMs) };
  const creation = { lock, request, progress };
  const launch = await prepareArrival(creation, { requestedAt, rollout, isSuccessor: true }, (predecessor) =>
    releaseIfDead(succession, predecessor),
  );
  if (request.spec.networkInterfaces?.length && (await holdsInterfaces(request, old))) await vacate(succession, old);
  const isSamePool = !changesTo(old, request).some(({ path }) => path.startsWith('spec.elasticIpPool'));
  const awaitsAddress =
    request.spec.elasticIpPool !== undefined && isSamePool && ofKind(old.resources, 'address').length > 0;
  await throughGate(creation, succession, old, () =>
    launchMachine(launch, { awaitsAddress, hasBeforeDelete: rollout.hooks?.beforeDelete !== undefined }),
  );
}

/** Tags do not tell whether a successor had passed its gate, so it goes through it again. */
export async function gateAgain(
  request: AcceptedCreate,
  succession: Succession,
  old: Incarnation,
  successor: Incarnation,
): Promise<void> {
  const { lock, progress } = succession;
  const creation = { lock, request: { ...request, digest: successor.digest }, progress };
  // The gate's time runs from the launch.
  for (const instance of ofKind(successor.resources, 'instance')) instance.launchedAt = Date.now();
  await throughGate(creation, succession, old, () => awaitRunning(creation, successor));
}

async function throughGate(
  creation: Creation,
  succession: Succession,
  old: Incarnation,
  bringUp: () => Promise<Running>,
): Promise<void> {
  const { lock, abortable } = succession;
  try {
    const running = await bringUp();
    await passGate(succession, running, await attach(creation, running));
    Object.assign(running.incarnation, { stage: 'established', isShared: true });
    old.isShared = true;
    await lock.save();
  } catch (error) {
    throw await rollBack(creation, lock.ledger.successor, error, abortable, succession);
  }
}

/** etcd takes no new member while it has a dead one, and a lost machine's Node would be in the way of its address's next owner. */
async function releaseIfDead(succession: Succession, { name, instanceId, role, state }: Machine): Promise<void> {
  const isLost = hasEnded(state);
  const isDead = isLost || (role === 'control-plane' && state.startsWith('stop'));
  if (!isDead || !succession.rollout.hooks || predatesGuard()) return;
  const machines = await release(succession, {
    reason: isLost ? 'lost' : 'unhealthy',
    leaving: [{ name, instanceId }],
  });
  if (isLost) succession.lostWarnings = await runAfterDelete(succession, machines);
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
  const instanceId = instanceOf(old)?.id;
  // The guard has already let go of an instance that is lost, or half removed.
  if (!instanceId || old.stage !== 'established' || succession.lostWarnings)
    return terminate(succession.rollout.drainMs);
  return removeGuarded(
    succession,
    { reason: 'replaced', leaving: [{ name: succession.lock.ref.name, instanceId }], successors },
    terminate,
  );
}

/** Finishes, or else undoes, a replacement that was cut short. `isNamed`: the request is for this machine. */
export async function settleSuccessor(succession: Succession, { isNamed }: { isNamed: boolean }): Promise<void> {
  const { lock, progress, abortable } = succession;
  const { machine: old, successor } = lock.ledger;
  if (!successor) return;
  if (!predatesGuard()) requireBeforeDelete(succession, successor, isNamed);
  progress.explain(`settling an earlier replacement of ${lock.ref.name}`);
  if (successor.stage === 'established' && (await isStillHealthy(succession, successor))) {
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

/** A `beforeDelete` that has not returned is skipped only by a caller who says so, and of this very machine. */
function requireBeforeDelete({ lock, rollout }: Succession, successor: Incarnation, isNamed: boolean): void {
  const { hasBeforeDelete = !isNamed } = successor;
  if (!hasBeforeDelete || rollout.hooks?.beforeDelete || (isNamed && rollout.skipsHooks)) return;
  throw failure(
    'Conflict',
    `Machine ${lock.ref.name} is half replaced, and no beforeDelete has let its other instance go. ` +
      'Replace it first, with its hooks or with rollout.hooks: false (--skip-hooks).',
  );
}

/** A successor may have died since its gate. That matters for as long as the old instance can still be kept. */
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
async function vacate(succession: Succession, old: Incarnation): Promise<void> {
  const { lock, progress } = succession;
  await removeOld(succession, old, undefined, async (drainMs) => {
    progress.enter('deleting', 'removing the old instance first, to free its interfaces');
    const resources = ofKind(old.resources, 'instance', ...REGISTRATION_KINDS);
    const removed = await tearDown(
      lock.ref,
      resources,
      { ...DEFAULT_CLEANUP, drainMs, slowShutdown: 'wait' },
      progress,
    );
    for (const { resource } of removed.filter((result) => !remains(result))) forget(old, resource);
    return reportOrFail(summarize(lock.ref, removed, () => false));
  });
}
