import { expect, test } from 'vitest';
import { amend } from '../../model/cluster.js';
import { emptyRecord } from '../../model/record.js';

test("a request that began earlier changes neither a cluster's description nor its hooks", () => {
  const { ledger } = emptyRecord('cluster');
  for (const [word, requestedAt] of [
    ['first', 1],
    ['newest', 3],
    ['late', 2],
  ]) {
    const cluster = { name: 'example', region: 'us-east-1', sshKeyName: word };
    amend(ledger, { enrol: { cluster, machines: { [word]: 'node' }, requestedAt } });
    amend(ledger, { hooks: { value: { taskQueue: word }, requestedAt } });
  }
  expect(ledger).toMatchObject({
    cluster: { sshKeyName: 'newest' },
    hooks: { taskQueue: 'newest' },
    machines: { late: 'node' },
  });
});
