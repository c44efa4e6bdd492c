import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import type { TaggedMachine } from '../activities/ec2/recall.js';
import type { DeleteMachineRequest } from '../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport } from '../contract/schemas/results.js';
import type { Phase } from '../contract/workflows.js';
import type { Ledger } from '../model/ledger.js';
import { condenseChunks, leftBehind } from '../model/reports.js';
import type { AcceptedRequest } from '../model/requests.js';
import { ofKind, registrationsFor } from '../model/resources.js';
import { MachineLock } from './machine/lock.js';
import { type Cleanup, removeRecorded, reportOrFail } from './machine/removal.js';
import { MachineStatus } from './machine/status.js';
import { acceptRequest, findMachineByTags } from './support/activities.js';
import { cleanupIncomplete, failureIn, throwIfCancelled } from './support/failures.js';

/** Returns once the machine's instance is terminated and all else that was made for it has been tried. */
export function deleteMachine(input: DeleteMachineRequest): Promise<CleanupReport> {
  const status = new MachineStatus(input);
  return status.track(async () => {
    const request = await acceptRequest('deleteMachine', input);
    status.identify(request);
    const report = reportOrFail(await removeMachine(request, status));
    throwIfCancelled();
    return report;
  });
}

/** What a cluster-wide removal says of one machine. */
export interface MachineToRemove {
  name: string;
  isOnRecord?: boolean;
  /** Removes less than the whole machine: one incarnation, as a rollback, or only what earlier ones left. */
  only?: { incarnation: string } | 'leftovers';
}

export type SharedRemoval = Pick<AcceptedRequest, 'cluster' | 'removal' | 'searchable'>;
type MemberRemoval = MachineToRemove & SharedRemoval;

/** Tidying leftovers must not read as the delete of a machine, which may be alive. */
export function phasesOf({ only }: Partial<MachineToRemove> = {}): { first: Phase; last: Phase } {
  return only === 'leftovers'
    ? { first: 'removing-data', last: 'data-removed' }
    : { first: 'deleting', last: 'deleted' };
}

/** One machine of a cluster-wide removal. */
export function deleteMember(request: MemberRemoval): Promise<CleanupReport> {
  const status = new MachineStatus(request, { isMember: true });
  status.identify(request);
  return status.track(async () => {
    const { report, ...cleanup } = await (request.only ? removePart(request, status) : removeMachine(request, status));
    return reportOrFail({ ...cleanup, report: { ...report, resources: condenseChunks(report.resources) } });
  });
}

async function removeMachine(request: MemberRemoval, status: MachineStatus): Promise<Cleanup> {
  const claim = { intent: 'delete' as const, abort: { cleanupMs: request.removal.cleanupMs } };
  const cleanup = await MachineLock.hold(request, claim, (lock) =>
    // Half a delete helps nobody, so one that has begun goes to its end.
    CancellationScope.nonCancellable(async () => {
      lock.ledger.deletedAt = Math.max(lock.ledger.deletedAt ?? 0, workflowInfo().startTime.getTime());
      const warnings = request.isOnRecord ? [] : await addWhatTagsTellOf(lock, request.removal.cleanupMs);
      const [instance] = ofKind(lock.ledger.machine?.resources ?? [], 'instance');
      status.enter('deleting', instance && `waiting for instance ${instance.id} to terminate`, instance?.id);
      const removed = await removeRecorded(lock, { machine: 'delete', leftovers: true }, request.removal, status);
      removed.report.warnings.push(...warnings);
      return removed;
    }),
  );
  status.enter(leftBehind(cleanup.report.resources).length > 0 ? 'left-behind' : 'deleted');
  return cleanup;
}

function removePart({ only, ...request }: MemberRemoval, status: MachineStatus): Promise<Cleanup> {
  return MachineLock.hold(request, { intent: 'clean' }, (lock) => {
    status.enter(phasesOf({ only }).first);
    const isRollback = typeof only === 'object' && only.incarnation === lock.ledger.machine?.id;
    const scope = { machine: isRollback ? ('rollback' as const) : ('keep' as const), leftovers: only === 'leftovers' };
    return removeRecorded(lock, scope, request.removal, status);
  });
}

/** When the record already names the machine, a search that fails must not hold up its termination. */
const SEARCH_PATIENCE_WITH_A_RECORD_MS = 3000;

/** Adds to the ledger any instance that it does not know: the tags are all that is left when Temporal's memory is lost. */
async function addWhatTagsTellOf({ ledger, ref }: MachineLock, cleanupMs: number): Promise<string[]> {
  let tagged: TaggedMachine[];
  try {
    tagged = await findMachineByTags(
      ref,
      ledger.machine ? Math.min(cleanupMs, SEARCH_PATIENCE_WITH_A_RECORD_MS) : cleanupMs,
    );
  } catch (error) {
    const refusal = failureIn(error);
    if (refusal && ledger.machine) return [`only what is on record was removed: ${refusal.message}`];
    if (refusal?.type !== 'Timeout') throw error;
    const unknown: CleanupEntry = {
      kind: 'instance',
      id: ref.name,
      machine: ref.name,
      outcome: 'left-behind',
      reason: refusal.message,
    };
    throw cleanupIncomplete([unknown], { resources: [unknown], warnings: [] });
  }
  for (const { incarnation, instanceId } of unrecorded(ledger, tagged)) {
    const resources = [...incarnation.resources, ...registrationsFor(ref.cluster, incarnation.role, instanceId)];
    ledger.machine ??= { ...incarnation, resources: [] };
    ledger.machine.resources.push(...resources);
  }
  return [];
}

/** The live ones. With no memory and none live, the newest: its delete may have been cut short. */
function unrecorded({ machine, retired }: Ledger, tagged: TaggedMachine[]): TaggedMachine[] {
  const unknown = tagged.filter(({ incarnation: { id } }) => id !== machine?.id && !retired.includes(id));
  const live = unknown.filter(({ isEnding }) => !isEnding);
  return live.length > 0 || machine || retired.length > 0 ? live : unknown.slice(0, 1);
}
