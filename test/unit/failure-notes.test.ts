import { expect, test } from 'vitest';
import { jsonBytes } from '../../contract/core/lists.js';
import { statusOf } from '../../model/cluster-status.js';
import { amend } from '../../model/cluster.js';
import { emptyRecord, memoOf } from '../../model/record.js';
import { endingOf } from '../../planning/endings.js';

const cluster = { name: 'prod', region: 'us-east-1' };
const RUN = { workflowId: 'w', runId: 'r', startedAt: 1, endedAt: 2, isScheduled: false };

const run = (workflow, request = {}, more = {}) => ({ ...RUN, workflow, request: { cluster, ...request }, ...more });
const failed = (workflow, request = {}, details = {}, type = 'Timeout') =>
  run(workflow, request, { failure: { type, message: 'It failed.', details } });
const left = (kind, machine = 'a') => ({ resources: [{ kind, id: 'x', machine, outcome: 'left-behind' }] });
const leaving = (kind) => run('deleteMachine', { name: 'a' }, { result: left(kind) });
const audit = (kinds, isScheduled = true, more = {}) =>
  run(
    'auditCluster',
    {},
    { isScheduled, result: { findings: kinds.map((kind) => ({ kind, detail: kind, ...more })) } },
  );
const apply = (...names) => run('applyCluster', {}, { result: { changes: names.map((name) => ({ name })) } });
const looked = (...fullPools) => ({ watched: { seen: { attention: [], versions: [], fullPools } } });

const [A, B, POOL] = [{ name: 'a' }, { name: 'b' }, { name: 'workers' }];
const MEMBER = { name: 'workers-0123456789abcdef0' };
const BATCH = failed(
  'createMachines',
  { machines: [A, B, { name: 'c' }] },
  { machines: [A, B].map((one) => ({ ...one, outcome: 'failed' })) },
);
const SHORT = failed('scalePool', POOL, { pool: 'workers' });

function ledgerAfter(steps, isWatched = true) {
  const { ledger } = emptyRecord('cluster');
  ledger.pools = ['workers'];
  ledger.watch = isWatched && { everyMs: 1, hasSpot: false };
  for (const step of steps) amend(ledger, step.watched ? step : { ending: endingOf(step, isWatched) });
  return ledger;
}

const listed = (...args) =>
  statusOf('prod', ledgerAfter(...args)).entries.map(
    ({ status, ended, name }) => `${status} ${ended.workflow} ${name}`,
  );

test.each([
  ['the same request', [failed('createMachine', A), run('createMachine', A)]],
  ['a delete of what could not be made', [failed('createMachine', A), run('deleteMachines', { names: ['a'] })]],
  ['an apply that has the name', [failed('replaceMachine', A), apply('a')]],
  ["each of a batch's failed machines", [BATCH, run('createMachine', A), run('createMachine', B)]],
  ['a later apply', [failed('applyCluster', { machines: [A] }), apply()]],
  ['the delete of its pool, for a member', [failed('replacePool', MEMBER), run('deletePool', POOL)]],
  ['a pool that fills', [looked('workers'), SHORT, looked(), looked('workers')]],
  ['a clean audit, by anyone', [audit(['drift']), leaving('secret'), audit([], false)]],
  ['an audit that fixes all', [audit(['left-behind']), audit(['left-behind'], true, { fixed: true })]],
  ['a later expiry', [failed('expirePoolData', POOL), run('expirePoolData', POOL)]],
  ['the delete of the cluster', [BATCH, SHORT, audit(['drift']), failed('applyCluster'), run('deleteCluster')]],
  ['the release of the cluster', [BATCH, failed('applyCluster'), run('releaseMachines')]],
])('a note is mended by %s', (_, steps) => {
  expect(listed(steps.slice(0, -1))).not.toEqual([]);
  expect(listed(steps)).toEqual([]);
});

test.each([
  ['another name', [failed('createMachine', A), run('createMachine', B)]],
  ['the removal of data', [failed('replaceMachine', A), run('completeBootstrap', A), run('expireBootstrapData', A)]],
  ['anything but an apply', [failed('applyCluster', { machines: [A] }), run('createMachine', A), audit([])]],
  ['a create, if something stayed', [leaving('secret'), run('createMachine', A), apply('a')]],
  ['an audit that cannot see what stayed', [leaving('target'), audit([])]],
  ['an audit with findings', [leaving('secret'), audit(['left-behind'], false)]],
  ['a pool that was full all along', [looked('workers'), SHORT, looked('workers', 'other')]],
  ['another pool that fills', [SHORT, looked('other')]],
  ['a release of others', [failed('releaseMachines'), run('releaseMachines', { names: ['a'] })]],
  ['a dry run', [failed('deleteBootstrapBucket'), run('deleteBootstrapBucket', { dryRun: true })]],
])('a note is not mended by %s', (_, steps) => {
  expect(listed(steps)).toHaveLength(1);
});

test('a failure takes the place of the last of its kind, and mends no other', () => {
  const again = [
    failed('createMachine', A),
    failed('createMachine', A),
    failed('applyCluster'),
    failed('applyCluster'),
  ];
  expect(listed([...again, failed('deleteMachine', A), failed('deleteCluster')])).toEqual([
    'failed createMachine a',
    'failed applyCluster prod',
    'failed deleteMachine a',
    'failed deleteCluster prod',
  ]);
});

test('a note names only the machines that are still to be mended', () => {
  expect(listed([BATCH, run('createMachine', A)])).toEqual(['failed createMachines b']);
  const stuck = failed('deleteMachines', { names: ['a', 'b'] }, { cleanup: left('secret', 'b') }, 'CleanupIncomplete');
  expect(listed([stuck])).toEqual(['failed deleteMachines b']);
});

test('a delete of the cluster that leaves something has the only note', () => {
  expect(listed([BATCH, run('deleteCluster', {}, { result: left('object') })])).toEqual([
    'left-behind deleteCluster prod',
  ]);
});

test('only a scheduled audit is noted, and not for what the watch lists', () => {
  const seenByWatch = audit(['instance-gone', 'node-unhealthy', 'unfinished', 'pool-short', 'certificates']);
  expect(listed([audit(['drift'], false), failed('auditCluster'), seenByWatch])).toEqual([]);
  expect(listed([seenByWatch], false)).toEqual(['findings auditCluster prod']);
  expect(listed([{ ...failed('auditCluster'), isScheduled: true }])).toEqual(['failed auditCluster prod']);
});

test('a flood of failures pushes out no other kind', () => {
  const flood = Array.from({ length: 1000 }, (_, index) => failed('expireBootstrapData', { name: `m${index}` }));
  const notes = listed([failed('applyCluster'), ...flood]);
  expect([notes.length, notes[0], notes.at(-1)]).toEqual([
    11,
    'failed applyCluster prod',
    'failed expireBootstrapData m999',
  ]);
});

test('the memo of a huge cluster stays small, has its entries, and says how many it lacks', () => {
  const ledger = ledgerAfter([looked()]);
  const entry = { kind: 'machine', cause: 'It is gone. '.repeat(10), nextStep: 'Replace it.', since: 1 };
  ledger.seen.attention = Array.from({ length: 1000 }, (_, index) => ({ ...entry, name: `m${index}` }));
  const memo = memoOf('prod', { queue: [], ledger });
  const { entries } = memo.status;
  expect(jsonBytes(memo)).toBeLessThan(22_000);
  expect(entries[0]).toMatchObject({ name: 'm0', status: 'unhealthy' });
  expect(entries.at(-1).cause).toMatch(new RegExp(`^${1001 - entries.length} more`));
});
