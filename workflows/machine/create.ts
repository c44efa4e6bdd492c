import { workflowInfo } from '@temporalio/workflow';
import type { Machine } from '../../contract/schemas/results.js';
import { pathsOf } from '../../model/fields.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { Abortable } from '../support/abort.js';
import { planLaunch } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';
import { adoptInstance } from './adopt.js';
import { attach, awaitRunning } from './bring-up.js';
import { type Creation, rollBack } from './creation.js';
import { launchMachine } from './launch.js';
import { MachineLock } from './lock.js';
import { changesTo, findExisting } from './take-over.js';

export interface Provisioned {
  machine: Machine;
  /** The incarnation's id, if it was this workflow that made the machine. */
  made?: string;
}

/** The one way to make a machine, alone or in a batch. */
export function provision(
  request: AcceptedCreate,
  requestedAt: number,
  progress: ProgressTracker,
): Promise<Provisioned> {
  progress.identify(request);
  const abortable = new Abortable(`the create of machine ${request.name}`);
  return abortable.run(() =>
    MachineLock.hold(request, { intent: 'create', role: request.role, requestedAt }, async (lock) => {
      const creation = { lock, request, progress };
      try {
        return await makeReady(creation);
      } catch (error) {
        throw await rollBack(creation, lock.ledger.machine, error, abortable);
      }
    }),
  );
}

async function makeReady(creation: Creation): Promise<Provisioned> {
  const { lock, request, progress } = creation;
  progress.enter('preparing');
  const existing =
    (await findExisting(lock, request, progress)) ??
    (request.adopts ? await adoptInstance(creation, request.adopts) : undefined);
  const running = existing
    ? await awaitRunning(creation, existing)
    : await launchMachine(creation, await planLaunch(request));
  const machine = await attach(creation, running);
  progress.enter('ready');

  const { incarnation } = running;
  if (incarnation.stage === 'established') {
    incarnation.isShared = true;
    const ignored = changesTo(incarnation, request);
    const warning = `it exists with other values of ${pathsOf(ignored)}, which a create does not change and an apply does`;
    return { machine: ignored.length > 0 ? { ...machine, warnings: [...machine.warnings, warning] } : machine };
  }
  Object.assign(incarnation, { stage: 'established', isRevocable: request.isRevocable });
  lock.readyAfterMs = Date.now() - workflowInfo().startTime.getTime();
  return { machine, made: incarnation.id };
}
