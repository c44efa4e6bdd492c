import { expect, test } from 'vitest';
import { applyChange, emptyRecord } from '../../model/record.js';

const claimant = (runId: string) => ({ workflowId: runId, runId, intent: 'create' as const });

test.each([
  ['takes the lock that its earlier run held', ['old', 'other', 'heir'], ['heir', 'other']],
  ['takes the place of its earlier run', ['holder', 'old', 'other'], ['holder', 'heir', 'other']],
  ['stays where it is once that place has gone', ['other', 'heir', 'last'], ['other', 'heir', 'last']],
  ['comes last if it has no place', ['other'], ['other', 'heir']],
])('a moved request %s', (_, before, after) => {
  const state = { ...emptyRecord('machine'), queue: before.map(claimant) };
  applyChange(state, { join: claimant('heir'), inPlaceOf: 'old' });
  expect(state.queue.map(({ runId }) => runId)).toEqual(after);
});
