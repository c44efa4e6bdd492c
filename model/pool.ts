import type { RemovalReason } from '../contract/core/workflows.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { DrainTimeouts, MachineRequest, Pace, Pool } from '../contract/schemas/requests.js';
import type { HookInput, Loss, PoolSummary } from '../contract/schemas/results.js';
import type { Planned } from './compare-and-set.js';
import type { HealSettings } from './disruptions.js';
import type { Applied } from './fields.js';
import type { Dated, MachineRef } from './ledger.js';
import type { Abort, Execution, Failure } from './messages.js';
import type { AcceptedHooks, AcceptedRollout, KubeadmFacts, RequestSource } from './requests.js';
import type { FrozenLaunch, StoredData } from './resources.js';

// The shapes in this file are stored in records. If you change one, convert its old form in compat/.

/** What a pool launches from. It is the input of the pool's record, so that no change to the ledger copies it. */
export interface PoolRequest extends Pool {
  cluster: Cluster;
  kubeadm?: KubeadmFacts;
}

/** One way to launch members: the spec or one of its fallbacks, in one subnet. */
export interface LaunchOption {
  /** 0 for the spec itself, then each fallback. */
  candidate: number;
  subnetId: string;
  zone: string;
  /** A fallback with a subnet of its own, which is no part of the spread. */
  isLastResort?: boolean;
  /** The pool lists no subnets of its own, so its zones get equal shares, however many subnets each has. */
  isSpreadByZone?: boolean;
}

export interface PoolSettings extends Dated {
  cluster: Cluster;
  replicas: number;
  /** The pace of the pass under way. Each pass sets it anew. */
  maxSurge: number | string;
  maxUnavailable?: number | string;
  /** A digest of all that only a replacement can change. A member that is tagged with another is outdated. */
  revision: string;
  /** Earlier revisions whose members were found to match this one, and so are not outdated. */
  equivalentRevisions?: string[];
  /** What its lookup found for each architecture when the revision began. Absent while only 0.2.0 has applied it. */
  images?: Record<string, string>;
  /** Set anew by each request that changes the pool. Absent while only 0.2.0 has. */
  generation?: string;
  applied: Applied;
  options: LaunchOption[];
  /** The subnets of fallbacks that it once had. A change of fallbacks outdates no member. */
  formerSubnets: string[];
  capacityMs: number;
  readyMs: number;
  drainTimeouts?: DrainTimeouts;
  /** A digest of its `s3Uri` object at the apply. Without it, whoever can rewrite the object would be root on the next member. */
  objectDigest?: string;
  heal?: HealSettings;
}

/** One `RunInstances` call. It is kept for as long as reads may miss its instances. */
export interface PoolLaunch extends LaunchOption {
  token: string;
  revision: string;
  count: number;
  at: number;
  ids: string[];
  /** Its instances replace others, and have a gate to pass. */
  isSuccessor?: boolean;
  /** Its instances are no successors, and have only `afterCreate` to pass. */
  awaitsAfterCreate?: boolean;
  /** Healing launched them beside members that may yet recover. */
  isSpare?: boolean;
  /** A quota refused it whole, so the next launches ask for fewer. */
  isOverQuota?: boolean;
  /** Until the call's outcome is known. Meanwhile it counts as `count` members. */
  unsettled?: FrozenLaunch;
}

/** The pool's bootstrap data in a store. */
export interface StoredCopy {
  incarnation: string;
  resource: StoredData;
  expiresAt: number;
  /** Absent if 0.2.0 stored it. */
  ttlMs?: number;
  /** A digest of the data and its place. Absent once the copy may be incomplete, so that no more members launch on it. */
  digest?: string;
}

export interface MemberEntry {
  /**
   * Absent once the member has been admitted.
   * `successor`: it is to replace another member, and has not passed its gate.
   * `joining`: it comes from a scale-out or from healing, and has not passed `afterCreate`.
   * `withdrawn`: it has failed its gate, and stays until `beforeDelete` lets it go.
   */
  stage?: 'successor' | 'joining' | 'withdrawn';
  /** It is about to be terminated, or has been told to. */
  isLeaving?: boolean;
  /** A delete has already lowered the pool's `replicas` for it. */
  isCountedOut?: boolean;
  /** As for its launch, until the pool is back at its size. */
  isSpare?: boolean;
  /** The scale-in under way has found that EC2 would not terminate it. */
  isProtected?: boolean;
  /** The fallback that launched it. */
  candidate?: number;
  stoppedSince?: number;
  /** Its private address, for `afterDelete`: EC2 forgets that when an instance ends. */
  address?: string;
  /** The data volumes that it will leave. */
  keptVolumeIds?: string[];
}

export interface LostMember {
  id: string;
  zone?: string;
  address?: string;
  launchedAt?: number;
}

/** Why launches are paused. */
export interface LaunchBackoff {
  failure: Failure;
  /** How many have come in a row. Each doubles the pause. */
  count: number;
  since: number;
  until: number;
}

/** All that the engine remembers about one pool. */
export interface PoolLedger {
  revision: number;
  /** Tells an activity whether the latest write was its own, or that of an earlier attempt which is still running. */
  writeId?: string;
  settings?: PoolSettings;
  /** What the pool goes back to if an apply fails before it has updated the members, or a roll before its first gate. */
  rollbackTo?: { settings: PoolSettings; source: RequestSource };
  /** The replicas before the latest request, and that request's workflow, for its cancel. */
  resized?: { from: number; by: string };
  /** How many members were of an earlier spec at the latest look. With no roll under way, the pool needs attention. */
  outdated?: number;
  /** The one member that the roll under way replaces, in place of the outdated ones. */
  onlyMembers?: string[];
  /** By instance id, oldest first. */
  members: Record<string, MemberEntry>;
  /** When each recent member ended. A lagging read may still show it. */
  gone: Record<string, number>;
  /** Lost members that `afterDelete` has not been told of. */
  lost: LostMember[];
  launches: PoolLaunch[];
  /** When EC2 refused each option since the last pause. `refusal` is its latest reason. */
  refused: Record<string, number>;
  refusal?: Failure;
  /** Set once launches have had to back off. */
  backoff?: LaunchBackoff;
  copies: StoredCopy[];
  losses: Loss[];
  deletedAt?: number;
}

/** `roll` replaces the outdated members, `heal` the unhealthy ones, and `scale` neither. */
export type PoolGoal = 'scale' | 'roll' | 'heal';

/** What a pool needs from its workflow, which alone can call hooks. */
export interface PoolTask {
  next: 'report' | 'prepare' | 'gate' | 'check' | 'remove' | 'wait' | 'done';
  ids: string[];
  /** For `remove`, with the members that take their place. */
  reason?: RemovalReason;
  successors?: string[];
  /** For `report` and `prepare`: the argument of `afterDelete` and of `beforeLaunch`. */
  call?: Omit<HookInput, 'cluster'>;
  /** When the pool was read for it. */
  plannedAt?: number;
  /** Some members may be reclaimed. */
  hasSpot?: boolean;
  summary: PoolSummary;
  warnings: string[];
}

/** What a pool's workflow tells `advancePool` about its hooks. */
export interface HookTerms {
  rollout: AcceptedRollout;
  /** The cluster is running, so launches go through the hooks. */
  joins: boolean;
  /** For healing: nobody seems to serve the hooks, so calls that can wait are put off. */
  isUnserved?: boolean;
  /** For healing: a hook's timeout has been waited out, and the pass goes on without hooks. */
  hasTimedOut?: boolean;
  /** Set once `beforeLaunch` has returned, with what it returned. */
  prepared?: { hookResult?: unknown };
  /** The lost members that `afterDelete` has just been told of. */
  reported?: string[];
}

export function optionKey({ candidate, subnetId }: LaunchOption): string {
  return `${candidate}/${subnetId}`;
}

/** The ids of a pool's members, or of those whose entries pass the test. */
export function memberIds({ members }: PoolLedger, test: (entry: MemberEntry) => unknown = () => true): string[] {
  return Object.entries(members).flatMap(([id, entry]) => (test(entry) ? id : []));
}

export function membersAt(ledger: PoolLedger, stage: MemberEntry['stage']): string[] {
  return memberIds(ledger, (entry) => entry.stage === stage);
}

/** Ignores the ids that are no longer members. */
export function markMembers({ members }: PoolLedger, ids: string[], marks: MemberEntry): void {
  for (const id of ids) Object.assign(members[id] ?? {}, marks);
}

export function isEmptyPool({ settings, members, launches, copies }: PoolLedger): boolean {
  return !settings && Object.keys(members).length + copies.length === 0 && !launches.some(({ unsettled }) => unsettled);
}

const DATA_OWNER_PREFIX = 'pool_';

/** What stands for the machine in the names of a pool's stored data. No machine's name has an underscore. */
export function dataOwnerOf(pool: string): string {
  return DATA_OWNER_PREFIX + pool;
}

export function poolOwning(machine: string): string | undefined {
  return machine.startsWith(DATA_OWNER_PREFIX) ? machine.slice(DATA_OWNER_PREFIX.length) : undefined;
}

/** A pool launches as a node machine would. */
export function asNode({ replicas, subnets, heal, rollout, ...shared }: PoolRequest): MachineRequest {
  return { ...shared, role: 'node' };
}

/** What an apply, a scale or a replacement asks of a pool. */
export interface PoolChange extends Planned, Pace {
  /** Where the whole pool is described. Without it, only `replicas` changes. */
  source?: RequestSource;
  /** The `replacePool` that asks for a new revision of the pool as it is. */
  renewal?: Execution;
  /** The ids of the only members that are to be replaced. */
  members?: string[];
  replicas?: number;
  /** The plan found nothing to do. If the request is also the same, the pool keeps its generation, and other plans stand. */
  isPlannedAsNone?: boolean;
  /** The cluster is running, so launches go through the hooks. Default: true. */
  joins?: boolean;
  /** For healing: the watch saw nobody serving the hooks. */
  isUnserved?: boolean;
}

/** The input of a workflow that the engine starts for one pool. */
export interface PoolRef extends MachineRef {
  searchable: boolean;
}

export interface PoolClaim extends Planned {
  runsHooks?: boolean;
  requestedAt: number;
  /** Set by a delete: whatever is changing the pool is told to stop. */
  abort?: Abort;
}

/** Why a pass stops waiting for a step. */
export interface PoolNews {
  /** Set if the cluster's hooks have been changed or forgotten. */
  changed?: { hooks?: AcceptedHooks };
}

export function halfRolledMessage(name: string, outdated: number, members: number): string {
  return (
    `Pool ${name} is half rolled, with ${members - outdated} new members and ${outdated} old, and its launches have the new spec. ` +
    'To finish, send the same request again. To go back, apply the earlier one with allowReplace (--allow-replace).'
  );
}
