import type { Machine, MachineList } from '../../contract/schemas/results.js';
import type { Ledger } from '../../model/ledger.js';

// Replayed. A workflow that 0.1.0 began must go on taking the steps that its history records.

let isOldHistory = false;

/** Reads the release stamp from a workflow's input or accepted request. 0.1.0 wrote none. */
export function noteRelease({ release }: { release?: number }): void {
  isOldHistory = release === undefined;
}

const began = (): boolean => isOldHistory;

/** One question for each way in which 0.1.0 differed. `began` is true only in a workflow that it began. */
export const release010 = {
  savesLedgerInOwnActivity: began,
  skipsFallbacksOnQuota: began,
  ignoresHistorySize: began,
  stopsCreatesEachRound: began,
  /** 0.1.0 set search attributes at every phase of a machine, also in a batch, and never for a wait. */
  indexesPhasesOnly: began,
  /** 0.1.0 started a record together with its first change, and set the ttl timer again at every change. */
  wakesRecordOnEveryChange: began,
  /** 0.1.0's searches by tag recorded no token, so their results are matched by incarnation alone. */
  isUnrecorded: ({ machine, retired }: Ledger, id: string): boolean => id !== machine?.id && !retired.includes(id),
};

/** 0.1.0 recorded a listing as a bare array. */
export function asMachineList<List extends MachineList>(listed: List | Machine[]): List | MachineList {
  return Array.isArray(listed) ? { machines: listed } : listed;
}
