import { DEFAULT_CLEANUP_MS } from '../contract/core/limits.js';
import { HOOK_NAMES, type HookName } from '../contract/core/workflows.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { Bootstrap, DrainTimeouts, Hooks, MachineRequest, Pace } from '../contract/schemas/requests.js';
import type { Fields } from './fields.js';
import type { Execution } from './messages.js';
import type { CleanupTerms } from './removal.js';
import type { SnapshotLink } from './restore.js';

/** What is known of kubeadm data with no need to open it. */
export interface KubeadmFacts {
  /** A digest of each part of the spec, by its path. */
  fields: Record<string, string>;
  /** How long a master's own certificates last. */
  certificateDays: number;
}

/** A valid `MachineRequest`, with its defaults and without its bootstrap data. */
export interface AcceptedCreate extends Omit<MachineRequest, 'bootstrap' | 'joinBootstrap' | 'timeouts' | 'adopt'> {
  source: RequestSource;
  /** The id that the machine gets, if this request is the one to make it. */
  incarnation: string;
  /** The ids that it had before it was moved to a newer release. An incarnation with one of them is its own. */
  earlierIncarnations?: string[];
  digest: string;
  fields: Fields;
  launchDigest: string;
  kubeadm?: KubeadmFacts;
  adopts?: string;
  /** As in `AcceptedRequest`. A batch checks once for all its machines. */
  checksManager?: boolean;
  /** It is one of a batch that rolls back on failure. */
  isRevocable?: boolean;
  /** Many instances read its stored data, so none may delete it. */
  sharesData?: boolean;
  ttlMs: number;
  capacityMs: number;
  readyMs: number;
  drainTimeouts?: DrainTimeouts;
  warnings: string[];
  searchable: boolean;
}

export interface CleanupOptions extends Pick<CleanupTerms, 'slowShutdown' | 'isOwnLaunch'> {
  force: boolean;
  /** No hook has touched the instance, so it returns to its balancers if EC2 refuses to terminate it. */
  rejoinsIfRefused?: boolean;
  drainMs: number;
  cleanupMs: number;
}

/** A valid request of any other workflow, with its defaults. Each workflow reads only the fields that its own request has. */
export interface AcceptedRequest {
  cluster: Cluster;
  name: string;
  names?: string[];
  fix: boolean;
  shrink?: boolean;
  dryRun?: boolean;
  takeOver?: boolean;
  /** It must first check that no other namespace manages the cluster. */
  checksManager?: boolean;
  onFailure: 'keep' | 'rollback';
  replicas: number;
  cleanupOptions: CleanupOptions;
  rollout: AcceptedRollout;
  searchable: boolean;
}

/** Where a machine's request is recorded. Passing this on, and not the request, keeps bootstrap data from being copied. */
export interface RequestSource extends Execution {
  /** The entry's place in a request for many. */
  index?: number;
  /** Default: `machines`. */
  list?: 'machines' | 'pools';
  /** The launch is into a running cluster, so it takes `joinBootstrap` where the request has one. */
  joins?: boolean;
  /** What `beforeLaunch` returned, in place of the request's data. */
  fromHook?: Bootstrap;
  /** The launch starts its cluster from this snapshot. */
  snapshot?: SnapshotLink;
  /** Its data is being judged for the first time, so it gets none of the allowances for an earlier release's. */
  isNew?: boolean;
  /** What the `s3Uri` object of a pool, or of a machine that heals, must still be. */
  objectDigest?: string;
}

export interface AcceptedRollout extends Pace {
  healthyMs: number;
  drainMs: number;
  /** How long a balancer may go on sending to a working master that has left it. */
  masterDrainMs: number;
  hooks?: AcceptedHooks;
  /** The request said `hooks: false`, so those that the cluster remembers do not run either. */
  skipsHooks?: boolean;
  /** A pause of the cluster stops this work at its next step, unless it is older than this. Absent if none does. */
  heedsPauseFrom?: number;
}

/** What a machine with `heal` launches from. It is the input of the machine's record. */
export interface KeptRequest extends MachineRequest {
  kubeadm?: KubeadmFacts;
  kept: { at: number; objectDigest?: string };
}

export interface AcceptedHooks extends Partial<Record<HookName, string>> {
  taskQueue: string;
  timeoutMs: number;
  heartbeatMs?: number;
  /** The worker serves them itself, with the cluster's keys. */
  areWorkers?: boolean;
}

export function workersHookName(hook: HookName): `kubernetes.${HookName}` {
  return `kubernetes.${hook}`;
}

/** The hooks of a cluster whose keys the engine holds, unless it is given others. */
export function workersHooksOn(taskQueue: string): Hooks {
  return {
    taskQueue,
    heartbeat: '14s',
    ...Object.fromEntries(HOOK_NAMES.map((hook) => [hook, workersHookName(hook)])),
  };
}

export function drainTimeoutsOf({ nodeDrain, volumeDetach }: DrainTimeouts = {}): DrainTimeouts | undefined {
  return (nodeDrain ?? volumeDetach) ? { nodeDrain, volumeDetach } : undefined;
}

export const DEFAULT_ROLLOUT: AcceptedRollout = { healthyMs: 15 * 60_000, drainMs: 0, masterDrainMs: 0 };

export const DEFAULT_CLEANUP: CleanupOptions = { force: false, drainMs: 0, cleanupMs: DEFAULT_CLEANUP_MS };

export const DEFAULT_TTL_MS = 60 * 60_000;
