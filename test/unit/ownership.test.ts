import { expect, test } from 'vitest';
import { emptyRecord } from '../../model/record.js';
import { factTags, memberTags } from '../../model/tags.js';
import { lostTags } from '../../planning/drift.js';
import { judgeClaims, ownershipOf } from '../../planning/ownership.js';
import { poolState } from '../../planning/pool-state.js';

const REQUESTED_AT = 1_700_000_000_000;
const [BEFORE, AFTER] = [REQUESTED_AT - 1000, REQUESTED_AT + 1000];
const LIFE = `${REQUESTED_AT.toString(36).padStart(9, '0')}abcdef`;

const machineTags = (attempt, instanceId = undefined) =>
  factTags({
    cluster: 'c',
    machine: 'm',
    token: `${LIFE}-${attempt}`,
    role: 'node',
    digest: '',
    extras: [],
    instanceId,
  });
const MEMBER_TAGS = memberTags({ cluster: 'c', pool: 'p', token: `${LIFE}-a1`, revision: 'r', ttlMs: 0 });

function view(id, tags, clientToken = 'theirs', firstLaunchedAt = BEFORE, state = 'running') {
  return { id, tags, clientToken, state, addresses: [], ...ownershipOf({ id, tags, clientToken, firstLaunchedAt }) };
}

test.for([
  ['a machine', machineTags(0), `${LIFE}-0`, AFTER, 'facts'],
  ['a second attempt whose lost tags were put back', machineTags(0), `${LIFE}-1`, AFTER, 'facts'],
  ['a copy of a machine', machineTags(0), '5d0e9a8c-1f3b-4c57', AFTER, 'copyOf'],
  ['a copy with no token', machineTags(0), '', AFTER, 'copyOf'],
  ["another launch of ours with a machine's tags", machineTags(0), 'other-0', AFTER, 'copyOf'],
  ['a member', MEMBER_TAGS, `${LIFE}-a1`, AFTER, 'member'],
  ['a copy of a member', MEMBER_TAGS, 'theirs', AFTER, 'copyOf'],
  ['an adopted machine, whatever the clocks', machineTags('adopted', 'i-1'), 'theirs', AFTER, 'facts'],
  ['a copy of an adopted machine, however old', machineTags('adopted', 'i-2'), 'theirs', BEFORE, 'copyOf'],
  ['an adopted copy of a member', { ...MEMBER_TAGS, ...machineTags('adopted', 'i-1') }, 'theirs', BEFORE, 'facts'],
  ['a machine that an earlier release adopted', machineTags('adopted'), 'theirs', BEFORE, 'facts'],
  ['a copy of that', machineTags('adopted'), 'theirs', AFTER, 'copyOf'],
  ['a stranger', { Name: 'm' }, 'theirs', BEFORE, undefined],
])('the tags of %s', ([, tags, clientToken, firstLaunchedAt, expected]) => {
  expect(Object.keys(ownershipOf({ id: 'i-1', tags, clientToken, firstLaunchedAt }))).toEqual([expected ?? []].flat());
});

const [first, second] = ['i-1', 'i-2'].map((id) => view(id, machineTags('adopted')));
const recording = (id) => ({ machine: { id: LIFE, resources: [{ kind: 'instance', id, incarnation: LIFE }] } });

test.for([
  ['one claimant and no record', [first], {}, ['i-1'], []],
  ['two claimants and no record', [first, second], {}, [], ['i-1', 'i-2']],
  ['two claimants and a record', [first, second], recording('i-2'), ['i-2'], []],
  ['one claimant that is not the one on record', [first], recording('i-2'), [], []],
  ['one claimant after a delete of the other', [first], { retired: [LIFE, `${LIFE}/i-2`] }, [], []],
  ['an instance on record whose tags prove nothing', [view('i-1', machineTags(0))], recording('i-1'), ['i-1'], []],
])('%s', ([, instances, ledger, own, disputed]) => {
  const claims = judgeClaims(instances, { ...emptyRecord('machine').ledger, ...ledger });
  expect([claims.own.map(({ id }) => id), claims.disputed]).toEqual([own, disputed]);
  expect(claims.own.length + claims.copies.length).toBe(instances.length);
});

test('tags that are put back on an instance that was not launched with them are bound to it', () => {
  const incarnation = { id: LIFE, cluster: { name: 'c' }, role: 'node', digest: '', ttlMs: 0, resources: [] };
  const tags = lostTags('m', incarnation, view('i-1', {}));
  expect([view('i-1', tags).facts?.machine, view('i-2', tags).facts]).toEqual(['m', undefined]);
});

function poolOf(ledger, instances) {
  const observation = { pool: 'p', instances, now: AFTER, lagWindowMs: 0 };
  return poolState({ ...emptyRecord('pool').ledger, ...ledger }, observation).ledger;
}

test.for([
  ['drops a copy that an earlier release took in', `${LIFE}-a1`, ['i-1']],
  ['keeps its members if no client token is shown', '', ['i-1', 'i-2']],
])('a pool %s, and counts no loss', ([, token, members]) => {
  const instances = [view('i-1', MEMBER_TAGS, token), view('i-2', MEMBER_TAGS, '')];
  const ledger = poolOf({ members: { 'i-1': {}, 'i-2': {} } }, instances);
  expect([Object.keys(ledger.members), ledger.lost]).toEqual([members, []]);
});

test("a pool forgets a volume that an earlier release took for a member's own", () => {
  const ledger = { members: { 'i-1': { keptVolumeIds: ['vol-1'] } } };
  expect(poolOf(ledger, [view('i-1', MEMBER_TAGS, `${LIFE}-a1`)]).members).toEqual({ 'i-1': {} });
});
