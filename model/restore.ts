import type { Snapshot } from '../contract/schemas/snapshots.js';
import type { Execution } from './messages.js';

/** Stored in a cluster's record. */
export interface Restore {
  snapshot: Snapshot;
  /** The latest request to work on it. */
  run: Execution;
  beganAt: number;
  endedAt?: number;
  /** The incarnations of the masters that it replaces. They are stopped, and stay until the cluster is whole. */
  former: string[];
  /** Those of `former` that no earlier attempt made. They alone share one etcd, to which a user can go back. */
  original: string[];
}

export function isRestoring({ restore }: { restore?: Restore }): boolean {
  return restore !== undefined && !restore.endedAt;
}

/** What a master needs to start from a snapshot. */
export interface SnapshotLink {
  sealedUrl: string;
  sha256: string;
  revisionBump: number;
}

/** The masters' live instances while a restore is under way. */
export interface Generations {
  former: string[];
  original: string[];
  restored: string[];
}

/** How to finish a restore that has stopped, and how to go back. */
export function waysOn({ original, restored }: Generations, region: string): string {
  const finish = 'To finish, run the same restore again.';
  if (original.length === 0) return finish;
  const ec2 = (verb: string, ids: string[]): string[] =>
    ids.length > 0 ? [`\`aws ec2 ${verb}-instances --region ${region} --instance-ids ${ids.join(' ')}\``] : [];
  const commands = [...ec2('terminate', restored), ...ec2('start', original)].join(' and ');
  const back = `run ${commands}, register them in their balancer if they have left it, and apply the files with --allow-replace`;
  return `The old masters' disks are kept. ${finish} To go back to the old masters, ${back}.`;
}
