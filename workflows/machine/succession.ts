import type { Machine } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { Gate } from '../../model/inventory.js';
import { forget, type Incarnation, instanceOf } from '../../model/ledger.js';
import { type AcceptedCreate, type AcceptedRollout, DEFAULT_CLEANUP } from '../../model/requests.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import { Abortable } from '../support/abort.js';
import { describeMachines, holdsInterfaces, planLaunch, waitUntilHealthy } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { runHook } from '../support/hooks.js';
import { ProgressTracker } from '../support/progress.js';
import { passAddress } from './address.js';
import { attach } from './bring-up.js';
import { cleanUp, reportOrFail, summarize } from './cleanup.js';
import { rollBack } from './creation.js';
import { launchMachine } from './launch.js';
import { MachineLock } from './lock.js';
import { changesTo } from './take-over.js';
import { remains, tearDown } from './teardown.js';

/** What the steps that pass a name from one incarnation to the next share. */
export interface Succession {
  lock: MachineLock;
  rollout: AcceptedRollout;
  progress: ProgressTracker;
  abortable: Abortable;
}

/** Launches a successor and takes it through its gate. If that fails, the successor is removed. */
export async function raiseSuccessor(given: AcceptedCreate, succession: Succession, old: Incarnation): Promise<void> {
  const { lock, rollout, progress, abortable } = succession;
  const request = { ...given, readyMs: Math.min(given.readyMs, rollout.healthyMs) };
  const creation = { lock, request, progress };
  const prepared = await planLaunch(request);
  if (request.spec.networkInterfaces?.length && (await holdsInterfaces(request, old))) await vacate(succession, old);

  const isSamePool = !changesTo(old, request).some(({ path }) => path.startsWith('spec.elasticIpPool'));
  const awaitsAddress =
    request.spec.elasticIpPool !== undefined && isSamePool && ofKind(old.resources, 'address').length > 0;
  try {
    const running = await launchMachine(creation, prepared, { awaitsAddress });
    const { incarnation: successor, instance } = running;
    const machine = await attach(creation, running);

    const deadline = instance.launchedAt + rollout.healthyMs;
    progress.enter('verifying', 'waiting for the successor to be healthy');
    await waitUntilHealthy(lock.ref, gateOf(successor, deadline));
    await runHook('afterCreate', lock.ref, rollout, () => Promise.resolve([machine]), deadline);
    Object.assign(successor, { stage: 'established', isShared: true });
    old.isShared = true;
    await lock.save();
  } catch (error) {
    throw await rollBack(creation, lock.ledger.successor, error, abortable);
  }
}

/** Removes the old instance once its successor has passed its gate. If that fails both stay, for the next request to finish. */
export async function handOver(succession: Succession): Promise<Machine> {
  const { lock, rollout, progress } = succession;
  const { machine: old, successor } = lock.ledger;
  if (!old || !successor?.ready)
    throw failure('Conflict', `Machine ${lock.ref.name} has no successor that is ready. Send the request again.`);

  if (old.stage === 'established') await runBeforeDelete(succession, old);
  if (successor.awaitsAddress) await passAddress(lock, old, successor);
  progress.enter('deleting', 'removing the old instance');
  const { warnings } = reportOrFail(
    await cleanUp(lock, { incarnation: old }, { ...DEFAULT_CLEANUP, drainMs: rollout.drainMs }, progress),
  );
  return { ...successor.ready.machine, warnings: [...successor.warnings, ...warnings] };
}

/** Finishes, or else undoes, a replacement that was cut short. */
export async function settleSuccessor(succession: Succession): Promise<void> {
  const { lock, progress, abortable } = succession;
  const { machine: old, successor } = lock.ledger;
  if (!successor) return;
  progress.explain(`settling an earlier replacement of ${lock.ref.name}`);
  if (successor.stage === 'established' && (await isStillHealthy(succession, successor))) {
    await abortable.despiteCancel(() => handOver(succession));
    return;
  }
  // An address that was already moved stays the machine's, for its next successor.
  for (const address of successor.awaitsAddress ? ofKind(successor.resources, 'address') : []) {
    forget(successor, address);
    old?.resources.push(address);
  }
  reportOrFail(await cleanUp(lock, { incarnation: successor, isRollback: true }, DEFAULT_CLEANUP, progress));
}

/** A successor may have died since its gate. That matters for as long as the old instance can still be kept. */
async function isStillHealthy({ lock, rollout }: Succession, successor: Incarnation): Promise<boolean> {
  if (lock.ledger.machine?.stage !== 'established') return true;
  try {
    await waitUntilHealthy(lock.ref, gateOf(successor, Date.now() + rollout.healthyMs));
    return true;
  } catch (error) {
    if (['LaunchFailed', 'NoCapacity', 'Timeout'].includes(failureIn(error)?.type ?? '')) return false;
    throw error;
  }
}

function gateOf({ resources }: Incarnation, deadline: number): Gate {
  return {
    ids: ofKind(resources, 'instance').map(({ id }) => id),
    registrations: ofKind(resources, ...REGISTRATION_KINDS),
    deadline,
  };
}

async function runBeforeDelete({ lock: { ref }, rollout, progress }: Succession, old: Incarnation): Promise<void> {
  const id = instanceOf(old)?.id;
  if (!id) return;
  if (rollout.hooks?.beforeDelete) progress.enter('draining', `waiting for hook ${rollout.hooks.beforeDelete}`);
  await runHook('beforeDelete', ref, rollout, async () => {
    const { machines } = await describeMachines({ cluster: ref.cluster }, [ref.name]);
    return machines.filter(({ instanceId }) => instanceId === id);
  });
}

/** Frees interfaces that the successor needs. The machine stays on record, with its address, as one that has lost its instance. */
async function vacate(succession: Succession, old: Incarnation): Promise<void> {
  const { lock, rollout, progress } = succession;
  await runBeforeDelete(succession, old);
  progress.enter('deleting', 'removing the old instance first, to free its interfaces');
  const resources = ofKind(old.resources, 'instance', ...REGISTRATION_KINDS);
  const removed = await tearDown(lock.ref, resources, { ...DEFAULT_CLEANUP, drainMs: rollout.drainMs }, progress);
  for (const { resource } of removed.filter((result) => !remains(result))) forget(old, resource);
  reportOrFail(summarize(lock.ref, removed, () => false));
}
