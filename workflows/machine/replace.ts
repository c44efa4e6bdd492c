import type { RequestOf } from '../../contract/schemas/requests.js';
import type { Machine } from '../../contract/schemas/results.js';
import { generationOf, isOvertaken, refuseIfNewer, refuseIfOvertaken } from '../../model/compare-and-set.js';
import { isInPlace } from '../../model/fields.js';
import type { Step } from '../../model/inventory.js';
import type { ClusterRef, Incarnation } from '../../model/ledger.js';
import type { AcceptedCreate, AcceptedRollout } from '../../model/requests.js';
import { Abortable } from '../support/abort.js';
import {
  acceptBatchMember,
  acceptReplacement,
  admitLaunch,
  checkManager,
  holdsInterfaces,
  planReplacement,
  saveBeforeChange,
} from '../support/activities.js';
import { passGate } from '../support/gate.js';
import { withControlPlaneLock } from '../support/locks.js';
import { ProgressTracker } from '../support/progress.js';
import { startTime, withRememberedHooks } from '../support/request.js';
import { attachAddressAndBalancers, gateFor } from './attach.js';
import { type BatchEntry, create, type Created } from './create.js';
import { changesTo, loadFromRecordOrTags } from './existing.js';
import {
  handOver,
  inheritsAddress,
  markPassed,
  removeOldInstanceFirst,
  runHooksForDead,
  type Succession,
} from './hand-over.js';
import { launch, runBeforeLaunch } from './launch.js';
import { MachineLock } from './lock.js';
import { rollBack } from './roll-back.js';
import { finishEarlierReplacement, isOwn, settleOtherMasters } from './unfinished.js';
import { applyUpdate, update } from './update.js';

/** Gives a machine a new instance, even if nothing in its request differs. */
export function replaceMachine(input: RequestOf<'replaceMachine'>): Promise<Machine> {
  const progress = new ProgressTracker({ of: input });
  return progress.track(async () => {
    const { checksManager, ...accepted } = await acceptReplacement(input);
    progress.identify(accepted);
    if (checksManager) await checkManager({ cluster: accepted.cluster });
    const requestedAt = startTime();
    const { role, remake, savesFirst, warnings: planned = [] } = await planReplacement(accepted);
    const { rollout, ...request } = await withRememberedHooks(accepted);
    const warnings = savesFirst ? await saveBeforeChange({ cluster: request.cluster }, savesFirst) : [];
    const machine = remake
      ? (await create(request, { requestedAt, rollout, ...remake }, progress)).machine
      : await replace({ request, rollout, requestedAt, progress, step: { role } });
    return { ...machine, warnings: [...machine.warnings, ...planned, ...warnings] };
  });
}

/** A replacement returns its machine, and an update its warnings. */
export interface Changed extends Partial<Created> {
  warnings?: string[];
}

interface Change extends BatchEntry {
  step: Step;
  rollout: AcceptedRollout;
  /** Set by the watch, with today's settings. An apply takes one snapshot for all its machines. */
  savesFirst?: ClusterRef;
}

/** Updates or replaces one machine of an apply, or replaces one for the watch. */
export function changeMachine(entry: Change): Promise<Changed> {
  const { name, source, requestedAt, step, rollout, savesFirst } = entry;
  const progress = new ProgressTracker({ of: entry, isChild: true });
  return progress.track(async () => {
    const request = await acceptBatchMember(source);
    progress.identify(request);
    if (step.action !== 'replace') return { warnings: await update(request, step, requestedAt, progress) };
    const warnings = savesFirst && (await saveBeforeChange(savesFirst, { what: 'the healing', leaving: [name] }));
    return { machine: await replace({ request, rollout, requestedAt, progress, step }), warnings };
  });
}

interface Replacement {
  request: AcceptedCreate;
  rollout: AcceptedRollout;
  requestedAt: number;
  progress: ProgressTracker;
  step: Pick<Step, 'role' | 'planned' | 'outdated'>;
}

/** The steps of every replacement. A working instance is untouched until its successor has passed its gate. */
async function replaceInstance(replacement: Replacement, succession: Succession, old: Incarnation): Promise<Machine> {
  const { requestedAt, rollout, progress } = replacement;
  const { lock, abortable } = succession;
  const request = { ...replacement.request, readyMs: Math.min(replacement.request.readyMs, rollout.healthyMs) };
  const creation = { lock, request, progress };
  const terms = { requestedAt, rollout, replaces: old.role };

  try {
    // Check that the successor may launch, and look up all that it needs.
    const admitted = await admitLaunch(request, terms);

    // Make room for it.
    if (admitted.dead && rollout.hooks) await runHooksForDead(succession, admitted.dead);
    const prepared = await runBeforeLaunch(creation, terms, admitted);
    const needsInterfaces = request.spec.networkInterfaces?.length && (await holdsInterfaces(request, old));
    if (needsInterfaces) await removeOldInstanceFirst(succession, old);

    // Launch it, put it in its balancers, and wait until it is healthy and `afterCreate` has returned.
    const running = await launch(creation, prepared, {
      awaitsAddress: inheritsAddress(request, old),
      hasBeforeDelete: rollout.hooks?.beforeDelete !== undefined,
    });
    const successor = await attachAddressAndBalancers(creation, running);
    await passGate(succession, gateFor(running, successor, rollout));
    await lock.keepForHealing(running.incarnation, request);
    await markPassed(lock, old, running.incarnation);
  } catch (error) {
    throw await rollBack(creation, lock.ledger.successor, error, abortable, succession);
  }

  // Drain the old instance, move its Elastic IP and terminate it. A cancel comes too late to stop that.
  return abortable.despiteCancel(() => handOver(succession));
}

/** Takes the machine's lock, and for a master the control plane's before that. */
function replace(replacement: Replacement): Promise<Machine> {
  const { request, rollout, requestedAt, progress, step } = replacement;
  const { cluster, name, role } = request;
  const abortable = new Abortable(`the replacement of machine ${name}`);
  const context = { cluster, rollout, progress, abortable, outdated: step.outdated };
  const claim = { intent: 'create', role, requestedAt } as const;
  const underLock = (): Promise<Machine> =>
    MachineLock.hold(request, claim, (lock) => replaceUnlessDone(replacement, { ...context, lock }));

  return abortable.run(() => {
    if (role === 'node' && step.role !== 'control-plane') return underLock();
    return withControlPlaneLock({ cluster }, async () => {
      await settleOtherMasters(context, name, claim);
      return underLock();
    });
  });
}

/** Another request, or this one before an upgrade, may already have given the machine the instance that is asked for. */
async function replaceUnlessDone(replacement: Replacement, succession: Succession): Promise<Machine> {
  const { request, requestedAt, progress, step } = replacement;
  const { lock } = succession;
  const { planned } = step;
  progress.enter('preparing');
  const found = await loadFromRecordOrTags(lock);
  const observed = { generation: found && generationOf(found) };
  const old = await finishEarlierReplacement(request, succession, found);

  const isAsAsked = old.digest === request.digest && changesTo(old, request).every(isInPlace);
  const isReplacedMeanwhile = old !== found || (isOvertaken({ planned }, observed) && old.generation === undefined);
  let machine = (isReplacedMeanwhile && isAsAsked) || isOwn(request, old) ? old.ready?.machine : undefined;
  if (!machine) {
    refuseIfOvertaken(`Machine ${request.name}`, { planned }, observed);
    const isOtherSpec = old.digest !== request.digest || changesTo(old, request).length > 0;
    if (!planned && isOtherSpec) refuseIfNewer(`Machine ${request.name}`, old, requestedAt);
    machine = await replaceInstance(replacement, succession, old);
  } else if (old.isFromTags && !old.applied) {
    await applyUpdate({ lock, request, progress }, old);
    machine = old.ready?.machine ?? machine;
  } else if (changesTo(old, request).length === 0) await lock.keepForHealing(old, request);
  progress.enter('ready');
  return machine;
}
