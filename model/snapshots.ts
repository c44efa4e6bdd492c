import { milliseconds } from '../contract/core/duration.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { SnapshotSettings } from '../contract/schemas/snapshots.js';

// `Saving` is stored in a cluster's record.

/** How the snapshots of a cluster have fared under its present settings. */
export interface Saving {
  newestAt?: number;
  /** The failures since then, with the message of the last. */
  failed?: { at: number; count: number; message: string };
  /** Why S3 refused to delete old ones. */
  undeleted?: string;
}

export interface SaveOutcome {
  at: number;
  failure?: string;
  undeleted?: string;
}

/** What a request or healing is about to do. */
export interface ComingChange {
  /** Such as `an apply`. */
  what: string;
  /** The masters that it launches into a running cluster. */
  joining?: string[];
  /** The machines that it replaces or deletes, of any role. */
  leaving?: string[];
}

export const DEFAULT_KEEP = 48;

export function everyMsOf({ every = '1h' }: SnapshotSettings): number {
  return milliseconds(every);
}

/** A snapshot that takes longer is given up. */
export const LONGEST_SAVE_MS = 60 * 60_000;

/** The reason of a snapshot that the watch took. Retention reads it from S3, so it must not change. */
export const SCHEDULED = 'scheduled';

export function savingAfter(saving: Saving = {}, { at, failure, undeleted }: SaveOutcome): Saving {
  if (failure) return { ...saving, failed: { at, count: (saving.failed?.count ?? 0) + 1, message: failure } };
  return { newestAt: Math.max(at, saving.newestAt ?? 0), undeleted };
}

export function hasSnapshots(given: Cluster, { cluster: remembered }: { cluster?: Cluster }): boolean {
  return (given.snapshots ?? remembered?.snapshots) !== undefined;
}

/** A request that does not say where snapshots go has the cluster that is on record, with its own way to reach it. */
export function withSnapshotSettings(given: Cluster, { cluster: remembered }: { cluster?: Cluster }): Cluster {
  return given.snapshots || !remembered?.snapshots ? given : { ...remembered, identity: given.identity };
}

export function unsavable(cluster: string, why: string): string {
  return (
    `The etcd of cluster ${cluster} cannot be saved, because ${why}. Snapshots are for kubeadm clusters with stacked ` +
    'etcd whose keys Millwright holds. For any other, leave cluster.snapshots out.'
  );
}
