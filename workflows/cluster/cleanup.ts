import { MAX_LIST_BYTES } from '../../contract/limits.js';
import { inGroupsOf } from '../../contract/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import type { Removable } from '../../model/cleanup.js';
import { cleanupIncomplete, reportFor } from '../../model/failure.js';
import { abridge, fitReport, leftBehind } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { resourceIds } from '../../model/resources.js';
import { type MachineToRemove, phasesOf, type SharedCleanup } from '../machine/delete.js';
import { removeBucket, removeInBulk } from '../support/activities.js';
import { attributesFor } from '../support/children.js';
import { throwIfCancelled } from '../support/failures.js';
import { ProgressTracker } from '../support/progress.js';
import { type MachineResult, startGroups } from './groups.js';

const RESOURCES_IN_ONE_ACTIVITY = 200;

export async function removeMachines(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: MachineToRemove[],
): Promise<MachineResult<CleanupReport>[]> {
  const { cluster, removal, searchable } = request;
  const work = {
    machines,
    shared: { cluster, removal, searchable },
    verb: 'Delete',
    success: phasesOf(machines[0]).last,
    attributes: attributesFor(request),
  };
  return (await startGroups<MachineToRemove, SharedCleanup, CleanupReport>(progress, 'deleteGroup', work)).results;
}

/** Deletes machines side by side, and fails if any of them stays. */
export async function deleteAll(
  progress: ProgressTracker,
  request: AcceptedRequest,
  machines: MachineToRemove[],
  drainMs: number,
): Promise<CleanupReport> {
  return joinReports(
    await removeMachines(progress, { ...request, removal: { ...request.removal, drainMs } }, machines),
  );
}

/** A child's report, or an entry that stands for it if it ended without one. */
export function entriesOf({ name, value, refusal }: MachineResult<CleanupReport>, kind = 'machine'): CleanupEntry[] {
  const reason = refusal?.message ?? 'its delete was canceled';
  return (
    (value ?? refusal?.details.cleanup)?.resources ?? [
      { kind, id: name, machine: name, outcome: 'left-behind', reason },
    ]
  );
}

/** One report on many machines, each of which has judged for itself what it may leave. */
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

/** One list of entries for each resource. */
export async function removeFound(
  { cluster, removal }: Pick<AcceptedRequest, 'cluster' | 'removal'>,
  found: { machine?: string; resource: Removable }[],
): Promise<CleanupEntry[][]> {
  const parts = inGroupsOf(
    RESOURCES_IN_ONE_ACTIVITY,
    found.map(({ resource }) => resource),
  );
  const removed = await Promise.all(parts.map((resources) => removeInBulk({ cluster }, resources, removal)));
  return removed.flat().map((entries, index) => entries.map((entry) => ({ ...entry, machine: found[index]?.machine })));
}

/** Gathers the outcomes of a cleanup of a whole cluster, or of its bucket. */
export class ClusterCleanup {
  readonly entries: CleanupEntry[] = [];
  readonly warnings: string[] = [];
  /** As the records remember it, if the request gave only names. */
  remembered?: Cluster;
  private readonly sparedBuckets: string[] = [];

  constructor(private readonly request: AcceptedRequest) {}

  get cluster(): Cluster {
    return this.remembered ?? this.request.cluster;
  }

  /** A search lags, and may still show what was removed a moment ago. That is not tried again. */
  async remove(found: { machine?: string; resource: Removable }[]): Promise<void> {
    const gone = new Set(this.entries.filter(({ outcome }) => outcome !== 'left-behind').map(({ id }) => id));
    const remaining = found.filter(({ resource }) => !resourceIds(resource).every((id) => gone.has(id)));
    this.entries.push(...(await removeFound({ ...this.request, cluster: this.cluster }, remaining)).flat());
  }

  async removeBuckets(buckets: string[]): Promise<void> {
    for (const bucket of buckets) {
      const { entries, warnings, isSpared } = await removeBucket(
        { cluster: this.cluster },
        bucket,
        this.request.removal.cleanupMs,
      );
      this.entries.push(...entries);
      this.warnings.push(...warnings);
      if (isSpared) this.sparedBuckets.push(bucket);
    }
  }

  reportOrFail(): CleanupReport {
    return reportFor(
      this.cluster,
      this.entries,
      this.warnings,
      ({ kind, id }) => kind === 'bucket' && this.sparedBuckets.includes(id),
    );
  }
}
