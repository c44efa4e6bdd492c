import { uniqueBy } from '../contract/core/lists.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { Hooks, Role } from '../contract/schemas/requests.js';
import type { HookInput, HookMachine } from '../contract/schemas/results.js';
import { describePause, type Pause, type Seen } from './attention.js';
import { type Ending, type FailureNote, notesAfter, notesAfterLook } from './failure-notes.js';
import type { Execution } from './messages.js';
import { isBestEffort } from './resources.js';
import type { Restore } from './restore.js';
import { type SaveOutcome, type Saving, savingAfter } from './snapshots.js';

// The shapes in this file are stored in records. If you change one, convert its old form in compat/.

/** All that the engine remembers about a cluster. Many workflows amend it at once, with no lock. */
export interface ClusterLedger {
  revision: number;
  /** As the latest create or apply described it. */
  cluster?: Cluster;
  /** When the requests began that set `cluster`, `hooks` and `watch`. One that began earlier changes none of them. */
  describedAt?: number;
  hooksSetAt?: number;
  watchSetAt?: number;
  /** A name is added before its first write to AWS, and removed by its lock's holder once nothing of it is left. */
  machines: Record<string, Role>;
  pools: string[];
  /** The buckets that the engine has made, or begun to make. */
  buckets: string[];
  /** The latest machines to be deleted on purpose. */
  deleted: string[];
  /** The latest workflows over many machines. A delete tells them to stop, rather than let each machine meet the fence. */
  operations: Execution[];
  /** The fence: deletes of the cluster that are not known to have ended. While there is one, no name is added. */
  deletes: Execution[];
  /** When the last finished delete of the cluster ended. No request that began earlier can add a name. */
  deletedAt: number;
  /** The hooks for requests that name none, and for healing. */
  hooks?: Hooks;
  /** The one machine that may be given data that starts the cluster, until an instance of it has run. */
  starter?: { name: string; hasRun?: boolean };
  /** The latest instances that were kept, and that `afterKeep` said can no longer serve. */
  unfit?: string[];
  unrestored?: Unrestored;
  keys?: HeldKeys;
  /** The latest restore. */
  restore?: Restore;
  /** Of the add-ons that were last applied, or a mark that some are under way. */
  addonsDigest?: string;
  /** The add-ons of the newest apply that has any. No other apply's are applied. */
  addonsAsked?: { digest: string; requestedAt: number };
  /** As the latest apply asked. */
  watch?: Watch | false;
  paused?: Pause;
  seen?: Seen;
  failures?: FailureNote[];
  repairs?: Repairs;
  saving?: Saving;
  /** Of the latest `reportNodes`. */
  nodeReport?: { taskQueue?: string; problem?: string };
  /** The ended instances for which `afterDelete` did not return, and is to be called again. */
  unreported?: HookMachine[];
}

export interface Watch {
  everyMs: number;
  hasSpot: boolean;
}

/** The argument of `watchCluster`. */
export interface WatchTerms {
  /** The cluster's. */
  name: string;
  /** The run of the cluster's record that it works for. */
  record: Execution;
  everyMs: number;
}

export const LONGEST_EVERY_MS = 60_000;

/** How late the watch's heartbeat may be, before another worker takes over. */
export const WATCH_GRACE_MS = 14_000;

/** How many times in a row healing has set out to replace each machine, and when it last did. */
export type Repairs = Record<string, { count: number; at: number } | undefined>;

/** Where a cluster's keys are: sealed, if its files gave them, or else in Secrets Manager. */
export type HeldKeys = { endpoint: string } & ({ sealed: string } | { secretVersion: string });

/** What `afterKeep` is still to be told of, because it did not answer. */
export interface Unrestored extends Pick<HookInput, 'abandoned'> {
  names: string[];
}

interface Names {
  machines?: Record<string, Role>;
  pools?: string[];
  buckets?: string[];
}

/** The names that a request adds, and what it asks of the whole cluster. */
export interface Enrolment extends Names, Pick<ClusterLedger, 'cluster' | 'watch' | 'addonsDigest'> {
  operation?: Execution;
  requestedAt: number;
}

export interface Amendment {
  ended?: { runId: string; at: number }[];
  fence?: Execution;
  hooks?: { value: Hooks | false; requestedAt: number };
  /** Makes this machine the starter, unless another machine that is still listed is. */
  start?: string;
  /** An instance of this machine has run. */
  ran?: string;
  /** This machine's delete was a prune, and so not on purpose. */
  pruned?: string;
  kept?: Pick<ClusterLedger, 'unfit' | 'unrestored'> & { restored?: Unrestored };
  keys?: HeldKeys | false;
  restore?: Restore | false;
  addonsDigest?: string;
  /** The whole cluster has been released. */
  unwatch?: boolean;
  paused?: Pause | false;
  nodeReport?: ClusterLedger['nodeReport'];
  /** Ignored unless the cluster is watched. `reported` are instance ids. */
  watched?: Pick<ClusterLedger, 'seen' | 'repairs' | 'unreported'> & { reported?: string[] };
  ending?: Ending;
  saved?: SaveOutcome;
  enrol?: Enrolment;
  /** Removes names. */
  strike?: Partial<Record<keyof Names, string[]>> & { isOnPurpose?: boolean };
}

const DELETED_TO_REMEMBER = 200;
const OPERATIONS_TO_REMEMBER = 20;
const UNFIT_TO_REMEMBER = 200;
const UNREPORTED_TO_REMEMBER = 200;

export function isFenced({ deletes, deletedAt }: ClusterLedger, requestedAt: number): boolean {
  return deletes.length > 0 || requestedAt < deletedAt;
}

export function listsAny({ machines, pools }: ClusterLedger): boolean {
  return Object.keys(machines).length + pools.length > 0;
}

/** Releases up to 0.3.0 noted no apply, but only an apply makes a pool. */
export function isWatched({ watch, machines, pools, deletes }: ClusterLedger): boolean {
  if (deletes.length > 0 || watch === false) return false;
  return pools.length > 0 || (watch !== undefined && Object.keys(machines).length > 0);
}

/** Why a request or healing must stop here, if the cluster has been paused since `heedsPauseFrom`. */
export function pauseMessage(name: string, { paused }: ClusterLedger, heedsPauseFrom = Infinity): string | undefined {
  if (!paused || paused.at < heedsPauseFrom) return undefined;
  return `${describePause(name, paused)} Send the request again after \`millwright resume\`.`;
}

export function amend(ledger: ClusterLedger, amendment: Amendment): void {
  const { ended = [], fence, hooks, start, ran, pruned, kept, keys, restore, addonsDigest, enrol, strike } = amendment;
  ledger.deleted = ledger.deleted.filter((name) => name !== pruned);
  ledger.deletes = ledger.deletes.filter(({ runId }) => ![fence, ...ended].some((other) => other?.runId === runId));
  ledger.deletedAt = Math.max(ledger.deletedAt, ...ended.map(({ at }) => at));
  if (fence)
    Object.assign(ledger, { deletes: [...ledger.deletes, fence], deleted: [], hooks: undefined, starter: undefined });
  if (fence) Object.assign(ledger, { unfit: undefined, unrestored: undefined, restore: undefined });
  if (kept && ledger.deletes.length === 0) amendKept(ledger, kept);
  if (keys === false) Object.assign(ledger, { keys: undefined, addonsDigest: undefined });
  if (keys) ledger.keys = keys;
  if (restore !== undefined) ledger.restore = restore || undefined;
  if (addonsDigest) ledger.addonsDigest = addonsDigest;
  if (hooks && !isFenced(ledger, hooks.requestedAt) && hooks.requestedAt >= (ledger.hooksSetAt ?? 0))
    Object.assign(ledger, { hooks: hooks.value || undefined, hooksSetAt: hooks.requestedAt });
  const { starter } = ledger;
  if (starter && [ran, ...((strike?.isOnPurpose && strike.machines) || [])].includes(starter.name))
    starter.hasRun = true;
  if (start && (!starter || starter.name === start || !Object.hasOwn(ledger.machines, starter.name)))
    ledger.starter = { name: start };

  if (enrol && !isFenced(ledger, enrol.requestedAt)) {
    const { machines = {}, pools = [], operation } = enrol;
    amendSettings(ledger, enrol);
    // A batch has not looked at the machines, so it does not overrule a role that is on record.
    Object.assign(ledger, {
      machines: operation ? { ...machines, ...ledger.machines } : { ...ledger.machines, ...machines },
      pools: union(ledger.pools, pools),
    });
    ledger.deleted = ledger.deleted.filter((name) => !Object.hasOwn(machines, name));
    if (operation) ledger.operations = [...ledger.operations, operation].slice(-OPERATIONS_TO_REMEMBER);
  }
  // A create that was added before the fence went up can still make the bucket.
  ledger.buckets = union(ledger.buckets, enrol?.buckets ?? []);

  if (strike) {
    const { machines = [], pools = [], buckets = [], isOnPurpose } = strike;
    for (const name of machines) Reflect.deleteProperty(ledger.machines, name);
    ledger.pools = ledger.pools.filter((name) => !pools.includes(name));
    ledger.buckets = ledger.buckets.filter((name) => !buckets.includes(name));
    if (isOnPurpose) ledger.deleted = union(ledger.deleted, machines).slice(-DELETED_TO_REMEMBER);
  }
  amendFailures(ledger, amendment);
  amendWatch(ledger, amendment);
  if (amendment.saved) ledger.saving = savingAfter(ledger.saving, amendment.saved);
  if (ledger.deletes.length > 0) ledger.saving = undefined;
}

/** Each setting is as the newest request that gives it has asked, in whatever order the requests arrive. */
function amendSettings(ledger: ClusterLedger, { cluster, watch, addonsDigest, requestedAt }: Enrolment): void {
  const isNewest = (setAt = 0): boolean => requestedAt >= setAt;
  if (cluster && isNewest(ledger.describedAt)) {
    const described = describedAnew(ledger, cluster, watch !== undefined);
    // Other settings are tried at once.
    if (JSON.stringify(described.snapshots) !== JSON.stringify(ledger.cluster?.snapshots)) ledger.saving = undefined;
    Object.assign(ledger, { cluster: described, describedAt: requestedAt });
  }
  if (watch !== undefined && isNewest(ledger.watchSetAt)) Object.assign(ledger, { watch, watchSetAt: requestedAt });
  if (addonsDigest && isNewest(ledger.addonsAsked?.requestedAt))
    ledger.addonsAsked = { digest: addonsDigest, requestedAt };
}

/** Only an apply changes the snapshots of a cluster that has machines, so a create from older files cannot stop them. */
export function describedAnew({ cluster, machines }: ClusterLedger, given: Cluster, isApply: boolean): Cluster {
  const keepsSnapshots = !isApply && cluster?.snapshots && Object.keys(machines).length > 0;
  return keepsSnapshots ? { ...given, snapshots: cluster.snapshots } : given;
}

function amendFailures(ledger: ClusterLedger, { ending, watched }: Amendment): void {
  if (ending) ledger.failures = notesAfter(ledger.failures ?? [], ending);
  if (watched?.seen) ledger.failures &&= notesAfterLook(ledger.failures, ledger.seen, watched.seen);
}

function amendWatch(ledger: ClusterLedger, { fence, unwatch, paused, nodeReport, watched }: Amendment): void {
  ledger.nodeReport = nodeReport ?? ledger.nodeReport;
  if (paused) ledger.paused = paused;
  if (paused === false) Object.assign(ledger, { paused: undefined, repairs: undefined });
  if (fence ?? unwatch) Object.assign(ledger, { watch: undefined, paused: undefined, nodeReport: undefined });
  if (!isWatched(ledger)) Object.assign(ledger, { seen: undefined, repairs: undefined, unreported: undefined });
  if (!watched || !isWatched(ledger)) return;

  const { unreported = [], reported = [], ...facts } = watched;
  const owed = uniqueBy([...(ledger.unreported ?? []), ...unreported], ({ instanceId }) => instanceId)
    .filter(({ instanceId }) => !reported.includes(instanceId))
    .slice(-UNREPORTED_TO_REMEMBER);
  Object.assign(ledger, facts, { unreported: owed.length > 0 ? owed : undefined });
}

function amendKept(ledger: ClusterLedger, { unfit = [], unrestored, restored }: NonNullable<Amendment['kept']>): void {
  ledger.unfit = union(ledger.unfit ?? [], unfit).slice(-UNFIT_TO_REMEMBER);
  const earlier = ledger.unrestored;
  const done = new Set(restored?.names);
  const names = union(earlier?.names.filter((name) => !done.has(name)) ?? [], unrestored?.names ?? []);
  const abandoned = unrestored?.abandoned ?? (restored?.abandoned ? undefined : earlier?.abandoned);
  ledger.unrestored = names.length > 0 || abandoned ? { names, abandoned } : undefined;
}

function union(some: string[], others: string[]): string[] {
  return [...new Set([...some, ...others])];
}

export function isBare({ name, region, identity, ...described }: Cluster): boolean {
  return Object.keys(described).length === 0;
}

/** The cluster that a delete works with: the one that it describes or, if it gives only a name, the one on record. */
export function asRemembered(given: Cluster, remembered: (Cluster | undefined)[]): Cluster {
  const { name, region, identity } = given;
  const known = remembered.filter((cluster) => cluster !== undefined);
  if (!isBare(given) || known.length === 0) return given;
  return {
    ...known[0],
    name,
    region,
    identity,
    bestEffortDeleteIgnition: known.some((cluster) => isBestEffort(cluster, 'object')),
    bestEffortDeleteSecrets: known.some((cluster) => isBestEffort(cluster, 'secret')),
  };
}
