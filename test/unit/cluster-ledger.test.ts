import { expect, test } from 'vitest';
import { amend } from '../../model/cluster.js';
import { emptyRecord } from '../../model/record.js';

test("a request that began earlier changes none of a cluster's settings", () => {
  const { ledger } = emptyRecord('cluster');
  for (const [word, requestedAt] of [
    ['first', 1],
    ['newest', 3],
    ['late', 2],
  ]) {
    const cluster = { name: 'example', region: 'us-east-1', sshKeyName: word };
    const watch = word === 'newest' ? false : { everyMs: 1000, hasSpot: false };
    amend(ledger, { enrol: { cluster, machines: { [word]: 'node' }, watch, addonsDigest: word, requestedAt } });
    amend(ledger, { hooks: { value: { taskQueue: word }, requestedAt } });
  }
  expect(ledger).toMatchObject({
    cluster: { sshKeyName: 'newest' },
    hooks: { taskQueue: 'newest' },
    watch: false,
    addonsAsked: { digest: 'newest' },
    machines: { late: 'node' },
  });
});
