import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { Phase } from '../../contract/workflows.js';
import { editionOf, type Planned, refuseIfOvertaken } from '../../model/compare-and-set.js';
import { cleanupIncomplete } from '../../model/failure.js';
import type { TaggedMachine } from '../../model/inventory.js';
import { incarnationsIn, instanceOf, isOnRecord, isRetired, type Ledger } from '../../model/ledger.js';
import { leftBehind } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { ofKind, registrationsFor } from '../../model/resources.js';
import { findMachineByTags } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { type Cleanup, cleanUp } from './cleanup.js';
import { MachineLock } from './lock.js';

/** What a cleanup of many machines says of one. */
export interface MachineToRemove extends Planned {
  name: string;
  isOnRecord?: boolean;
  /** Its instance, which EC2 has already agreed to terminate. */
  terminating?: string[];
  /** Removes less than the whole machine: one incarnation, as a rollback, what earlier ones left, or its stored data. */
  only?: { incarnation: string } | 'leftovers' | 'data';
}

export type SharedCleanup = Pick<AcceptedRequest, 'cluster' | 'removal' | 'searchable' | 'release'>;

/** Tidying must not read as the delete of a machine, which may be alive. */
export function phasesOf({ only }: Partial<MachineToRemove> = {}): { first: Phase; last: Phase } {
  return typeof only === 'string'
    ? { first: 'removing-data', last: 'data-removed' }
    : { first: 'deleting', last: 'deleted' };
}

export async function removeMachine(
  request: MachineToRemove & SharedCleanup,
  progress: ProgressTracker,
): Promise<Cleanup> {
  const { removal, terminating, planned } = request;
  const cleanup = await MachineLock.hold(
    request,
    { intent: 'delete', abort: { cleanupMs: removal.cleanupMs } },
    (lock) =>
      // Half a delete helps nobody, so one that has begun goes to its end.
      CancellationScope.nonCancellable(async () => {
        const { ledger } = lock;
        const editions = incarnationsIn(ledger).map(editionOf);
        refuseIfOvertaken(
          `Machine ${request.name}`,
          { planned },
          { edition: editions.find((one) => one === planned) ?? editions[0] },
        );
        ledger.deletedAt = Math.max(ledger.deletedAt ?? 0, workflowInfo().startTime.getTime());
        const warnings = request.isOnRecord ? [] : await addWhatTagsTellOf(lock, removal.cleanupMs);
        if (ledger.successor) ledger.machine?.resources.push(...ledger.successor.resources);
        ledger.successor = undefined;

        const instance = instanceOf(ledger.machine);
        progress.enter('deleting', instance && `waiting for instance ${instance.id} to terminate`, instance?.id);
        const removed = await cleanUp(
          lock,
          { incarnation: ledger.machine, leftovers: true },
          { ...removal, terminating },
          progress,
        );
        removed.report.warnings.push(...warnings);
        return removed;
      }),
  );
  progress.enter(leftBehind(cleanup.report.resources).length > 0 ? 'left-behind' : 'deleted');
  return cleanup;
}

export function removePart(
  { only, ...request }: MachineToRemove & SharedCleanup,
  progress: ProgressTracker,
): Promise<Cleanup> {
  return MachineLock.hold(request, { intent: 'clean' }, (lock) => {
    progress.enter(phasesOf({ only }).first);
    const { machine } = lock.ledger;
    const isOurs =
      typeof only === 'object' && only.incarnation === machine?.id && !machine.isShared && !lock.ledger.successor;
    return cleanUp(
      lock,
      { incarnation: isOurs ? machine : undefined, isRollback: true, leftovers: only === 'leftovers' },
      request.removal,
      progress,
    );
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
    const cause = failureIn(error);
    if (cause && ledger.machine) return [`only what is on record was removed: ${cause.message}`];
    if (cause?.type !== 'Timeout') throw error;
    const unknown: CleanupEntry = {
      kind: 'instance',
      id: ref.name,
      machine: ref.name,
      outcome: 'left-behind',
      reason: cause.message,
    };
    throw cleanupIncomplete([unknown], { resources: [unknown], warnings: [] });
  }
  for (const { incarnation, instanceId, token } of unrecorded(ledger, tagged)) {
    const resources = [...incarnation.resources, ...registrationsFor(ref.cluster, incarnation.role, instanceId)];
    ledger.machine ??= { ...incarnation, resources: [] };
    // A copy's tags name the data and address of the instance that it was copied from.
    const isCopy = token && incarnation.id === ledger.machine.id && ledger.machine.resources.length > 0;
    ledger.machine.resources.push(...(isCopy ? ofKind(resources, 'instance') : resources));
  }
  return [];
}

/** The live ones, those with copied tags among them. With no memory and none live, the newest: its delete may have been cut short. */
function unrecorded(ledger: Ledger, tagged: TaggedMachine[]): TaggedMachine[] {
  const { machine, retired } = ledger;
  const unknown = tagged.filter(({ incarnation: { id }, instanceId, token }) =>
    // 0.1.0's search gave no token, and went by the incarnation alone.
    token
      ? !isOnRecord(ledger, instanceId, token) &&
        !isRetired(ledger, instanceId, id) &&
        instanceId !== machine?.adoption?.instanceId
      : id !== machine?.id && !retired.includes(id),
  );
  const live = unknown.filter(({ isEnding }) => !isEnding);
  return live.length > 0 || machine || retired.length > 0 ? live : unknown.slice(0, 1);
}
