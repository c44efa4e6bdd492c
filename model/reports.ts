import { firstThatFit, jsonBytes, someOf, uniqueBy } from '../contract/core/lists.js';
import type { CleanupEntry, CleanupReport, Machine, MachineList } from '../contract/schemas/results.js';

const MOST_CHUNKS_LISTED = 4;

/** For reports on many machines, which must fit in one payload: many chunks that fared alike become `<prefix>/*`. */
export function condenseChunks(entries: CleanupEntry[]): CleanupEntry[] {
  const isChunk = ({ kind }: CleanupEntry): boolean => kind === 'secret' || kind === 'parameter';
  if (entries.filter(isChunk).length <= MOST_CHUNKS_LISTED) return entries;
  const renamed = entries.map((entry) => (isChunk(entry) ? { ...entry, id: entry.id.replace(/\d+$/, '*') } : entry));
  return uniqueBy(renamed, ({ kind, id, outcome }) => [kind, id, outcome].join(' '));
}

const LONG_REPORT = 300;
const LONGEST_REASON_IN_LONG_REPORT = 80;

/** Keeps a report on a thousand machines within one payload, even if AWS explains each refusal at length. */
export function abridge(entries: CleanupEntry[]): CleanupEntry[] {
  if (entries.length <= LONG_REPORT) return entries;
  return condenseChunks(entries).map((entry, index) =>
    index < LONG_REPORT ? entry : { ...entry, reason: entry.reason?.slice(0, LONGEST_REASON_IN_LONG_REPORT) },
  );
}

/** Keeps each resource's latest entry, except that `deleted` is not replaced by `already-gone`. */
export function latestOutcomes(entries: CleanupEntry[]): CleanupEntry[] {
  const keyOf = ({ kind, id, machine }: CleanupEntry): string => [kind, id, machine].join(' ');
  const deleted = new Set(entries.filter(({ outcome }) => outcome === 'deleted').map(keyOf));
  return uniqueBy(
    entries.filter((entry) => entry.outcome !== 'already-gone' || !deleted.has(keyOf(entry))),
    keyOf,
  );
}

export function leftBehind(entries: CleanupEntry[]): CleanupEntry[] {
  return entries.filter(({ outcome }) => outcome === 'left-behind');
}

const ENTRIES_IN_MESSAGE = 3;

export function describeLeftBehind(entries: CleanupEntry[]): string {
  return someOf(
    entries.map(({ kind, id, reason = '' }) => `${kind} ${id}: ${reason}`),
    ENTRIES_IN_MESSAGE,
  );
}

/** What stayed matters most, so a report that is too large for one payload leaves out what went. */
export function fitReport({ resources, warnings }: CleanupReport, bytes: number): CleanupReport {
  const left = leftBehind(resources);
  const kept = new Set(firstThatFit([...left, ...resources.filter(({ outcome }) => outcome !== 'left-behind')], bytes));
  const note = `this report lists ${kept.size} of ${resources.length} resources, of which ${left.length} were left behind`;
  return {
    resources: resources.filter((entry) => kept.has(entry)),
    warnings: [...(kept.size < resources.length ? [note] : []), ...firstThatFit(warnings, bytes / 10)],
  };
}

/** Fits a list into one payload, by dropping details first and only then machines. */
export function fitMachines(machines: Machine[], bytes: number): MachineList {
  if (jsonBytes(machines) <= bytes) return { machines };
  const brief = machines.map(({ role, imageId, subnetId, launchedAt, marketType, addresses, ...machine }) => ({
    ...machine,
    addresses: addresses.filter(({ type }) => type.endsWith('IP')),
    warnings: [],
  }));
  const fitting = firstThatFit(brief, bytes);
  const warning = `${fitting.length} of ${machines.length} machines are listed, in brief. Ask listMachines for more by their names`;
  return { machines: fitting, warnings: [warning] };
}

export function leftBehindEntry(
  kind: CleanupEntry['kind'],
  id: string,
  reason: string,
  machine?: string,
): CleanupEntry {
  return { kind, id, machine, outcome: 'left-behind', reason };
}
