import { memberName } from '../contract/pools.js';
import type { HookMachine } from '../contract/schemas/results.js';
import type { RemovalReason } from '../contract/workflows.js';
import type { Planned } from './compare-and-set.js';
import type { Gate } from './inventory.js';
import type { Registration } from './resources.js';

/** Instances that are to be terminated, and all that the guard needs to judge that. */
export interface Removal {
  reason: RemovalReason;
  leaving: Leaver[];
  /** Set if they are members of a pool. */
  pool?: string;
  /** The instances that take their place. */
  successors?: Omit<Gate, 'deadline'>;
  /** For a prune: the nodes and pools that its apply has made, which may be these under new names. */
  newcomers?: { machines: string[]; pools: string[] };
  /** Control-plane machines that the same request removes later, and that therefore do not stay. */
  leavingLater?: string[];
  /** Termination protection is to be lifted. */
  force?: boolean;
}

export interface Leaver extends Planned {
  name: string;
  /** Default: every instance of the name. */
  instanceId?: string;
}

export interface VerdictTerms {
  deadline: number;
  /** Set if hooks are to be called, which need the machines described. */
  hasHooks: boolean;
  /** From an earlier verdict. Once a master has left its balancers, they no longer tell whether it worked. */
  working?: string[];
}

/** A verdict of "go". */
export interface Clearance {
  machines: HookMachine[];
  /** Of the instances that run. */
  registrations: Registration[];
  /** The ids of the instances that run and are healthy. */
  working: string[];
}

export function membersLeaving(pool: string, ids: string[], reason: RemovalReason): Removal {
  return { reason, pool, leaving: ids.map((instanceId) => ({ name: memberName(pool, instanceId), instanceId })) };
}
