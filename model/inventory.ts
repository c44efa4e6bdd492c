import type { Cluster } from '../contract/schemas/cluster.js';
import type { Role } from '../contract/schemas/requests.js';
import type { Change, CleanupEntry, Finding, ResultOf } from '../contract/schemas/results.js';
import type { Planned } from './compare-and-set.js';
import type { Dated, Incarnation, Ledger } from './ledger.js';
import type { Allocation, Registration, StoredData } from './resources.js';

// What the activities that survey a cluster tell its workflows.

export interface TaggedMachine {
  incarnation: Incarnation;
  instanceId: string;
  token: string;
  isEnding: boolean;
  /** An older incarnation is live too, so this one was on its way to replace that. */
  isSuccessor?: boolean;
}

/** What a delete's search by tags has found. */
export interface Deletable {
  tagged: TaggedMachine[];
  /** They name the copies, which stay. */
  warnings: string[];
}

/** The kinds of resource, and the buckets, that a cluster is known to have used. */
export interface KnownUse {
  kinds: string[];
  buckets: string[];
}

export interface ClusterMachine {
  name: string;
  /** EC2 shows no instance of this name that its record lacks, so its delete need not search again. */
  isOnRecord: boolean;
  /** The id of its instance, if it has only that and stored data, and so can be deleted in bulk. */
  terminable?: string;
}

/** What became of a plain machine's resources. */
export interface Finished {
  name: string;
  entries: CleanupEntry[];
  /** The revision of the ledger that listed them. Absent unless they are all gone. */
  revision?: number;
}

export interface ClusterContents extends KnownUse {
  machines: ClusterMachine[];
  pools: string[];
  holdsKeys: boolean;
  /** With what the records remember, if the request gave only names. */
  cluster: Cluster;
}

/** A finding, with the resource that `fix` may remove. An instance is never one. */
export interface Discrepancy {
  finding: Finding;
  removable?: StoredData | Allocation;
}

export interface Comparison {
  discrepancies: Discrepancy[];
  /** Stores that the cluster is known to use, and that could not be searched. */
  unsearched: CleanupEntry[];
  /** Machines whose records stay open for leftovers. */
  untidy: string[];
  warnings: string[];
}

/** What an apply needs to know of a change besides what its plan shows. */
export interface Step extends Pick<Change, 'kind' | 'name'>, Planned {
  /** An adoption runs as a create, and a recovery as an update. */
  action: Exclude<Change['action'], 'adopt' | 'recover'>;
  /** The index of its machine or pool in the request. */
  index: number;
  role?: Role;

  /** The batch that made the machine could still roll it back, so an apply has to claim it as a create would. */
  isRevocable?: boolean;
  /** A node is made after an upgrade of the masters, since a kubelet must not be newer than its API server. */
  awaitsMasters?: boolean;
  /** It replaces an unhealthy master, which must come before any other change to the control plane. */
  isMending?: boolean;
  /** On the first replacement of a node: the nodes that are replaced after it. */
  outdated?: string[];
}

/** The indexes, in their request, of the machines that these steps launch. */
export function launchingIn(steps: Step[]): { launching: number[]; replacing: number[] } {
  const placesOf = (action: Step['action']): number[] =>
    steps.filter((step) => step.kind === 'machine' && step.action === action).map(({ index }) => index);
  return { launching: [...placesOf('create'), ...placesOf('replace')], replacing: placesOf('replace') };
}

export function mastersLeavingIn(steps: Step[]): string[] {
  return steps
    .filter(({ role, action }) => role === 'control-plane' && (action === 'replace' || action === 'delete'))
    .map(({ name }) => name);
}

export interface ControlPlane {
  /** Machines whose replacement was cut short. */
  unfinished: string[];
  /** Why each machine that is unhealthy is so. */
  unhealthy: { name: string; reason: string; lostInstanceId?: string }[];
}

export interface Gate {
  ids: string[];
  registrations: Registration[];
  deadline: number;
}

/** One machine or pool in a plan: what is shown, and what an apply needs to carry it out. */
export interface PlanRow {
  change: Change;
  step: Omit<Step, 'kind' | 'name' | 'action'>;
  warnings: string[];
  basis?: Basis;
  /** The machine or pool as it is on record. */
  found?: Dated;
}

/** What an approval of a change depends on, besides the fields that the change shows. */
export interface Basis {
  /** The approval lapses if this differs. */
  seen?: unknown;
  /** What the change sets out to reach. It stays the same when the change fails half way. */
  goal?: unknown;
  /** Set if the change is only what remains of an earlier one. An approval of any of these goals covers it. */
  finishes?: unknown[];
}

/** A stored setting, as it is and as a request would leave it. */
export interface Assumption {
  what: string;
  now: unknown;
  wanted: unknown;
}

export interface BootedData {
  cluster: Cluster;
  data: StoredData[];
  /** The workflow that holds the machine's lock, and with it the ledger. */
  holderId: string;
}

export type Released = ResultOf<'releaseMachines'>['released'];

/** What a release names. */
export interface Releasable {
  /** Another namespace has taken the cluster over, so only the records here go. */
  isAnothers?: boolean;
  machines: string[];
  /** With `only`, some members go and the pool stays. */
  pools: { name: string; only?: string[] }[];
  instances: Released;
  buckets: string[];
  warnings: string[];
}

export type Forgotten = ResultOf<'releaseMachines'>;

/** Picks a machine and its successor from what tags show, newest first. Retired incarnations are only a read that lags. */
export function liveIncarnations(tagged: TaggedMachine[], { retired }: Ledger): Pick<Ledger, 'machine' | 'successor'> {
  const [newest, older] = tagged.filter(({ incarnation, isEnding }) => !isEnding && !retired.includes(incarnation.id));
  return newest?.isSuccessor && older
    ? { machine: older.incarnation, successor: newest.incarnation }
    : { machine: newest?.incarnation };
}
