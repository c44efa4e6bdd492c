import type { Cluster } from '../contract/schemas/cluster.js';
import { timeOf } from '../model/attention.js';
import { type ClusterLedger, LONGEST_EVERY_MS } from '../model/cluster.js';
import type { PlanRow } from '../model/inventory.js';
import { isRestoring } from '../model/restore.js';
import { everyMsOf } from '../model/snapshots.js';
import type { Trouble } from './machine-healing.js';

const FIRST_BACKOFF_MS = 60_000;

/** Time for the watch to look, and for a large snapshot to be taken. */
const GRACE_MS = 10 * 60_000;

export function isSnapshotDue(ledger: ClusterLedger, now: number): boolean {
  const { cluster, saving: { newestAt = 0, failed } = {} } = ledger;
  if (!cluster?.snapshots || isRestoring(ledger)) return false;
  const everyMs = everyMsOf(cluster.snapshots);
  if (failed) return now >= failed.at + Math.min(everyMs, FIRST_BACKOFF_MS * 2 ** (failed.count - 1));
  // A snapshot is a little younger than the look that started it, and the next would otherwise always be one look late.
  return now >= newestAt + everyMs - Math.min(everyMs, LONGEST_EVERY_MS) / 2;
}

export function troublesOfSnapshots(ledger: ClusterLedger, now: number): Trouble[] {
  const { cluster, saving: { newestAt, failed, undeleted } = {} } = ledger;
  if (!cluster?.snapshots || isRestoring(ledger)) return [];
  const newest = newestAt ? `The newest is of ${timeOf(newestAt)}.` : 'None is on record.';
  const isOverdue = newestAt !== undefined && now > newestAt + 2 * everyMsOf(cluster.snapshots) + GRACE_MS;
  const troubles: [cause: string, nextStep: string][] = [];
  // One failure is no news.
  if (failed && (failed.count > 1 || isOverdue))
    troubles.push([
      `Snapshots are failing. ${newest} ${failed.message}`,
      'Once that is mended, run `millwright snapshot`, or wait for the next try.',
    ]);
  else if (isOverdue) troubles.push([`A snapshot of etcd is overdue. ${newest}`, 'Run `millwright snapshot`.']);
  if (undeleted)
    troubles.push([
      `Old snapshots cannot be deleted: ${undeleted}.`,
      'Allow that, or if the bucket expires them itself, set bestEffortDeleteObjects. Then run `millwright snapshot`.',
    ]);
  return troubles.map(([cause, nextStep]) => ({ kind: 'cluster', name: cluster.name, cause, nextStep }));
}

/** What both a plan and its apply say. */
export function snapshotWarnings(
  { snapshots, watch }: Cluster,
  { cluster: before, machines }: ClusterLedger,
): string[] {
  if (!snapshots && before?.snapshots && Object.keys(machines).length > 0)
    return [`cluster.snapshots is left out, so etcd is no longer saved. What is in ${before.snapshots.s3Uri} stays`];
  return snapshots && watch === false
    ? ['cluster.watch is false, so snapshots have no schedule. They are taken on request, and before a change']
    : [];
}

/** Whether a plan's apply would save etcd first. Nothing is said of a cluster that cannot have snapshots. */
export function snapshotAdvice({ snapshots }: Cluster, { keys }: ClusterLedger, rows: PlanRow[]): string[] {
  const changesMasters = rows.some(
    ({ change, step }) => step.role === 'control-plane' && ['create', 'replace', 'delete'].includes(change.action),
  );
  if (!changesMasters) return [];
  if (snapshots) return [`a snapshot of etcd is saved to ${snapshots.s3Uri} before the control plane is changed`];
  return keys
    ? ['no snapshot of etcd is taken before the control plane is changed. Set cluster.snapshots for that']
    : [];
}
