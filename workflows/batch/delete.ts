import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import type { CompleteBootstrapRequest, RequestOf } from '../../contract/schemas/requests.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import { cleanupIncomplete } from '../../model/failure.js';
import { abridge, fitReport, leftBehind, leftBehindEntry } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { removeBootedData } from '../machine/data.js';
import {
  deleteByName,
  type deleteInBatch,
  type MachineToRemove,
  phasesOf,
  type SharedCleanup,
} from '../machine/delete.js';
import { startOwnChild } from '../support/children.js';
import { throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest } from '../support/request.js';
import { type Group, type MachineResult, startGroups } from './groups.js';
import { childOptionsFor, runGroup } from './run-group.js';

/** Deletes machines side by side, each as `deleteMachine` would. */
export function deleteMachines(input: RequestOf<'deleteMachines'>): Promise<CleanupReport> {
  return runRequest('deleteMachines', input, (request, progress) => {
    const { names = [] } = request;
    const machines = names.map((name) => ({ name }));
    return deleteByName(request, names, progress, async (guarded) =>
      joinReports(await removeMachines(progress, guarded, machines)),
    );
  });
}

/** Removes the stored bootstrap data of one machine, or of many. The machines stay. */
export function completeBootstrap(input: CompleteBootstrapRequest): Promise<CleanupReport> {
  const isForMany = Array.isArray((input as Partial<CompleteBootstrapRequest> | undefined)?.names);
  const progress = new ProgressTracker(isForMany ? {} : { of: input });
  async function removeData(request: AcceptedRequest): Promise<CleanupReport> {
    if (!request.names) return removeBootedData(request, progress);
    const machines = request.names.map((name) => ({ name, only: 'data' as const }));
    return joinReports(await removeMachines(progress, request, machines));
  }
  return runRequest('completeBootstrap', input, removeData, progress);
}

const DELETING_AT_ONCE = 300;

/** Deletes up to a hundred machines side by side. */
export function deleteGroup({
  machines,
  groups,
  ...shared
}: Group<MachineToRemove> & SharedCleanup): Promise<MachineResult<CleanupReport>[]> {
  return runGroup(machines, { atOnce: DELETING_AT_ONCE, groups, ...phasesOf(machines[0]) }, (machine) =>
    startOwnChild<typeof deleteInBatch>(
      'deleteInBatch',
      { ...shared, ...machine },
      childOptionsFor('delete', machine.name, shared),
    ),
  );
}

/** Hands machines to groups, which delete them side by side. */
export async function removeMachines(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: MachineToRemove[],
): Promise<MachineResult<CleanupReport>[]> {
  const { cluster, cleanupOptions, searchable } = request;
  const work = {
    machines,
    shared: { cluster, cleanupOptions, searchable },
    verb: 'Delete',
    success: phasesOf(machines[0]).last,
  };
  return (await startGroups<MachineToRemove, SharedCleanup, CleanupReport>(progress, 'deleteGroup', work)).results;
}

/** A child's report, or an entry that stands for it if it ended without one. */
export function entriesOf(
  { name, value, cause }: MachineResult<CleanupReport>,
  kind: 'machine' | 'pool' = 'machine',
): CleanupEntry[] {
  const reason = cause?.message ?? 'its delete was canceled';
  return (value ?? cause?.details.cleanup)?.resources ?? [leftBehindEntry(kind, name, reason, name)];
}

/** Joins the machines' reports. It fails if any machine's delete failed, and not for what best effort has left. */
export function joinReports(results: MachineResult<CleanupReport>[]): CleanupReport {
  throwIfCancelled();
  const report = {
    resources: abridge(results.flatMap((result) => entriesOf(result))),
    warnings: results.flatMap(({ value }) => value?.warnings ?? []),
  };
  const stuck = leftBehind(results.filter(({ value }) => !value).flatMap((result) => entriesOf(result)));
  if (stuck.length > 0) throw cleanupIncomplete(stuck, report);
  return fitReport(report, MAX_LIST_BYTES);
}
