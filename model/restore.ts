import type { Snapshot } from '../contract/schemas/snapshots.js';

// The shapes in this file are stored in a cluster's record.

export interface Restore {
  snapshot: Snapshot;
  beganAt: number;
  endedAt?: number;
  /** The incarnations that the masters had when it began. They are stopped, and stay until the cluster is whole. */
  former: string[];
}

export function isRestoring({ restore }: { restore?: Restore }): boolean {
  return restore !== undefined && !restore.endedAt;
}
