import { inGroupsOf } from '../../contract/lists.js';
import type { CleanupEntry, CleanupReport } from '../../contract/schemas/results.js';
import type { Removable } from '../../model/cleanup.js';
import { abridge, describeLeftBehind, latestOutcomes, leftBehind } from '../../model/reports.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { isBestEffort, resourceIds } from '../../model/resources.js';
import { type MachineToRemove, phasesOf } from '../delete-machine.js';
import { deleteGroup } from '../machine-group.js';
import { removeBucket, removeInBulk } from '../support/activities.js';
import { cleanupIncomplete } from '../support/failures.js';
import type { ProgressTracker } from '../support/progress.js';
import { type MemberResult, startGroups } from './groups.js';

const RESOURCES_IN_ONE_ACTIVITY = 200;

export async function deleteMembers(
  progress: ProgressTracker,
  { cluster, removal, searchable }: AcceptedRequest,
  members: MachineToRemove[],
): Promise<MemberResult<CleanupReport>[]> {
  const common = { cluster, removal, searchable };
  const success = phasesOf(members[0]).last;
  return (await startGroups(progress, deleteGroup, { members, common, verb: 'Delete', success })).results;
}

/** A member's report, or an entry that stands for it if it ended without one. */
export function entriesOf({ name, value, refusal }: MemberResult<CleanupReport>): CleanupEntry[] {
  const reason = refusal?.message ?? 'its delete was canceled';
  return (
    (value ?? refusal?.details.cleanup)?.resources ?? [
      { kind: 'machine', id: name, machine: name, outcome: 'left-behind', reason },
    ]
  );
}

/** One list of entries for each resource. */
export async function removeFound(
  { cluster, removal }: AcceptedRequest,
  found: { machine?: string; resource: Removable }[],
): Promise<CleanupEntry[][]> {
  const parts = inGroupsOf(
    RESOURCES_IN_ONE_ACTIVITY,
    found.map(({ resource }) => resource),
  );
  const removed = await Promise.all(parts.map((resources) => removeInBulk({ cluster }, resources, removal)));
  return removed.flat().map((entries, index) => entries.map((entry) => ({ ...entry, machine: found[index]?.machine })));
}

/** Gathers the outcomes of a cluster-wide removal. */
export class ClusterCleanup {
  readonly entries: CleanupEntry[] = [];
  readonly warnings: string[] = [];
  private readonly sparedBuckets: string[] = [];

  constructor(private readonly request: AcceptedRequest) {}

  /** A search lags, and may still show what was removed a moment ago. That is not tried again. */
  async remove(found: { machine?: string; resource: Removable }[]): Promise<void> {
    const gone = new Set(this.entries.filter(({ outcome }) => outcome !== 'left-behind').map(({ id }) => id));
    const remaining = found.filter(({ resource }) => !resourceIds(resource).every((id) => gone.has(id)));
    this.entries.push(...(await removeFound(this.request, remaining)).flat());
  }

  async removeBuckets(buckets: string[]): Promise<void> {
    for (const bucket of buckets) {
      const { entries, warnings, isSpared } = await removeBucket(
        { cluster: this.request.cluster },
        bucket,
        this.request.removal.cleanupMs,
      );
      this.entries.push(...entries);
      this.warnings.push(...warnings);
      if (isSpared) this.sparedBuckets.push(bucket);
    }
  }

  reportOrFail(): CleanupReport {
    const resources = abridge(latestOutcomes(this.entries));
    const left = leftBehind(resources).filter(({ kind, id }) => kind !== 'bucket' || !this.sparedBuckets.includes(id));
    const stuck = left.filter(({ kind }) => !isBestEffort(this.request.cluster, kind));
    const excused = left.filter((entry) => !stuck.includes(entry));
    const warnings = [...this.warnings, ...(excused.length > 0 ? [`left behind ${describeLeftBehind(excused)}`] : [])];
    if (stuck.length > 0) throw cleanupIncomplete(stuck, { resources, warnings }, awsCodeIn(stuck[0]?.reason));
    return { resources, warnings };
  }
}

/** A reason that comes from AWS reads `service:Action: Code (message)`. */
function awsCodeIn(reason = ''): string | undefined {
  return /\b\w+:\w+: ([\w.]+\w)/.exec(reason)?.[1];
}
