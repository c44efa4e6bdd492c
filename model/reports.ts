import { uniqueBy } from '../contract/lists.js';
import type { CleanupEntry } from '../contract/schemas/results.js';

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

/** One entry for each resource, from tries in order. What the engine deleted stays `deleted`. */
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
  const shown = entries.slice(0, ENTRIES_IN_MESSAGE).map(({ kind, id, reason = '' }) => `${kind} ${id}: ${reason}`);
  const hidden = entries.length - shown.length;
  return [...shown, ...(hidden > 0 ? [`and ${hidden} more`] : [])].join('; ');
}
