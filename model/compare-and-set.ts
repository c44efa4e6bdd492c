import { failure } from './failure.js';
import type { Incarnation } from './ledger.js';

// Keeps a late request from undoing a newer one. Each change gives a machine or pool a new edition, and a plan's step
// carries the edition that it saw.

/** What a plan saw of a machine or a pool, or what its step sees once it holds the lock. */
export interface Observation {
  edition?: string;
  /** The kinds of work, such as `tags` or `replace`, that it needs besides what the request changes. */
  repairs?: string[];
}

/** What a step carries of its plan's observation. A request by name has neither field. */
export interface Planned extends Pick<Observation, 'repairs'> {
  /** The edition that it saw and, if that was a change under way, the one that a failure would go back to. */
  planned?: string | string[];
}

export function editionOf({ id, edition = id }: Incarnation): string {
  return edition;
}

/** The digest alone would not show a repair, or a change that has since been changed back. */
export function newEdition(requestDigest: string, runId: string): string {
  return `${requestDigest}/${runId}`;
}

export function isSameRequest(edition?: string, other?: string): boolean {
  return edition?.split('/')[0] === other?.split('/')[0];
}

/** Whether something has changed since the plan. `own` is the edition that the step would set, since a retry undoes nothing. */
export function isOvertaken({ planned, repairs }: Planned, now: Observation, own?: string): boolean {
  if (planned && now.edition && ![planned].flat().includes(now.edition)) return !isSameRequest(now.edition, own);
  return repairs !== undefined && (now.repairs ?? []).some((repair) => !repairs.includes(repair));
}

export function refuseIfOvertaken(what: string, step: Planned, now: Observation, own?: string): void {
  if (isOvertaken(step, now, own)) throw failure('Conflict', overtakenMessage(what));
}

export function overtakenMessage(what: string): string {
  return `${what} has changed since it was planned, or has been made again. Plan again.`;
}
