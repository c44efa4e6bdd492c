import type { CleanupEntry } from '../contract/schemas/results.js';
import type { FrozenLaunch, Resource } from './resources.js';

export type Removable = Exclude<Resource, FrozenLaunch>;

export interface CleanupTerms {
  cleanupMs: number;
  force?: boolean;
  /** The ids of instances that EC2 has already agreed to terminate, and that only need watching. */
  terminating?: string[];
  /** A few tries, for what must not hold up the rest. Best effort implies it. */
  briefly?: boolean;
  /** Bare metal can go on shutting down for an hour. A rollout leaves it to that, or waits if it needs what the instance holds. */
  slowShutdown?: 'leave' | 'wait';
}

export interface CleanupOutcome {
  entries: CleanupEntry[];
  awsCode?: string;
  /** AWS refused outright, so the resource is as it was. */
  isUntouched?: boolean;
}
