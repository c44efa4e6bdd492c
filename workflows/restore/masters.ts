import { condition, isCancellation } from '@temporalio/workflow';
import type { Phase } from '../../contract/core/workflows.js';
import type { Machine } from '../../contract/schemas/results.js';
import type { JoinTerms } from '../../model/launch.js';
import { assumeRegistered, type Incarnation, incarnationsIn } from '../../model/ledger.js';
import { type AcceptedCreate, DEFAULT_CLEANUP } from '../../model/requests.js';
import { ofKind, REGISTRATION_KINDS } from '../../model/resources.js';
import type { Restore } from '../../model/restore.js';
import { allOrFirstFailure } from '../cluster/stages.js';
import { attachAddressAndBalancers, gateFor, gateOf, type Running } from '../machine/attach.js';
import { cleanUp, removeSome, reportOrFail } from '../machine/cleanup.js';
import { loadFromRecordOrTags, settleInheritedLaunch } from '../machine/existing.js';
import { handOver, inheritsAddress } from '../machine/hand-over.js';
import { launch, runBeforeLaunch } from '../machine/launch.js';
import { MachineLock } from '../machine/lock.js';
import { guardWithdrawal, rollBack } from '../machine/roll-back.js';
import type { Abortable } from '../support/abort.js';
import {
  admitLaunch,
  awaitClusterStart,
  awaitEtcdVote,
  awaitRestoredMaster,
  linkSnapshot,
  watchKubeadm,
} from '../support/activities.js';
import { passGate } from '../support/gate.js';
import type { RolloutContext } from '../support/hooks.js';
import { race } from '../support/race.js';
import { startTime } from '../support/request.js';

// What a restore does to one master's name. A new master is its old one's successor, so each record has both until the end.

export interface Restoring extends RolloutContext {
  abortable: Abortable;
  restore: Restore;
}

function underLock<T>({ cluster }: Restoring, name: string, work: (lock: MachineLock) => Promise<T>): Promise<T> {
  return MachineLock.hold(
    { cluster, name },
    { intent: 'create', role: 'control-plane', requestedAt: startTime() },
    work,
  );
}

function isFormer({ restore }: Restoring, incarnation: Incarnation | undefined): incarnation is Incarnation {
  return incarnation !== undefined && restore.former.includes(incarnation.id);
}

/** Puts all the name's old instances on record as one incarnation, which leaves room for a successor. */
export function gatherFormer(context: Restoring, name: string): Promise<void> {
  return underLock(context, name, async (lock) => {
    await loadFromRecordOrTags(lock);
    const { ledger } = lock;
    for (const incarnation of incarnationsIn(ledger)) {
      await settleInheritedLaunch(lock, incarnation);
      assumeRegistered(incarnation, context.cluster);
    }
    if (!isFormer(context, ledger.successor)) return;
    ledger.machine?.resources.push(...ledger.successor.resources);
    ledger.successor = undefined;
  });
}

/** Until a new master serves, starting the old ones is all that it takes to go back. After that, it must bring none back in. */
export function deregisterFormer(context: Restoring, name: string): Promise<void> {
  return underLock(context, name, async (lock) => {
    const { machine } = lock.ledger;
    if (isFormer(context, machine))
      await removeSome(
        lock,
        machine,
        ofKind(machine.resources, ...REGISTRATION_KINDS),
        DEFAULT_CLEANUP,
        context.progress,
      );
  });
}

/** Launches the master that starts from the snapshot. No hook can see it come or go, since there is no cluster without it. */
export async function startFromSnapshot(context: Restoring, accepted: AcceptedCreate): Promise<Machine | undefined> {
  const { cluster, rollout, restore } = context;
  const lifeMs = accepted.capacityMs + accepted.readyMs + rollout.healthyMs;
  const snapshot = await linkSnapshot({ cluster }, restore.snapshot, lifeMs);
  const unhooked = { ...context, rollout: { ...rollout, hooks: undefined, skipsHooks: true } };

  async function awaitStart({ instance }: Running, machine: Machine): Promise<void> {
    const deadline = instance.launchedAt + rollout.healthyMs;
    await awaitClusterStart({ cluster }, instance.id, deadline);
    await race(
      () => awaitRestoredMaster({ cluster }, machine, restore, deadline),
      () => watchKubeadm({ cluster }, [instance.id]),
    );
  }
  return makeMaster(unhooked, { ...accepted, source: { ...accepted.source, snapshot } }, false, awaitStart);
}

/** etcd takes one new member at a time. So each master is launched once the one before votes, and the gates overlap. */
export async function joinInTurn(context: Restoring, requests: AcceptedCreate[]): Promise<void> {
  const [request, ...later] = requests;
  if (!request) return;
  let hasVoted = false;

  async function awaitFitness(running: Running, machine: Machine): Promise<void> {
    const gate = gateFor(running, machine, context.rollout);
    await race(
      () => passGate(context, gate),
      async () => {
        if (later.length > 0) await awaitEtcdVote({ cluster: context.cluster }, machine, gate.deadline);
        hasVoted = true;
        await condition(() => false);
      },
    );
  }

  const joined = makeMaster(context, request, true, awaitFitness);
  const turn = race<unknown>(
    () => joined,
    () => condition(() => hasVoted),
  );
  await allOrFirstFailure([joined, turn.then(() => joinInTurn(context, later))]);
}

/** Returns nothing if an earlier request has made this master. */
async function makeMaster(
  context: Restoring,
  request: AcceptedCreate,
  joins: boolean,
  awaitFitness: (running: Running, machine: Machine) => Promise<void>,
): Promise<Machine | undefined> {
  const { rollout, progress, abortable } = context;
  const terms: JoinTerms = { requestedAt: startTime(), rollout, joins };

  const show = (phase: Phase): void => progress.set([{ name: request.name, phase }]);

  async function make(lock: MachineLock): Promise<Machine | undefined> {
    const own = (): Incarnation | undefined => incarnationsIn(lock.ledger).find((one) => !isFormer(context, one));
    const earlier = own();
    if (earlier?.stage === 'established') {
      // A first master is kept before it has passed its gate, which may be what stopped the earlier request.
      const gate = { ...gateOf(earlier), deadline: Date.now() + rollout.healthyMs };
      if (earlier.ready) await passGate(context, { ...gate, machine: earlier.ready.machine });
      return undefined;
    }
    if (earlier)
      await guardWithdrawal(context, lock, earlier, async () =>
        reportOrFail(await cleanUp(lock, { incarnation: earlier, isRollback: true }, DEFAULT_CLEANUP, progress)),
      );

    const { machine: old } = lock.ledger;
    const creation = { lock, request, progress };
    try {
      const prepared = await runBeforeLaunch(creation, terms, await admitLaunch(request, terms));
      const running = await launch(creation, prepared, old && { awaitsAddress: inheritsAddress(request, old) });
      const machine = await attachAddressAndBalancers(creation, running);
      await awaitFitness(running, machine);
      await lock.keepForHealing(running.incarnation, request);
      Object.assign(running.incarnation, { stage: 'established', isShared: true });
      return machine;
    } catch (error) {
      throw await rollBack(creation, own(), error, abortable, context);
    }
  }

  show('replacing');
  try {
    const machine = await underLock(context, request.name, make);
    show('ready');
    return machine;
  } catch (error) {
    show(isCancellation(error) ? 'canceled' : 'failed');
    throw error;
  }
}

/** Terminates the name's old instances. Returns warnings. */
export function retireFormer(context: Restoring, name: string): Promise<string[]> {
  return underLock(context, name, async (lock) => {
    const { machine, successor } = lock.ledger;
    if (!isFormer(context, machine)) return [];
    if (successor) return (await handOver({ ...context, lock })).warnings;
    return reportOrFail(await cleanUp(lock, { incarnation: machine }, DEFAULT_CLEANUP, context.progress)).warnings;
  });
}
