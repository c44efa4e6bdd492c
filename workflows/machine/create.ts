import type { MachineRequest } from '../../contract/schemas/requests.js';
import type { Machine } from '../../contract/schemas/results.js';
import { pathsOf } from '../../model/fields.js';
import type { JoinTerms } from '../../model/launch.js';
import { otherDataMessage } from '../../model/ledger.js';
import { type AcceptedCreate, DEFAULT_ROLLOUT, type RequestSource } from '../../model/requests.js';
import { Abortable } from '../support/abort.js';
import {
  acceptBatchMember,
  acceptMachineRequest,
  admitLaunch,
  awaitClusterStart,
  checkManager,
  hasOtherData,
  saveBeforeChange,
} from '../support/activities.js';
import { passGate } from '../support/gate.js';
import { ProgressTracker } from '../support/progress.js';
import { startTime } from '../support/request.js';
import { attachAddressAndBalancers, awaitRunning, gateFor, type Running } from './attach.js';
import { changesTo, resumeOrAdopt } from './existing.js';
import { launch, runBeforeLaunch } from './launch.js';
import { type Creation, MachineLock } from './lock.js';
import { rollBack } from './roll-back.js';

/** Returns once the machine's instance is running. A repeated request returns the same machine. */
export function createMachine(input: MachineRequest): Promise<Machine> {
  const progress = new ProgressTracker({ of: input });
  return progress.track(async () => {
    const request = await acceptMachineRequest(input);
    return (await create(request, { requestedAt: startTime() }, progress)).machine;
  });
}

/** One machine of a batch. The child reads its request from the batch's history, at `source`. */
export interface BatchEntry extends JoinTerms {
  name: string;
  source: RequestSource;
}

export function createInBatch(entry: BatchEntry): Promise<Created> {
  const progress = new ProgressTracker({ of: entry, isChild: true });
  const { name, source, ...terms } = entry;
  return progress.track(async () => create(await acceptBatchMember(source), terms, progress));
}

export interface Created {
  machine: Machine;
  /** The incarnation's id, if this workflow made the machine and did not just find it. */
  made?: string;
}

/** The steps of every create. */
export async function create(request: AcceptedCreate, terms: JoinTerms, progress: ProgressTracker): Promise<Created> {
  progress.identify(request);
  const { cluster, name, role } = request;
  const { requestedAt, joins, rollout } = terms;
  if (request.checksManager) await checkManager({ cluster });
  const abortable = new Abortable(`the create of machine ${name}`);
  // Only a machine that joins a running cluster has a gate, and hooks that must see it withdrawn.
  const context = joins && rollout ? { cluster, rollout, progress, abortable } : undefined;

  return abortable.run(() =>
    MachineLock.hold(request, { intent: 'create', role, requestedAt }, async (lock) => {
      const creation = { lock, request, progress };
      try {
        progress.enter('preparing');
        const existing = await resumeOrAdopt(creation);
        const running = existing ? await awaitRunning(creation, existing) : await launchAnew(creation, terms);
        const machine = await attachAddressAndBalancers(creation, running);
        const isNew = running.incarnation.stage === 'making';
        if (isNew && context?.rollout.hooks?.afterCreate)
          await passGate(context, gateFor(running, machine, context.rollout));
        if (isNew && running.incarnation.isFounder && request.kubeadm) {
          const { id, launchedAt } = running.instance;
          progress.enter('verifying', 'waiting for kubeadm init');
          await awaitClusterStart({ cluster }, id, launchedAt + (rollout ?? DEFAULT_ROLLOUT).healthyMs);
        }
        progress.enter('ready');
        const isOwn = isNew || request.earlierIncarnations?.includes(running.incarnation.id);
        return await (isOwn ? markEstablished(creation, running, machine) : returnExisting(request, running, machine));
      } catch (error) {
        throw await rollBack(creation, lock.ledger.machine, error, abortable, context);
      }
    }),
  );
}

async function launchAnew(creation: Creation, terms: JoinTerms): Promise<Running> {
  const { request } = creation;
  const { cluster, name } = request;
  let admitted = await admitLaunch(request, terms);
  if (admitted.savesFirst) {
    await saveBeforeChange({ cluster }, { what: 'a create', joining: [name] });
    // A presigned URL has aged meanwhile.
    admitted = await admitLaunch(request, terms);
  }
  return launch(creation, await runBeforeLaunch(creation, terms, admitted));
}

async function markEstablished(
  { lock, request }: Creation,
  { incarnation }: Running,
  machine: Machine,
): Promise<Created> {
  await lock.keepForHealing(incarnation, request);
  Object.assign(incarnation, { stage: 'established', isRevocable: request.isRevocable });
  lock.readyAfterMs = Date.now() - startTime();
  return { machine, made: incarnation.id };
}

/** A repeated create changes nothing, so it warns of whatever its request has that the machine does not. */
async function returnExisting(request: AcceptedCreate, { incarnation }: Running, machine: Machine): Promise<Created> {
  incarnation.isShared = true;
  const warnings = [...machine.warnings];
  const fields = changesTo(incarnation, request).filter(({ path }) => !path.startsWith('spec.'));
  if (fields.length > 0)
    warnings.push(
      `it exists with other values of ${pathsOf(fields)}, which a create does not change and an apply does`,
    );
  const { bootstrapDigest } = incarnation;
  if (bootstrapDigest && (await hasOtherData({ source: request.source }, bootstrapDigest)))
    warnings.push(otherDataMessage(request.name));
  return { machine: { ...machine, warnings } };
}
