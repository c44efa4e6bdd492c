import type { CleanupEntry, CleanupReport, HookMachine } from '../contract/schemas/results.js';
import type { Failure } from './messages.js';
import type { PoolGoal } from './pool.js';
import type { PassedPreflight } from './removal.js';
import type { AcceptedRequest } from './requests.js';

// A worker replays only the histories of its own revision. It moves the open runs of earlier ones onto its own code.

/** Raise this in a release whose workflows cannot replay the last release's histories. Up to 0.3.0 it was 0. */
export const REVISION = 1;

/** The memo with which a worker starts a record or a child. A request has its revision in its history instead. */
export const STAMP = { workflowRevision: REVISION };

export function revisionIn(memo: Record<string, unknown> | undefined): number {
  return Number(memo?.workflowRevision ?? 0);
}

/** The workflows that only the engine starts. */
export const OWN_WORKFLOWS = [
  'changeMachine',
  'clusterRecord',
  'convergePool',
  'createGroup',
  'createInBatch',
  'deleteGroup',
  'deleteInBatch',
  'drainInterrupted',
  'expireBootstrapData',
  'expirePoolData',
  'healMachine',
  'healPool',
  'lockRecord',
  'machineRecord',
  'moveRequest',
  'poolRecord',
  'reopenRecord',
  'runOwedHooks',
  'snapshotOnSchedule',
  'watchCluster',
] as const;

/** Workflows that only earlier releases have. */
export const FORMER_WORKFLOWS = ['adoptionLock', 'bucketKeeper', 'createMember', 'deleteMember'];

/** Whether the engine started a run, and not a caller. It also starts three public workflows. */
export function isOwnRun(type: string, workflowId: string): boolean {
  return (
    [...OWN_WORKFLOWS, ...FORMER_WORKFLOWS].includes(type) || /^millwright\/(delete-pool|doctor)\//.test(workflowId)
  );
}

/** What a request's first step records. */
export interface Beginning {
  revision: number;
  /** This run carries on a run of an earlier revision. */
  isMoved: boolean;
}

/** What the earlier run of a moved request had under way. */
export interface EarlierWork {
  request: AcceptedRequest;
  /** Set if the request was already failing, or had done all that it was for. It is then not run again. */
  ending?: { failure: Failure } | { result: CleanupReport };
  machines: UnfinishedMachine[];
  pools: UnfinishedPool[];
  /** The instances that a canceled request was draining. */
  drained?: PassedPreflight;
  removed?: CleanupEntry[];
  /** The instances that it had begun to terminate, and that `afterDelete` has not been told of. */
  unreported?: HookMachine[];
}

export interface UnfinishedMachine {
  name: string;
  /** The incarnations, or the instances, that the earlier run was making or removing. */
  ids: string[];
  /** One that is established goes only with `unshared`, if no other caller has been given it, or with `any`. */
  removes: 'unfinished' | 'unshared' | 'any';
}

export interface UnfinishedPool {
  name: string;
  goal: PoolGoal | 'delete';
  /** A canceled roll's wave had passed its gate, so the members that it replaces still go. */
  hasPassedGate?: boolean;
}
