import type { Cluster } from '../contract/schemas/cluster.js';
import type { Role } from '../contract/schemas/requests.js';
import type { Machine } from '../contract/schemas/results.js';
import type { AdoptionTags, Resource } from './resources.js';

// The shapes in this file are stored in workflow histories and memos. Add optional fields; change none.

export interface MachineRef {
  cluster: Cluster;
  name: string;
}

/** One life of a machine, from a create to its delete. */
export interface Incarnation {
  id: string;
  role: Role;
  digest: string;
  /** As it was created, for work that no request starts. */
  cluster: Cluster;
  /**
   * `making`: no caller has been given this machine, so a failure rolls it back.
   * `established`: it may be a live node, and only a delete removes it.
   * `removing`: a rollback or delete has begun, and whoever comes next finishes it.
   */
  stage: 'making' | 'established' | 'removing';
  /** A caller was given this machine before its removal began, so it may still be a live node. */
  wasInUse?: boolean;
  /** Written ahead: each is listed before the call that makes it. */
  resources: Resource[];
  /** All that a rollback removes, for an instance that the engine did not launch. */
  adoption?: AdoptionTags;
  ttlMs: number;
  dataExpiresAt?: number;
  warnings: string[];
  /** What the create returned. Absent while something is still to be attached. */
  ready?: { machine: Machine; at: number };
}

export interface Leftover {
  resource: Resource;
  /** It is tried again by each delete, but neither fails one nor keeps the record open. */
  forgiven: boolean;
}

/** All that the engine remembers about one machine name. */
export interface Ledger {
  /** Rises with each write, so that a write that arrives late cannot undo a newer one. */
  revision: number;
  machine?: Incarnation;
  leftovers: Leftover[];
  /** Recent incarnations that are over. A lagging read may still show their instances as running. */
  retired: string[];
  /** When the latest delete began. A create that began earlier was in flight, however late it reaches the lock. */
  deletedAt?: number;
}

export interface Execution {
  workflowId: string;
  runId: string;
}

export interface Claimant extends Execution {
  intent: 'create' | 'delete' | 'clean';
}

/** A record's whole state. It is mirrored in the memo, from where the next run inherits it however this one ends. */
export interface RecordState {
  /** First come, first served. The head holds the lock. */
  queue: Claimant[];
  ledger: Ledger;
}

export interface RecordInput {
  cluster: string;
  name: string;
  searchable: boolean;
  state: RecordState;
}

/** The one update that a record takes. It answers with its state afterwards. */
export interface RecordChange {
  join?: Claimant;
  /** The run id of a claimant that is done or has vanished. */
  leave?: string;
  write?: { by: Claimant; ledger: Ledger };
}

export const RECORD_WORKFLOW = 'machineRecord';
export const RECORD_UPDATE = 'change';
export const RECORD_MEMO = 'record';

export function emptyRecord(): RecordState {
  return { queue: [], ledger: { revision: 0, leftovers: [], retired: [] } };
}
