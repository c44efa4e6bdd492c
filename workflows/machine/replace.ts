import { hasEnded } from '../../contract/core/ec2.js';
import { someOf } from '../../contract/core/lists.js';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { Machine } from '../../contract/schemas/results.js';
import { generationOf, isOvertaken, refuseIfOvertaken } from '../../model/compare-and-set.js';
import { failure } from '../../model/failure.js';
import { isInPlace } from '../../model/fields.js';
import type { Step } from '../../model/inventory.js';
import { assumeRegistered, type Incarnation, instanceOf, type MachineRef } from '../../model/ledger.js';
import type { AcceptedCreate, AcceptedRollout } from '../../model/requests.js';
import { ofKind } from '../../model/resources.js';
import { Abortable } from '../support/abort.js';
import {
  acceptBatchMember,
  acceptReplacement,
  describeMachines,
  holdsInterfaces,
  inspectControlPlane,
  planReplacement,
} from '../support/activities.js';
import { prepareRemoval, runAfterDelete, withControlPlaneLock } from '../support/guard.js';
import { ProgressTracker } from '../support/progress.js';
import { startTime, withRememberedHooks } from '../support/request.js';
import { attachAddressAndBalancers, awaitRunning, passGate, type Running } from './attach.js';
import { type BatchEntry, create, type Created } from './create.js';
import { changesTo, loadFromRecordOrTags, settleInheritedLaunch } from './existing.js';
import { handOver, removeOldInstanceFirst, settleSuccessor, type Succession } from './hand-over.js';
import { launch, prepareLaunch } from './launch.js';
import { type Creation, MachineLock } from './lock.js';
import { rollBack } from './roll-back.js';
import { applyUpdate, update } from './update.js';

/** Gives a machine a new instance, even if nothing in its request differs. */
export function replaceMachine(input: RequestOf<'replaceMachine'>): Promise<Machine> {
  const progress = new ProgressTracker({ of: input });
  return progress.track(async () => {
    const accepted = await acceptReplacement(input);
    progress.identify(accepted);
    const { rollout, ...request } = await withRememberedHooks(accepted);
    const requestedAt = startTime();
    const { remake } = await planReplacement(request, rollout);
    if (remake) return (await create(request, { requestedAt, rollout, ...remake }, progress)).machine;
    return replace({ request, rollout, requestedAt, progress });
  });
}

/** A replacement returns its machine, and an update its warnings. */
export interface Changed extends Partial<Created> {
  warnings?: string[];
}

/** Updates or replaces one machine of an apply. */
export function changeMachine(entry: BatchEntry & { step: Step; rollout: AcceptedRollout }): Promise<Changed> {
  const { source, requestedAt, step, rollout } = entry;
  const progress = new ProgressTracker({ of: entry, isChild: true });
  return progress.track(async () => {
    const request = await acceptBatchMember(source);
    progress.identify(request);
    const { planned, outdated } = step;
    if (step.action !== 'replace') return { warnings: await update(request, step, requestedAt, progress) };
    return { machine: await replace({ request, rollout, requestedAt, progress, planned, outdated }) };
  });
}

interface Replacement extends Pick<Step, 'planned' | 'outdated'> {
  request: AcceptedCreate;
  rollout: AcceptedRollout;
  requestedAt: number;
  progress: ProgressTracker;
}

/** Takes the locks. A master also waits for the control plane's turn, and first settles other masters' replacements. */
function replace(replacement: Replacement): Promise<Machine> {
  const { request, rollout, requestedAt, progress, outdated } = replacement;
  const { cluster, name, role } = request;
  const abortable = new Abortable(`the replacement of machine ${name}`);
  const withLock = <T>(machine: string, work: (succession: Succession) => Promise<T>): Promise<T> =>
    MachineLock.hold({ cluster, name: machine }, { intent: 'create', role, requestedAt }, (lock) =>
      work({ cluster, lock, rollout, progress, abortable, outdated }),
    );

  return abortable.run(async () => {
    const { machines } = await describeMachines({ cluster }, [name]);
    if (machines.some(({ pool }) => pool))
      throw failure('Conflict', `${name} is a member of a pool. Delete it, and the pool makes another.`);
    if (![request, ...machines].some((machine) => machine.role === 'control-plane'))
      return withLock(name, (succession) => replaceUnderLock(replacement, succession));

    return withControlPlaneLock({ cluster }, async () => {
      const { unfinished, unhealthy } = await inspectControlPlane({ cluster });
      // No working master may go while this one is unhealthy, so this one is mended first.
      const defersHandOver = unhealthy.some((master) => master.name === name);
      for (const other of unfinished)
        if (other !== name) await withLock(other, (succession) => settleSuccessor(succession, { defersHandOver }));
      // etcd takes no new member while it has a dead one, whichever master that was.
      const lost = unhealthy.flatMap(({ name: other, lostInstanceId: instanceId }) =>
        instanceId && other !== name ? [{ name: other, instanceId }] : [],
      );
      if (defersHandOver && lost.length > 0 && rollout.hooks)
        await prepareRemoval({ cluster, rollout, progress, abortable }, { reason: 'lost', leaving: lost });
      return withLock(name, (succession) => replaceUnderLock(replacement, succession));
    });
  });
}

/** The steps of every replacement. The old instance is untouched until its successor has passed its gate. */
async function replaceUnderLock(
  { request, requestedAt, planned }: Replacement,
  succession: Succession,
): Promise<Machine> {
  const { lock, progress, abortable } = succession;
  progress.enter('preparing');
  const found = await loadFromRecordOrTags(lock);
  const observed = { generation: found && generationOf(found) };
  const old = await finishEarlierReplacement(request, succession, found);

  const isAsAsked = old.digest === request.digest && changesTo(old, request).every(isInPlace);
  const isReplacedMeanwhile = old !== found || (isOvertaken({ planned }, observed) && old.generation === undefined);
  let machine = (isReplacedMeanwhile && isAsAsked) || isOwn(request, old) ? old.ready?.machine : undefined;
  if (!machine) {
    refuseIfOvertaken(`Machine ${request.name}`, { planned }, observed);
    if (old.role === 'control-plane') await refuseWhileOthersUnhealthy(lock.ref);
    await launchSuccessor(request, requestedAt, succession, old);
    machine = await abortable.despiteCancel(() => handOver(succession));
  } else if (old.isFromTags && !old.applied) {
    await applyUpdate({ lock, request, progress }, old);
    machine = old.ready?.machine ?? machine;
  }
  progress.enter('ready');
  return machine;
}

/** Whether this request launched the incarnation, before it was moved to a newer release. */
function isOwn({ earlierIncarnations = [] }: AcceptedCreate, { id }: Incarnation): boolean {
  return earlierIncarnations.includes(id);
}

/** Finishes or undoes a replacement that was cut short. Returns the incarnation that then has the name. */
async function finishEarlierReplacement(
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

async function refuseWhileOthersUnhealthy({ cluster, name }: MachineRef): Promise<void> {
  const { unhealthy } = await inspectControlPlane({ cluster });
  if (unhealthy.length === 0 || unhealthy.some((machine) => machine.name === name)) return;
  const reasons = unhealthy.map((machine) => `${machine.name} is ${machine.reason}`);
  const message = `Machine ${name} is healthy, and is not replaced while ${someOf(reasons, 5)}. Mend or replace that first.`;
  throw failure('Conflict', message);
}

/** Launches a successor and takes it through its gate. If that fails, the successor is removed. */
async function launchSuccessor(
  given: AcceptedCreate,
  requestedAt: number,
  succession: Succession,
  old: Incarnation,
): Promise<void> {
  const { lock, rollout, progress } = succession;
  const request = { ...given, readyMs: Math.min(given.readyMs, rollout.healthyMs) };
  const creation = { lock, request, progress };
  await throughGate(creation, succession, old, async () => {
    const ready = await prepareLaunch(creation, { requestedAt, rollout, isSuccessor: true }, (predecessor) =>
      runHooksIfDead(succession, predecessor),
    );
    if (request.spec.networkInterfaces?.length && (await holdsInterfaces(request, old)))
      await removeOldInstanceFirst(succession, old);
    const isSamePool = !changesTo(old, request).some(({ path }) => path.startsWith('spec.elasticIpPool'));
    const awaitsAddress =
      request.spec.elasticIpPool !== undefined && isSamePool && ofKind(old.resources, 'address').length > 0;
    return launch(ready, { awaitsAddress, hasBeforeDelete: rollout.hooks?.beforeDelete !== undefined });
  });
}

/** Takes a successor that another run launched through its gate. Tags do not tell whether it had passed. */
async function gateAgain(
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
    await passGate(succession, running, await attachAddressAndBalancers(creation, running));
    Object.assign(running.incarnation, { stage: 'established', isShared: true });
    old.isShared = true;
    await lock.save();
  } catch (error) {
    throw await rollBack(creation, lock.ledger.successor, error, abortable, succession);
  }
}

/**
 * Runs the delete hooks before the launch if the old instance is dead: etcd takes no new member while it has a dead one,
 * and a lost machine's Node would clash with the next instance that gets its address.
 */
async function runHooksIfDead(succession: Succession, { name, instanceId, role, state }: Machine): Promise<void> {
  const isLost = hasEnded(state);
  const isDead = isLost || (role === 'control-plane' && state.startsWith('stop'));
  if (!isDead || !succession.rollout.hooks) return;
  const { machines } = await prepareRemoval(succession, {
    reason: isLost ? 'lost' : 'unhealthy',
    leaving: [{ name, instanceId }],
  });
  if (isLost) succession.lostWarnings = await runAfterDelete(succession, machines);
}
