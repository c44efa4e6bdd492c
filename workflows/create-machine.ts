import { CancelledFailure, isCancellation, TemporalFailure, workflowInfo } from '@temporalio/workflow';
import type { MachineRequest } from '../contract/schemas/requests.js';
import type { Machine } from '../contract/schemas/results.js';
import { failure } from '../model/failure.js';
import { describeLeftBehind, leftBehind } from '../model/reports.js';
import type { AcceptedCreate, RequestSource } from '../model/requests.js';
import { Abortable, aborted } from './machine/abort.js';
import { adoptInstance } from './machine/adopt.js';
import { bringUp } from './machine/bring-up.js';
import { type Job, launchMachine } from './machine/launch.js';
import { MachineLock } from './machine/lock.js';
import { DEFAULT_REMOVAL, removeRecorded } from './machine/removal.js';
import { MachineStatus } from './machine/status.js';
import { findExisting } from './machine/take-over.js';
import { acceptBatchMember, acceptMachineRequest } from './support/activities.js';
import { publicFailure, failureIn } from './support/failures.js';

export interface Provisioned {
  machine: Machine;
  /** The incarnation's id, if it was this workflow that made the machine. */
  made?: string;
}

/** Returns once the machine's instance is running. A repeated request returns the same machine. */
export async function createMachine(input: MachineRequest): Promise<Machine> {
  const status = new MachineStatus(input);
  const requestedAt = workflowInfo().startTime.getTime();
  return status.track(async () => (await provision(await acceptMachineRequest(input), requestedAt, status)).machine);
}

/** One machine of a `createMachines`, whose request it reads from that workflow's history. */
export function createMember(member: {
  name: string;
  source: RequestSource;
  requestedAt: number;
}): Promise<Provisioned> {
  const status = new MachineStatus(member, { isMember: true });
  return status.track(async () => provision(await acceptBatchMember(member.source), member.requestedAt, status));
}

async function provision(request: AcceptedCreate, requestedAt: number, status: MachineStatus): Promise<Provisioned> {
  status.identify(request);
  const abortable = new Abortable(request.name);
  return abortable.run(() =>
    MachineLock.hold(request, { intent: 'create' }, async (lock) => {
      if (requestedAt < (lock.ledger.deletedAt ?? 0)) throw aborted(request.name);
      const job = { lock, request, status };
      try {
        return await makeReady(job);
      } catch (error) {
        throw await rollBack(job, abortable.explain(error), abortable.request?.cleanupMs);
      }
    }),
  );
}

async function makeReady(job: Job): Promise<Provisioned> {
  const { lock, request, status } = job;
  status.enter('preparing');
  const existing = await findExisting(lock, request, status);
  const incarnation = existing ?? (await (request.adopts ? adoptInstance(job, request.adopts) : launchMachine(job)));
  const machine = await bringUp(job, incarnation);
  status.enter('ready');
  if (incarnation.stage === 'established') return { machine };

  incarnation.stage = 'established';
  lock.readyAfterMs = Date.now() - workflowInfo().startTime.getTime();
  return { machine, made: incarnation.id };
}

/** Undoes a machine that no caller has been given, and returns the failure with the outcome added. */
async function rollBack(
  { lock, request, status }: Job,
  error: unknown,
  cleanupMs = DEFAULT_REMOVAL.cleanupMs,
): Promise<unknown> {
  const { machine } = lock.ledger;
  if (machine?.stage !== 'making' || machine.digest !== request.digest || !(error instanceof TemporalFailure))
    return error;

  status.enter('rolling-back');
  const { report } = await removeRecorded(lock, { machine: 'rollback' }, { ...DEFAULT_REMOVAL, cleanupMs }, status);
  const left = leftBehind(report.resources);
  const note =
    left.length > 0 ? ` The rollback left ${describeLeftBehind(left)}. Delete the machine to try again.` : '';
  const refusal = isCancellation(error) ? undefined : failureIn(publicFailure(error));
  // Temporal records no message for a canceled workflow, so a batch would never hear of what its member left.
  if (!refusal && status.isMember && note) return failure('Aborted', `Canceled.${note}`, { cleanup: report });
  if (!refusal) return new CancelledFailure(`Canceled.${note}`);
  const resources = [...(refusal.details.cleanup?.resources ?? []), ...report.resources];
  return failure(refusal.type, refusal.message + note, { ...refusal.details, cleanup: { ...report, resources } });
}
