import { nameOf } from './positions.js';
import type { Case } from './strike.js';

/** None of these may fail a step, so one run can take one of them at several reads. */
const PASSING = ['500', 'throttle', 'lose-reply', 'hang'];

/** Each hang lasts until the worker's timeout, and a read that a caller waits for gives up at its third. */
const readsInARun = ({ fault }: Case) => (fault === 'hang' ? 2 : 6);

export const titleOf = ({ scenario, fault, position, step }: Case) =>
  `${scenario}: ${fault} at ${nameOf(position)} in ${step}`;

/** Shares runs among cases. Those of a run have calls of different shapes, so that no retry is taken for another's call. */
export function runsOf(cases: Case[]): Case[][] {
  const runs: Case[][] = [];
  const mayShare = ({ fault, position }: Case) => PASSING.includes(fault) && !position.write;
  for (const each of cases) {
    const fits = (other: Case) =>
      mayShare(other) &&
      other.position.shape !== each.position.shape &&
      (['scenario', 'step', 'fault'] as const).every((key) => other[key] === each[key]);
    const shared = mayShare(each) && runs.find((run) => run.length < readsInARun(each) && run.every(fits));
    if (shared) shared.push(each);
    else runs.push([each]);
  }
  return runs;
}
