import type { Change } from '../contract/schemas/results.js';
import type { Assumption, Basis, PlanRow } from '../model/inventory.js';
import { asPairs, digestOf } from './digest.js';

// Holds an approval to what its plan saw. A change's id is `<request id>-<goal>-<seen>-<digest of the change>`.
// A restore's ids, and those of 0.3.0, lack the middle parts and are held only to the digest.

function tokenOf(value: unknown): string {
  return digestOf(asPairs([value])).slice(0, 8);
}

function tokensOf({ kind, name }: Change, values: unknown[]): string[] {
  return values.map((value) => tokenOf([kind, name, value]));
}

export function withBasis({ change, basis }: PlanRow): Change {
  if (!change.id || !basis) return change;
  return { ...change, id: [...tokensOf(change, [basis.goal, basis.seen]), change.id].join('-') };
}

/** The changes that `approved` does not cover. `bases` has one for each change, where there is one. */
export function unapprovedOf(changes: Change[], approved: string[], bases: (Basis | undefined)[]): Change[] {
  const parts = approved.map((id) => id.split('-').reverse());
  const covered = new Set(parts.map(([digest, seen, goal]) => (goal ? [digest, seen].join() : digest)));
  const goals = new Set(parts.map(([, , goal]) => goal));
  return changes.filter((change, index) => {
    const [digest, seen] = change.id?.split('-').reverse() ?? [];
    if (!digest || covered.has(digest) || covered.has([digest, seen].join())) return false;
    return !tokensOf(change, bases[index]?.finishes ?? []).some((goal) => goals.has(goal));
  });
}

export function idOfAssumption({ what, now }: Assumption): string {
  return `${tokenOf(what)}:${tokenOf(now)}`;
}

/** Why an apply must not begin, if it would overwrite a setting that has changed since its plan. */
export function objectionToUndoing(assumptions: Assumption[], approved: string[] = []): string | undefined {
  const seen = new Map(approved.map((id) => id.split(':') as [string, string | undefined]));
  const undone = assumptions.filter(({ what, now, wanted }) => {
    const then = seen.get(tokenOf(what));
    return then && ![then, tokenOf(wanted)].includes(tokenOf(now));
  });
  if (undone.length === 0) return undefined;
  const settings = undone.map(({ what }) => what).join(', ');
  return `The cluster has changed since the plan was approved, and this would now overwrite ${settings}. Plan again.`;
}
