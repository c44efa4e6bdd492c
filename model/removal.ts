import { memberName } from '../contract/core/pools.js';
import type { RemovalReason } from '../contract/core/workflows.js';
import type { CleanupEntry, HookInput, HookMachine } from '../contract/schemas/results.js';
import type { Unrestored } from './cluster.js';
import type { Planned } from './compare-and-set.js';
import type { Gate } from './inventory.js';
import type { FrozenLaunch, Registration, Resource } from './resources.js';

/** Instances that are to be terminated, and all that the guard needs to judge that. */
export interface Removal {
  reason: RemovalReason;
  leaving: LeavingMachine[];
  /** Set if they are members of a pool. */
  pool?: string;
  /** The instances that take their place. */
  successors?: Omit<Gate, 'deadline'>;
  /** For a prune: the nodes and pools that its apply has made, which may be these under new names. */
  newcomers?: { machines: string[]; pools: string[] };
  /** Control-plane machines that the same request removes later, and that therefore do not stay. */
  leavingLater?: string[];
  /** The nodes that the same roll removes later, if `beforeDelete` has yet to be told of them. */
  outdated?: string[];
  /** Termination protection is to be lifted. */
  force?: boolean;
}

export interface LeavingMachine extends Planned {
  name: string;
  /** Default: every instance of the name. */
  instanceId?: string;
}

export interface PreflightTerms {
  deadline: number;
  /** Set if hooks are to be called, which need the machines described. */
  hasHooks: boolean;
  /** The `working` of an earlier preflight. Once a master has left its balancers, they no longer show whether it worked. */
  working?: string[];
  /** Set while a pause can still stop the removal, which is until the drain begins. */
  heedsPauseFrom?: number;
}

/** What a preflight knows of the instances that it lets go. */
export interface PassedPreflight {
  machines: HookMachine[];
  /** The registrations of the instances that are running. */
  registrations: Registration[];
  /** The ids of the instances that run and are healthy. */
  working: string[];
}

/** What `afterKeep` is told. */
export interface Kept extends Partial<Pick<HookInput, 'machines' | 'outdated' | 'abandoned'>> {
  /** Set if an earlier request should have made this call. */
  owed?: Unrestored;
}

export function membersLeaving(pool: string, ids: string[], reason: RemovalReason): Removal {
  return { reason, pool, leaving: ids.map((instanceId) => ({ name: memberName(pool, instanceId), instanceId })) };
}

export type Removable = Exclude<Resource, FrozenLaunch>;

export interface CleanupTerms {
  cleanupMs: number;
  force?: boolean;
  /** A first attempt that must not hold up the rest. It gives up after a few tries, and a full attempt follows. */
  briefly?: boolean;
  /** Bare metal can take an hour to shut down. A rollout leaves it to that, or waits if it needs what the instance holds. */
  slowShutdown?: 'leave' | 'wait';
  /** A rollback of what this very request launched, which goes ahead even if EC2 cannot be read. */
  isOwnLaunch?: boolean;
}

export interface CleanupOutcome {
  entries: CleanupEntry[];
  awsCode?: string;
  /** AWS refused outright, so the resource is as it was. */
  isUntouched?: boolean;
  /** The disks that outlive an instance, if it was seen just before its termination. They outrank those on record. */
  keptVolumeIds?: string[];
}
