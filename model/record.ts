import { jsonBytes } from '../contract/core/lists.js';
import { STATUS_MEMO, statusOf } from './cluster-status.js';
import { amend, type Amendment, type ClusterLedger } from './cluster.js';
import { changeDisruptions, type Disruption, type DisruptionChange } from './disruptions.js';
import { incarnationsIn, type Ledger, resourcesOf } from './ledger.js';
import type { Execution } from './messages.js';
import { STAMP } from './migration.js';
import type { PoolLedger, PoolRequest } from './pool.js';
import type { KeptRequest } from './requests.js';

// A record is a workflow that is both a lock and a memory. The shapes in this file are stored in its history and memo.
// If you change one, convert its old form in compat/.

/** The ledger of a lock on a bucket, or on an instance that is being adopted. */
export interface NoteLedger {
  revision: number;
  note?: string;
}

export interface Ledgers {
  machine: Ledger;
  pool: PoolLedger;
  cluster: ClusterLedger;
  lock: NoteLedger;
}

export type RecordKind = keyof Ledgers;

export const RECORD_KINDS: RecordKind[] = ['machine', 'pool', 'cluster', 'lock'];

export interface Claimant extends Execution {
  intent: 'create' | 'delete' | 'clean';
  /** Set when the lock is held by one activity, and not by its workflow. */
  activityId?: string;
  /** Its workflow keeps the lock when it continues as new. */
  spansRuns?: boolean;
  /** A delete that may wait for hooks, and so gives way to one that runs none. */
  runsHooks?: boolean;
  /** The revision of its workflow. Default: 0. */
  workflowRevision?: number;
}

/** A record's whole state. It is mirrored in the memo, from where the next run inherits it however this one ends. */
export interface RecordState<Kind extends RecordKind = RecordKind> {
  /** First come, first served. The head holds the lock. */
  queue: Claimant[];
  ledger: Ledgers[Kind];
  /** Of a machine's or a pool's instances. They are outside the ledger, so that they need no lock. */
  disruptions?: Disruption[];
}

export interface RecordInput<Kind extends RecordKind = RecordKind> {
  cluster: string;
  name: string;
  searchable: boolean;
  state: RecordState<Kind>;
  request?: PoolRequest | KeptRequest;
}

/** The one update that a record takes. It answers with its state afterwards, or for a write with a `Receipt`. */
export interface RecordChange<Kind extends RecordKind = RecordKind> {
  join?: Claimant;
  /** The run id of a claimant that has been moved, and whose place in the queue `join` takes. */
  inPlaceOf?: string;
  /** The run id of a claimant that is done or has vanished. */
  leave?: string;
  write?: { by: Claimant; ledger: Ledgers[Kind] };
  disruptions?: DisruptionChange;
  /** For a cluster's record. */
  amendments?: Amendment[];
  /** What healing launches from. The record begins a new run with it. */
  request?: RecordInput['request'];
}

/** A write's reply. Replies are stored in the history too, so it leaves out the ledger, which the writer has. */
export interface Receipt {
  queue: Claimant[];
  ledger: { revision: number; writeId?: string };
}

export function receiptOf({ queue, ledger }: Receipt): Receipt {
  return { queue, ledger: { revision: ledger.revision, writeId: ledger.writeId } };
}

/** Proof of holding a record's lock. */
export interface Lease {
  recordId: string;
  claimant: Claimant;
  kind: RecordKind;
}

/** On an activity's first argument: a ledger to save before it acts. */
export interface WriteAhead {
  ahead?: { lease: Lease; ledger: Ledger };
}

export const RECORD_UPDATE = 'change';
export const RECORD_MEMO = 'record';

/** Takes the place, in a memo, of a state that is too large. The state is then this update's result, or else the run's input. */
export interface StateElsewhere {
  elsewhere: { updateId?: string };
  /** A pool's number of members, for listings. */
  members?: number;
}

/** Temporal's MySQL visibility holds 64 KB of memo, and a listing's reply has each row's. */
const LARGEST_MEMO_BYTES = 32_000;

export function stateForMemo(state: RecordState, updateId?: string): RecordState | StateElsewhere {
  if (jsonBytes(state) <= LARGEST_MEMO_BYTES) return state;
  return { elsewhere: { updateId }, members: instancesOnRecord(state.ledger).length };
}

/** The memo with which a run starts. */
export function memoOf(name: string, state: RecordState): Record<string, unknown> {
  return { [RECORD_MEMO]: stateForMemo(state), machine: name, ...STAMP, ...statusMemoOf(name, state) };
}

/** A cluster's status has a key of its own, so that listings have it however large the state is. */
export function statusMemoOf(name: string, { ledger }: RecordState): Record<string, unknown> {
  return 'buckets' in ledger ? { [STATUS_MEMO]: statusOf(name, ledger) } : {};
}

/** What starts a record's run. */
export interface Opening {
  kind: RecordKind;
  id: string;
  input: RecordInput;
  title: string;
}

export function recordWorkflow(kind: RecordKind): string {
  return `${kind}Record`;
}

export function emptyRecord<Kind extends RecordKind>(kind: Kind): RecordState<Kind> {
  const ledgers: Ledgers = {
    machine: { revision: 0, leftovers: [], retired: [] },
    pool: { revision: 0, members: {}, gone: {}, lost: [], launches: [], refused: {}, copies: [], losses: [] },
    cluster: {
      revision: 0,
      machines: {},
      pools: [],
      buckets: [],
      deleted: [],
      operations: [],
      deletes: [],
      deletedAt: 0,
    },
    lock: { revision: 0 },
  };
  return { queue: [], ledger: ledgers[kind] };
}

export function instancesOnRecord(ledger: Ledgers[RecordKind]): string[] {
  if ('members' in ledger) return Object.keys(ledger.members);
  return 'leftovers' in ledger ? resourcesOf(incarnationsIn(ledger), 'instance').map(({ id }) => id) : [];
}

/** Whether the record's next run needs its request, which holds sealed data. */
export function keepsRequest(ledger: Ledgers[RecordKind]): boolean {
  return 'leftovers' in ledger ? incarnationsIn(ledger).some(({ heal }) => heal) : 'settings' in ledger;
}

/** The lock: all that a record does with a change. */
export function applyChange(state: RecordState, change: RecordChange): void {
  const { join, inPlaceOf, leave, write, disruptions, amendments = [] } = change;
  // An empty queue means that the record was lost while its holder worked, so the writer becomes the holder again.
  const mayWrite = write && (state.queue[0] ?? write.by).runId === write.by.runId;
  if (mayWrite && write.ledger.revision > state.ledger.revision) {
    state.ledger = write.ledger;
    if (state.queue.length === 0) state.queue.push(write.by);
  }
  for (const amendment of amendments) amend(state.ledger as ClusterLedger, amendment);
  if (disruptions ?? state.disruptions) {
    const own = new Set(instancesOnRecord(state.ledger));
    const listed = changeDisruptions(state.disruptions ?? [], disruptions ?? {});
    state.disruptions = listed.filter(({ instanceId }) => own.has(instanceId));
  }

  state.queue = state.queue.filter(({ runId }) => runId !== leave);
  if (join && state.queue.some(({ runId }) => runId === inPlaceOf))
    state.queue = state.queue
      .filter(({ runId }) => runId !== join.runId)
      .map((claimant) => (claimant.runId === inPlaceOf ? join : claimant));
  if (join && !state.queue.some(({ runId }) => runId === join.runId)) state.queue.push(join);
}
