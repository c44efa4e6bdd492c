import type { FailureType } from '../contract/core/failures.js';
import { groupBy } from '../contract/core/lists.js';
import { parseMemberName } from '../contract/core/pools.js';
import type { AttentionEntry, Seen } from './attention.js';
import type { Execution } from './messages.js';

// A closed workflow cannot learn that it has been mended, so its cluster's record keeps a note of what went wrong.
// The shapes in this file are stored there.

/** The workflows that note their ending, with what their names stand for. A read's failure is only its caller's concern. */
export const NOTED_WORKFLOWS = {
  createMachine: 'machine',
  createMachines: 'machine',
  replaceMachine: 'machine',
  deleteMachine: 'machine',
  deleteMachines: 'machine',
  releaseMachines: 'machine',
  completeBootstrap: 'machine',
  expireBootstrapData: 'machine',
  scalePool: 'pool',
  replacePool: 'pool',
  deletePool: 'pool',
  expirePoolData: 'pool',
  applyCluster: 'cluster',
  restoreCluster: 'cluster',
  auditCluster: 'cluster',
  deleteCluster: 'cluster',
  deleteBootstrapBucket: 'cluster',
} as const satisfies Record<string, AttentionEntry['kind']>;

export type NotedWorkflow = keyof typeof NOTED_WORKFLOWS;

export function isNoted(workflow: string): workflow is NotedWorkflow {
  return Object.hasOwn(NOTED_WORKFLOWS, workflow);
}

export interface FailureNote extends Execution {
  workflow: NotedWorkflow;
  startedAt: number;
  endedAt: number;
  status: 'failed' | 'left-behind' | 'findings';
  type?: FailureType;
  message: string;
  /** Those that have not been mended. A note on the whole cluster has none. */
  names: string[];
  /** The pool that fell short. */
  pool?: string;
  /** The kinds of the resources that stayed, if that is all that went wrong. */
  leftKinds?: string[];
}

/** How a workflow ended, as its cluster's record is told. */
export interface Ending {
  workflow: NotedWorkflow;
  /** The machines and pools that it was for. */
  names: string[];
  hasSucceeded: boolean;
  note?: FailureNote;
}

const NOTE_LIFETIME_MS = 24 * 3600_000;

/** Counted for each workflow, so that a thousand failed expiries cannot push out an apply's failure. */
const MOST_NOTES = 10;

export const DATA_REMOVALS: NotedWorkflow[] = ['completeBootstrap', 'expireBootstrapData', 'expirePoolData'];

const REMOVALS: NotedWorkflow[] = [
  ...DATA_REMOVALS,
  'deleteMachine',
  'deleteMachines',
  'deletePool',
  'releaseMachines',
];

const KINDS_AN_AUDIT_FINDS = ['object', 'secret', 'parameter', 'address', 'host'];

/** The notes that an ending leaves, with its own. */
export function notesAfter(notes: FailureNote[], ending: Ending): FailureNote[] {
  const all = [...notes.flatMap((note) => unmendedPartOf(note, ending) ?? []), ...(ending.note ? [ending.note] : [])];
  return [...groupBy(all, ({ workflow }) => workflow).values()].flatMap((alike) => alike.slice(-MOST_NOTES));
}

function unmendedPartOf(note: FailureNote, ending: Ending): FailureNote | undefined {
  if (mendsWholly(ending, note)) return undefined;
  if (note.names.length === 0 || !mendsByName(ending, note)) return note;
  const mended = new Set<string | undefined>(ending.names);
  const isOfDeletedPool = (name: string): boolean =>
    ending.workflow === 'deletePool' && mended.has(parseMemberName(name)?.pool);
  const names = note.names.filter((name) => !mended.has(name) && !isOfDeletedPool(name));
  return names.length > 0 ? { ...note, names } : undefined;
}

function mendsWholly({ workflow, names, hasSucceeded }: Ending, note: FailureNote): boolean {
  const isWhole = workflow === 'applyCluster' || workflow === 'restoreCluster';
  if (workflow === note.workflow && note.names.length === 0 && (isWhole || names.length === 0)) return true;
  if (!hasSucceeded) return false;
  if (isWhole && note.workflow === 'restoreCluster') return true;
  if (workflow === 'auditCluster') return note.leftKinds?.every((kind) => KINDS_AN_AUDIT_FINDS.includes(kind)) ?? false;
  return workflow === 'deleteCluster' || (workflow === 'releaseMachines' && names.length === 0);
}

/** A workflow that fails again has a new note, which takes the place of the old. */
function mendsByName({ workflow, hasSucceeded }: Ending, note: FailureNote): boolean {
  if (workflow === note.workflow) return true;
  if (DATA_REMOVALS.includes(workflow) && !DATA_REMOVALS.includes(note.workflow)) return false;
  return hasSucceeded && (!note.leftKinds || REMOVALS.includes(workflow));
}

/** Drops the notes on pools that have just become full. A pool that was full all along has mended nothing. */
export function notesAfterLook(notes: FailureNote[], before: Seen | undefined, { fullPools }: Seen): FailureNote[] {
  return notes.filter(({ pool }) => !pool || !fullPools.includes(pool) || before?.fullPools.includes(pool));
}

export function expiryOf({ endedAt }: FailureNote): number {
  return endedAt + NOTE_LIFETIME_MS;
}
