import { workflowInfo } from '@temporalio/workflow';
import type { Machine } from '../../contract/schemas/results.js';
import { pathsOf } from '../../model/fields.js';
import type { Arrival } from '../../model/launch.js';
import { type Incarnation, otherDataMessage } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { Course } from '../cluster/guard.js';
import { Abortable } from '../support/abort.js';
import { hasOtherData } from '../support/activities.js';
import { ProgressTracker } from '../support/progress.js';
import { adoptInstance } from './adopt.js';
import { passGate, prepareArrival } from './arrive.js';
import { attach, awaitRunning } from './bring-up.js';
import type { Creation } from './creation.js';
import { launchMachine } from './launch.js';
import { MachineLock } from './lock.js';
import { rollBack } from './roll-back.js';
import { changesTo, findExisting } from './take-over.js';

export interface Provisioned {
  machine: Machine;
  /** The incarnation's id, if it was this workflow that made the machine. */
  made?: string;
  /** Those of an update, which returns no machine. */
  warnings?: string[];
}

/** The one way to make a machine, alone or in a batch. */
export function provision(request: AcceptedCreate, arrival: Arrival, progress: ProgressTracker): Promise<Provisioned> {
  progress.identify(request);
  const { cluster, role } = request;
  const { requestedAt, joins, rollout } = arrival;
  const course = joins && rollout?.hooks ? { cluster, rollout, progress } : undefined;
  const abortable = new Abortable(`the create of machine ${request.name}`);
  return abortable.run(() =>
    MachineLock.hold(request, { intent: 'create', role, requestedAt }, async (lock) => {
      const creation = { lock, request, progress };
      try {
        return await makeReady(creation, arrival, course);
      } catch (error) {
        throw await rollBack(creation, lock.ledger.machine, error, abortable, course);
      }
    }),
  );
}

/** `course` is given if the machine comes to a running cluster that has hooks. */
async function makeReady(creation: Creation, arrival: Arrival, course?: Course): Promise<Provisioned> {
  const { lock, request, progress } = creation;
  progress.enter('preparing');
  const existing =
    (await findExisting(lock, request, progress)) ??
    (request.adopts ? await adoptInstance(creation, request.adopts) : undefined);
  const running = existing
    ? await awaitRunning(creation, existing)
    : await launchMachine(await prepareArrival(creation, arrival));
  const machine = await attach(creation, running);
  if (course?.rollout.hooks?.afterCreate && running.incarnation.stage === 'making')
    await passGate(course, running, machine);
  progress.enter('ready');

  const { incarnation } = running;
  if (incarnation.stage === 'established') {
    incarnation.isShared = true;
    return { machine: { ...machine, warnings: [...machine.warnings, ...(await ignoredIn(request, incarnation))] } };
  }
  Object.assign(incarnation, { stage: 'established', isRevocable: request.isRevocable });
  lock.readyAfterMs = Date.now() - workflowInfo().startTime.getTime();
  return { machine, made: incarnation.id };
}

/** What a repeated create asks for, and leaves as it is. */
async function ignoredIn(request: AcceptedCreate, incarnation: Incarnation): Promise<string[]> {
  const { bootstrapDigest } = incarnation;
  const fields = changesTo(incarnation, request).filter(({ path }) => !path.startsWith('spec.'));
  const warnings =
    fields.length > 0
      ? [`it exists with other values of ${pathsOf(fields)}, which a create does not change and an apply does`]
      : [];
  if (bootstrapDigest && (await hasOtherData({ source: request.source }, bootstrapDigest)))
    warnings.push(otherDataMessage(request.name));
  return warnings;
}
