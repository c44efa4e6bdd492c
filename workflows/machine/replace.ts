import { someOf } from '../../contract/lists.js';
import type { Machine } from '../../contract/schemas/results.js';
import { editionOf, isOvertaken, type Planned, refuseIfOvertaken } from '../../model/compare-and-set.js';
import { failure } from '../../model/failure.js';
import { isInPlace } from '../../model/fields.js';
import { assumeRegistered, type MachineRef } from '../../model/ledger.js';
import type { AcceptedCreate, AcceptedRollout } from '../../model/requests.js';
import { withControlPlaneTurn } from '../cluster/turn.js';
import { Abortable } from '../support/abort.js';
import { checkControlPlane, describeMachines } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';
import { MachineLock } from './lock.js';
import { gateAgain, handOver, raiseSuccessor, settleSuccessor, type Succession } from './succession.js';
import { changesTo, recall } from './take-over.js';
import { applyUpdate } from './update.js';

export interface Replacement extends Planned {
  request: AcceptedCreate;
  rollout: AcceptedRollout;
  requestedAt: number;
  progress: ProgressTracker;
}

/** Gives a machine a new instance. The old one is untouched until its successor has passed its gate. */
export function replace(replacement: Replacement): Promise<Machine> {
  const { request, rollout, requestedAt, progress } = replacement;
  const { cluster, name, role } = request;
  const abortable = new Abortable(`the replacement of machine ${name}`);
  const withLock = <T>(machine: string, work: (succession: Succession) => Promise<T>): Promise<T> =>
    MachineLock.hold({ cluster, name: machine }, { intent: 'create', role, requestedAt }, (lock) =>
      work({ cluster, lock, rollout, progress, abortable }),
    );

  return abortable.run(async () => {
    const { machines } = await describeMachines({ cluster }, [name]);
    if (machines.some(({ pool }) => pool))
      throw failure('Conflict', `${name} is a member of a pool. Delete it, and the pool makes another.`);
    if (![request, ...machines].some((machine) => machine.role === 'control-plane'))
      return withLock(name, (succession) => replaceHeld(replacement, succession));

    return withControlPlaneTurn({ cluster }, async () => {
      const { unfinished } = await checkControlPlane({ cluster });
      for (const other of unfinished)
        if (other !== name) await withLock(other, (succession) => settleSuccessor(succession, { isNamed: false }));
      return withLock(name, (succession) => replaceHeld(replacement, succession));
    });
  });
}

async function replaceHeld({ request, requestedAt, planned }: Replacement, succession: Succession): Promise<Machine> {
  const { lock, progress } = succession;
  const { cluster, name } = request;
  progress.enter('preparing');
  const found = await recall(lock);
  const look = { edition: found && editionOf(found) };
  if (found) assumeRegistered(found, cluster);
  const { successor } = lock.ledger;
  if (found && successor?.isFromTags && successor.stage === 'making')
    await gateAgain(request, succession, found, successor);
  await settleSuccessor(succession, { isNamed: true });

  const old = lock.ledger.machine;
  if (old?.stage !== 'established') {
    throw failure(
      'Conflict',
      `Machine ${name} ${old ? 'is half made or half removed' : 'does not exist'}, so it cannot be replaced. Create it.`,
    );
  }
  const isAsAsked = old.digest === request.digest && changesTo(old, request).every(isInPlace);
  const isMadeSince = old !== found || (isOvertaken({ planned }, look) && old.edition === undefined);
  if (isMadeSince && isAsAsked && old.ready) {
    if (old.isFromTags && !old.applied) await applyUpdate({ lock, request, progress }, old);
    return ready(progress, old.ready.machine);
  }
  refuseIfOvertaken(`Machine ${name}`, { planned }, look);
  if (old.role === 'control-plane') await refuseWhileOthersAil(lock.ref);

  await raiseSuccessor(request, requestedAt, succession, old);
  return ready(progress, await succession.abortable.despiteCancel(() => handOver(succession)));
}

function ready(progress: ProgressTracker, machine: Machine): Machine {
  progress.enter('ready');
  return machine;
}

async function refuseWhileOthersAil({ cluster, name }: MachineRef): Promise<void> {
  const { unhealthy } = await checkControlPlane({ cluster });
  if (unhealthy.length === 0 || unhealthy.some((machine) => machine.name === name)) return;
  const ailing = someOf(
    unhealthy.map((machine) => `${machine.name} is ${machine.reason}`),
    5,
  );
  throw failure(
    'Conflict',
    `Machine ${name} is healthy, and is not replaced while ${ailing}. Mend or replace that first.`,
  );
}
