import { failure } from './failure.js';
import type { Incarnation } from './ledger.js';

// Guarantee 15. Each request that changes a machine or a pool gives it a new edition, and a plan's step carries the one that it saw.

/** One look at a machine or a pool: a plan's, or its step's once that holds the lock. */
export interface Observation {
  edition?: string;
  /** The kinds of work, such as `tags` or `replace`, that it needs besides what the request changes. */
  repairs?: string[];
}

/** What a step carries of its plan's look. A request by name has neither. */
export interface Planned extends Pick<Observation, 'repairs'> {
  /** The edition that it saw and, if that was a change under way, the one that a failure would go back to. */
  planned?: string | string[];
}

export function editionOf({ id, edition = id }: Incarnation): string {
  return edition;
}

/** `own` is the edition that the step itself would set: a retry, or the same request from another caller, undoes nothing. */
export function isOvertaken({ planned, repairs }: Planned, now: Observation, own?: string): boolean {
  if (planned && now.edition && ![planned].flat().includes(now.edition)) return now.edition !== own;
  return repairs !== undefined && (now.repairs ?? []).some((repair) => !repairs.includes(repair));
}

export function refuseIfOvertaken(what: string, step: Planned, now: Observation, own?: string): void {
  if (isOvertaken(step, now, own)) throw failure('Conflict', overtakenMessage(what));
}

export function overtakenMessage(what: string): string {
  return `${what} has changed since it was planned, or has been made again. Plan again.`;
}
