import { CancellationScope } from '@temporalio/workflow';
import { parseMemberName } from '../../contract/core/pools.js';
import type { Phase } from '../../contract/core/workflows.js';
import type { DeleteMachineRequest } from '../../contract/schemas/requests.js';
import type { CleanupReport } from '../../contract/schemas/results.js';
import { generationOf, type Planned, refuseIfOvertaken } from '../../model/compare-and-set.js';
import { cleanupIncomplete } from '../../model/failure.js';
import type { Deletable, TaggedMachine } from '../../model/inventory.js';
import { type ClusterRef, incarnationsIn, instanceOf, isOnRecord, isRetired, type Ledger } from '../../model/ledger.js';
import type { Removal } from '../../model/removal.js';
import { condenseChunks, latestOutcomes, leftBehind, leftBehindEntry } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { ofKind, registrationsFor } from '../../model/resources.js';
import { findDeletableByTags, noteMemberDeletes, saveBeforeChange, shrinkPools } from '../support/activities.js';
import { failureIn, throwIfCancelled } from '../support/failures.js';
import { removeGuarded } from '../support/guard.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest, startTime, withRememberedHooks } from '../support/request.js';
import { type Cleanup, cleanUp, reportOrFail } from './cleanup.js';
import { removeBootedData } from './data.js';
import { MachineLock } from './lock.js';
import { contextOfJoinedMaster, guardWithdrawal } from './roll-back.js';

/** Returns once the machine's instance is terminated and all else that was made for it has been tried. */
export function deleteMachine(input: DeleteMachineRequest): Promise<CleanupReport> {
  const progress = new ProgressTracker({ of: input });
  async function remove(request: AcceptedRequest): Promise<CleanupReport> {
    const report = await deleteByName(request, [request.name], progress, async (guarded) =>
      reportOrFail(await removeMachine(guarded, progress)),
    );
    throwIfCancelled();
    return report;
  }
  return runRequest('deleteMachine', input, remove, progress);
}

/** Takes named machines through the guard, and then calls `remove`. With `shrink`, their pools get smaller first. */
export async function deleteByName(
  accepted: AcceptedRequest,
  names: string[],
  progress: ProgressTracker,
  remove: (request: AcceptedRequest) => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const request = await withRememberedHooks(accepted);
  const { cluster, shrink, cleanupOptions, rollout } = request;
  const removal: Removal = { reason: 'deleted', leaving: names.map((name) => ({ name })), force: cleanupOptions.force };
  // Only a cluster with keys can be saved, and that has hooks unless they are turned off.
  const maySave = (cluster.snapshots ?? rollout.hooks ?? rollout.skipsHooks) && !names.every(parseMemberName);
  const warnings = maySave ? await saveBeforeChange({ cluster }, { what: 'a delete', leaving: names }) : [];
  const removed = await removeGuarded({ cluster, rollout, progress }, removal, async (drainMs) => {
    const members = shrink && (await shrinkPools({ cluster }, names, cleanupOptions, startTime()));
    const rejoinsIfRefused = !rollout.hooks?.beforeDelete;
    const report = await asDeletesOfMembers(request, shrink ? [] : names, () =>
      remove({ ...request, cleanupOptions: { ...cleanupOptions, drainMs, rejoinsIfRefused } }),
    );
    return members ? { ...report, resources: latestOutcomes([...members, ...report.resources]) } : report;
  });
  return { ...removed, warnings: [...warnings, ...removed.warnings] };
}

/** Tells the pools of any members among the names that these are meant to end, so that they report no loss. */
async function asDeletesOfMembers<T>({ cluster }: ClusterRef, names: string[], remove: () => Promise<T>): Promise<T> {
  const members = names.filter(parseMemberName);
  if (members.length === 0) return remove();
  await noteMemberDeletes({ cluster }, members, true);
  try {
    return await remove();
  } catch (error) {
    const resources = failureIn(error)?.details.cleanup?.resources ?? [];
    const ended = resources.filter(({ kind, outcome }) => kind === 'instance' && outcome !== 'left-behind');
    const staying = members.filter((name) => !ended.some(({ id }) => id === parseMemberName(name)?.instanceId));
    await CancellationScope.nonCancellable(() => noteMemberDeletes({ cluster }, staying, false));
    throw error;
  }
}

/** Deletes one machine of a batch, or the part of it that `only` names. */
export function deleteInBatch(request: MachineToRemove & SharedCleanup): Promise<CleanupReport> {
  const progress = new ProgressTracker({ of: request, isChild: true });
  progress.identify(request);
  return progress.track(async () => {
    if (request.only === 'data') return condensed(await removeBootedData(request, progress));
    const cleanup = await (request.only ? removePart(request, progress) : removeMachine(request, progress));
    return reportOrFail({ ...cleanup, report: condensed(cleanup.report) });
  });
}

function condensed({ resources, warnings }: CleanupReport): CleanupReport {
  return { resources: condenseChunks(resources), warnings };
}

/** One machine of a delete of many. */
export interface MachineToRemove extends Planned {
  name: string;
  isOnRecord?: boolean;
  /** Removes less than the whole machine: one incarnation, as a rollback, what earlier ones left, or its stored data. */
  only?: { incarnation: string } | 'leftovers' | 'data';
}

export type SharedCleanup = Pick<AcceptedRequest, 'cluster' | 'cleanupOptions' | 'searchable'>;

/** Removing data or leftovers has phases of its own, so that a live machine never shows as deleted. */
export function phasesOf({ only }: Partial<MachineToRemove> = {}): { first: Phase; last: Phase } {
  return typeof only === 'string'
    ? { first: 'removing-data', last: 'data-removed' }
    : { first: 'deleting', last: 'deleted' };
}

/** The steps of every delete. */
async function removeMachine(request: MachineToRemove & SharedCleanup, progress: ProgressTracker): Promise<Cleanup> {
  const { name, cleanupOptions, planned } = request;

  async function removeUnderLock(lock: MachineLock): Promise<Cleanup> {
    const { ledger } = lock;
    const generations = incarnationsIn(ledger).map(generationOf);
    refuseIfOvertaken(
      `Machine ${name}`,
      { planned },
      { generation: generations.find((one) => one === planned) ?? generations[0] },
    );
    ledger.deletedAt = Math.max(ledger.deletedAt ?? 0, startTime());
    const warnings = request.isOnRecord ? [] : await addUnrecordedInstances(lock, cleanupOptions.cleanupMs);
    if (ledger.successor) ledger.machine?.resources.push(...ledger.successor.resources);
    ledger.successor = undefined;

    const instance = instanceOf(ledger.machine);
    progress.enter('deleting', instance && `waiting for instance ${instance.id} to terminate`, instance?.id);
    const scope = { incarnation: ledger.machine, leftovers: true };
    const cleanup = await cleanUp(lock, scope, cleanupOptions, progress);
    cleanup.report.warnings.push(...warnings);
    return cleanup;
  }

  const cleanup = await MachineLock.hold(
    request,
    { intent: 'delete', abort: { cleanupMs: cleanupOptions.cleanupMs } },
    (lock) =>
      // Half a delete helps nobody, so a cancel no longer stops it once it has the lock.
      CancellationScope.nonCancellable(() => removeUnderLock(lock)),
  );
  progress.enter(leftBehind(cleanup.report.resources).length > 0 ? 'left-behind' : 'deleted');
  return cleanup;
}

/** Rolls back one incarnation, or removes the leftovers of earlier ones. */
function removePart(
  { only, ...request }: MachineToRemove & SharedCleanup,
  progress: ProgressTracker,
): Promise<Cleanup> {
  return MachineLock.hold(request, { intent: 'clean' }, async (lock) => {
    progress.enter(phasesOf({ only }).first);
    const { machine, successor } = lock.ledger;
    const isOurs = typeof only === 'object' && only.incarnation === machine?.id && !machine.isShared && !successor;
    const scope = { incarnation: isOurs ? machine : undefined, isRollback: true, leftovers: only === 'leftovers' };
    const remove = (): Promise<Cleanup> =>
      cleanUp(lock, scope, { ...request.cleanupOptions, isOwnLaunch: isOurs }, progress);
    const context = isOurs && (await contextOfJoinedMaster(lock, machine, progress));
    if (!context) return remove();
    return {
      report: await guardWithdrawal(context, lock, machine, async () => reportOrFail(await remove())),
      stuck: [],
    };
  });
}

/** When the record already names the machine, a search that fails must not hold up its termination. */
const SEARCH_TIMEOUT_WITH_A_RECORD_MS = 3000;

/** Searches EC2 by tags, and adds to the ledger any instance that it lacks. Returns warnings. */
async function addUnrecordedInstances({ ledger, ref }: MachineLock, cleanupMs: number): Promise<string[]> {
  let found: Deletable;
  try {
    const timeoutMs = ledger.machine ? Math.min(cleanupMs, SEARCH_TIMEOUT_WITH_A_RECORD_MS) : cleanupMs;
    found = await findDeletableByTags(ref, timeoutMs);
  } catch (error) {
    const cause = failureIn(error);
    if (cause && ledger.machine) return [`only what is on record was removed: ${cause.message}`];
    if (cause?.type !== 'Timeout') throw error;
    const unknown = leftBehindEntry('instance', ref.name, cause.message, ref.name);
    throw cleanupIncomplete([unknown], { resources: [unknown], warnings: [] });
  }
  for (const { incarnation, instanceId } of unrecorded(ledger, found.tagged)) {
    const resources = [...incarnation.resources, ...registrationsFor(ref.cluster, incarnation.role, instanceId)];
    ledger.machine ??= { ...incarnation, resources: [] };
    // A second instance of one launch has the same data and address as the first.
    const isTwin = incarnation.id === ledger.machine.id && ledger.machine.resources.length > 0;
    ledger.machine.resources.push(...(isTwin ? ofKind(resources, 'instance') : resources));
  }
  return found.warnings;
}

/**
 * Returns the live instances that have this machine's tags and are not in the ledger. If there are none and the ledger
 * is empty, returns the newest ended instance, so that an interrupted delete can finish.
 */
function unrecorded(ledger: Ledger, tagged: TaggedMachine[]): TaggedMachine[] {
  const { machine, retired } = ledger;
  const unknown = tagged.filter(
    ({ incarnation: { id }, instanceId, token }) =>
      !isOnRecord(ledger, instanceId, token) &&
      !isRetired(ledger, instanceId, id) &&
      instanceId !== machine?.adoption?.instanceId,
  );
  const live = unknown.filter(({ isEnding }) => !isEnding);
  return live.length > 0 || machine || retired.length > 0 ? live : unknown.slice(0, 1);
}
