import type { RecordInput } from '../../model/record.js';
import { table } from '../support/details.js';
import { keepRecord } from '../support/record.js';

/** What a cluster is made of, and the fence that its delete raises. Its lock is the control plane's turn. */
export function clusterRecord(input: RecordInput<'cluster'>): Promise<void> {
  return keepRecord('cluster', input, {
    hasNothingLeft: ({ machines, pools, buckets, hooks }) =>
      !hooks && Object.keys(machines).length + pools.length + buckets.length === 0,
    details: ({ ledger: { machines, pools, buckets, hooks } }) => [
      table(
        ['Machines', 'Pools', 'Buckets', 'Hooks'],
        [[Object.keys(machines).length, pools.join(', '), buckets.join(', '), hooks?.taskQueue]],
      ),
    ],
  });
}
