import { failure } from './failure.js';
import type { Dated, Incarnation } from './ledger.js';

// Keeps a late request from undoing a newer one. Each change gives a machine or pool a new generation, and a plan's step
// carries the generation that it saw. It also notes when its request began, since an older one may not have looked yet.

/** What a step carries if its machine or pool was no longer as the request would have found it. It is no generation. */
export const SUPERSEDED = 'superseded';

/** What a plan saw of a machine or a pool, or what its step sees once it holds the lock. */
export interface Observation {
  generation?: string;
  /** The kinds of work, such as `tags` or `replace`, that it needs besides what the request changes. */
  repairs?: string[];
}

/** What a step carries of its plan's observation. A request by name has neither field. */
export interface Planned extends Pick<Observation, 'repairs'> {
  /** The generation that the plan saw, and the one that a failed roll restores. */
  planned?: string | string[];
}

export function generationOf({ id, generation = id }: Incarnation): string {
  return generation;
}

/** The digest alone would not show a repair, or a change that has since been changed back. */
export function newGeneration(requestDigest: string, runId: string): string {
  return `${requestDigest}/${runId}`;
}

export function isSameRequest(generation?: string, other?: string): boolean {
  return generation?.split('/')[0] === other?.split('/')[0];
}

/** Whether something has changed since the plan. `own` is the generation that the step would set, since a retry undoes nothing. */
export function isOvertaken({ planned, repairs }: Planned, now: Observation, own?: string): boolean {
  if (planned && now.generation && ![planned].flat().includes(now.generation))
    return !isSameRequest(now.generation, own);
  return repairs !== undefined && (now.repairs ?? []).some((repair) => !repairs.includes(repair));
}

export function refuseIfOvertaken(what: string, step: Planned, now: Observation, own?: string): void {
  if (isOvertaken(step, now, own)) throw failure('Conflict', overtakenMessage(what));
}

/** Whether a request that began after `requestedAt` has changed it. */
export function isNewer(changed: Dated | undefined, requestedAt: number): boolean {
  return (changed?.requestedAt ?? 0) > requestedAt;
}

/** Its date once a request has changed it. A late request that asks for the same must not make it look older. */
export function datedBy(changed: Dated | undefined, requestedAt: number): Required<Dated> {
  return { requestedAt: Math.max(changed?.requestedAt ?? 0, requestedAt) };
}

/** For a request that has no plan, and asks for something other than what is there. */
export function refuseIfNewer(what: string, changed: Dated, requestedAt: number): void {
  if (isNewer(changed, requestedAt)) throw failure('Conflict', overtakenMessage(what));
}

export function overtakenMessage(what: string): string {
  return `${what} has changed since this request began. If the request is still meant, send it again.`;
}
