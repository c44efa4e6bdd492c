import { expect, test } from 'vitest';
import { amend, type ClusterLedger } from '../../model/cluster.js';
import { isSnapshotDue, troublesOfSnapshots } from '../../planning/snapshots.js';

const MINUTE = 60_000;
const START = Date.UTC(2030, 0);
const cluster = { name: 'c', region: 'us-east-1', snapshots: { s3Uri: 's3://bucket' } };
const apply = (cluster) => ({ enrol: { cluster, watch: { everyMs: MINUTE, hasSpot: false }, requestedAt: START } });
const saved = { saved: { at: START } };
const failed = { saved: { at: START, failure: 'It is denied.' } };

function ledgerAfter(...amendments): ClusterLedger {
  const lists = { pools: [], buckets: [], deleted: [], operations: [], deletes: [] };
  const ledger = { ...lists, revision: 0, deletedAt: 0, machines: { m0: 'control-plane' as const } };
  for (const amendment of [apply(cluster), ...amendments]) amend(ledger, amendment);
  return ledger;
}

const minutesUntilDue = (ledger) =>
  Array.from({ length: 100 }, (_, minutes) => minutes).find((at) => isSnapshotDue(ledger, START + at * MINUTE));
const causesAfter = (minutes, ledger) =>
  troublesOfSnapshots(ledger, START + minutes * MINUTE).map(({ cause }) => cause);

test.each([
  ['with none on record', [], 0],
  ['after a snapshot', [saved], 60],
  ['in a pause', [saved, { paused: { at: START } }], 60],
  ['after a failure', [saved, failed], 1],
  ['after four', Array(4).fill(failed), 8],
  ['after thousands', Array(2000).fill(failed), 60],
  ['after the same apply', [saved, apply(cluster)], 60],
  ['after other settings', [failed, apply({ ...cluster, snapshots: { s3Uri: 's3://other' } })], 0],
  ['after a create that leaves them out', [saved, { enrol: { cluster: { name: 'c' }, requestedAt: START } }], 60],
  ['after an apply that leaves them out', [saved, apply({ name: 'c' })], undefined],
])('the minutes until one is due, %s', (_, amendments, minutes) => {
  expect(minutesUntilDue(ledgerAfter(...amendments))).toBe(minutes);
});

test('a second failure, or two missed turns, need attention until the next snapshot', () => {
  expect(causesAfter(120, ledgerAfter(saved, failed))).toEqual([]);
  expect(causesAfter(2, ledgerAfter(failed, failed))).toEqual([expect.stringMatching(/failing.*denied/)]);
  expect(causesAfter(131, ledgerAfter(saved))).toEqual([expect.stringMatching(/overdue.*2030-01-01T00:00:00Z/)]);
  expect(causesAfter(2, ledgerAfter(failed, failed, saved))).toEqual([]);
});

test('during a restore none is due, and none is missed', () => {
  const ledger = { ...ledgerAfter(saved), restore: { beganAt: START } };
  expect([minutesUntilDue(ledger), causesAfter(500, ledger)]).toEqual([undefined, []]);
});
