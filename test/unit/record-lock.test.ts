import { describe, expect, test } from 'vitest';
import { applyChange, emptyRecord } from '../../model/record.js';

const claimant = (runId: string) => ({ workflowId: runId, runId, intent: 'create' as const });
const queueOf = ({ queue }) => queue.map(({ runId }) => runId).join(' ');
const stateOf = (queue: string, ledger = {}, kind = 'machine') => ({
  queue: queue.split(' ').filter(Boolean).map(claimant),
  ledger: { ...emptyRecord(kind).ledger, revision: 5, ...ledger },
});

test.each([
  ['the first claimant holds the lock', '', { join: claimant('a') }, 'a'],
  ['a later one waits behind the others', 'a b', { join: claimant('c') }, 'a b c'],
  ['a claim that is sent again keeps its place', 'a b c', { join: claimant('b') }, 'a b c'],
  ['the lock passes to the next', 'a b c', { leave: 'a' }, 'b c'],
  ['one who gives up leaves the order as it was', 'a b c', { leave: 'b' }, 'a c'],
  ['a release that is sent again frees nobody else', 'b c', { leave: 'a' }, 'b c'],
  ['a claimant takes out one that has vanished', 'a b c', { join: claimant('b'), leave: 'a' }, 'b c'],
  ['one who was taken out comes back last', 'b c', { join: claimant('a') }, 'b c a'],
])('%s', (_, before, change, after) => {
  const state = stateOf(before);
  applyChange(state, change);
  expect(queueOf(state)).toBe(after);
});

test.each([
  ['by the holder is taken', 'a b', 6, undefined, [6, 'a b']],
  ['by one who waits is not', 'b a', 6, undefined, [5, 'b a']],
  ['by one who has lost the lock is not', 'b', 6, undefined, [5, 'b']],
  ['that comes late is not', 'a', 4, undefined, [5, 'a']],
  ['of the same revision is not', 'a', 5, undefined, [5, 'a']],
  ['to a record that was lost makes its writer the holder again', '', 6, undefined, [6, 'a']],
  ['that comes after its own release takes no lock', '', 5, undefined, [5, '']],
  ['with a release is taken before the lock passes', 'a b', 6, 'a', [6, 'b']],
  ['with a release, to a record that was lost, leaves it unlocked', '', 6, 'a', [6, '']],
])('a write %s', (_, before, revision, leave, [kept, after]) => {
  const state = stateOf(before);
  const ledger = { ...state.ledger, revision };
  applyChange(state, { write: { by: claimant('a'), ledger }, leave });
  expect([state.ledger.revision, state.ledger === ledger, queueOf(state)]).toEqual([kept, kept === 6, after]);
});

describe('a disruption', () => {
  const impaired = (instanceId, since = 1) => ({ instanceId, source: 'status', reason: 'impaired', since });
  const retiring = { instanceId: 'i-1', source: 'event', reason: 'retiring', since: 2 };
  const lockedPool = () => ({
    ...stateOf('a', { members: { 'i-1': {}, 'i-2': {} } }, 'pool'),
    disruptions: [impaired('i-1')],
  });
  const writing = (members) => ({ write: { by: claimant('a'), ledger: { revision: 6, members } } });

  test.each([
    ['is added under any lock', { disruptions: { add: [impaired('i-2')] } }, [impaired('i-1'), impaired('i-2')]],
    ['keeps its first time', { disruptions: { add: [impaired('i-1', 9)] } }, [impaired('i-1')]],
    ['stands beside one of another source', { disruptions: { add: [retiring] } }, [impaired('i-1'), retiring]],
    ['is cleared', { disruptions: { clear: [impaired('i-1', 9)] } }, []],
    ['is not cleared by another source', { disruptions: { clear: [retiring] } }, [impaired('i-1')]],
    ["of a stranger's instance is not kept", { disruptions: { add: [impaired('i-9')] } }, [impaired('i-1')]],
    ["outlives the holder's write", writing({ 'i-1': {} }), [impaired('i-1')]],
    ['goes with its instance', writing({ 'i-2': {} }), []],
  ])('%s', (_, change, disruptions) => {
    const state = lockedPool();
    applyChange(state, change);
    expect([state.disruptions, queueOf(state)]).toEqual([disruptions, 'a']);
  });

  test("may be of a machine's instance, or of its successor's", () => {
    const having = (id) => ({ resources: [{ kind: 'instance', id }] });
    const state = stateOf('a', { machine: having('i-1'), successor: having('i-2') });
    applyChange(state, { disruptions: { add: ['i-1', 'i-2', 'i-3'].map((id) => impaired(id)) } });
    expect(state.disruptions).toEqual([impaired('i-1'), impaired('i-2')]);
  });
});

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
