import { failure } from '../../model/failure.js';
import { assumeRegistered, forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { ofKind } from '../../model/resources.js';
import { inspectControlPlane, waitUntilHealthy } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { passGate } from '../support/gate.js';
import { prepareRemoval } from '../support/guard.js';
import { attachAddressAndBalancers, awaitRunning, gateFor, gateOf } from './attach.js';
import { cleanUp, reportOrFail } from './cleanup.js';
import { settleInheritedLaunch } from './existing.js';
import { handOver, markPassed, rolloutCleanup, type Succession } from './hand-over.js';
import { type Claim, MachineLock } from './lock.js';
import { guardWithdrawal, rollBack } from './roll-back.js';

// A replacement that was cut short is finished or undone by whoever next takes the machine's lock.

/** Settles the other masters' replacements, before the master `name` is replaced. */
export async function settleOtherMasters(context: Omit<Succession, 'lock'>, name: string, claim: Claim): Promise<void> {
  const { cluster, rollout } = context;
  const { unfinished, unhealthy } = await inspectControlPlane({ cluster });
  // No working master may go while this one is unhealthy, so this one is mended first.
  const defersHandOver = unhealthy.some((master) => master.name === name);
  for (const other of unfinished.filter((one) => one !== name))
    await MachineLock.hold({ cluster, name: other }, claim, (lock) =>
      settleSuccessor({ ...context, lock }, { defersHandOver }),
    );

  // etcd takes no new member while it has a dead one, whichever master that was.
  const lost = unhealthy.flatMap(({ name: other, lostInstanceId: instanceId }) =>
    instanceId && other !== name ? [{ name: other, instanceId }] : [],
  );
  if (defersHandOver && lost.length > 0 && rollout.hooks)
    await prepareRemoval(context, { reason: 'lost', leaving: lost });
}

/** Whether this request launched the incarnation, before it was moved to a newer release. */
export function isOwn({ earlierIncarnations = [] }: AcceptedCreate, { id }: Incarnation): boolean {
  return earlierIncarnations.includes(id);
}

/** Finishes or undoes a replacement that was cut short. Returns the incarnation that then has the name. */
export async function finishEarlierReplacement(
  request: AcceptedCreate,
  succession: Succession,
  found?: Incarnation,
): Promise<Incarnation> {
  const { ledger } = succession.lock;
  if (found) {
    assumeRegistered(found, request.cluster);
    await useDrainTimeouts(succession.lock, found, request);
  }
  const { successor } = ledger;
  if (found && successor?.stage === 'making' && (successor.isFromTags || isOwn(request, successor))) {
    await settleInheritedLaunch(succession.lock, successor);
    if (instanceOf(successor)) await gateAgain(request, succession, found, successor);
  }
  await settleSuccessor(succession, { isNamed: true });
  if (ledger.machine?.stage === 'established') return ledger.machine;
  const state = ledger.machine ? 'is half made or half removed' : 'does not exist';
  throw failure('Conflict', `Machine ${request.name} ${state}, so it cannot be replaced. Create it.`);
}

/** Whoever raises a drain's timeout to get a replacement through means the old instance's drain. */
async function useDrainTimeouts(lock: MachineLock, old: Incarnation, { drainTimeouts }: AcceptedCreate): Promise<void> {
  if (JSON.stringify(old.drainTimeouts) === JSON.stringify(drainTimeouts)) return;
  old.drainTimeouts = drainTimeouts;
  await lock.save();
}

/** Takes a successor that another run launched through its gate. Tags do not tell whether it had passed. */
async function gateAgain(
  request: AcceptedCreate,
  succession: Succession,
  old: Incarnation,
  successor: Incarnation,
): Promise<void> {
  const { lock, rollout, progress, abortable } = succession;
  const creation = { lock, request: { ...request, digest: successor.digest }, progress };
  // The gate's time runs from the launch.
  for (const instance of ofKind(successor.resources, 'instance')) instance.launchedAt = Date.now();
  try {
    const running = await awaitRunning(creation, successor);
    await passGate(succession, gateFor(running, await attachAddressAndBalancers(creation, running), rollout));
    await markPassed(lock, old, successor);
  } catch (error) {
    throw await rollBack(creation, successor, error, abortable, succession);
  }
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

  await guardWithdrawal(succession, lock, successor, async () => {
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
