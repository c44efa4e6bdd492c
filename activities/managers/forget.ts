import pLimit from 'p-limit';
import type { ClusterRef } from '../../model/ledger.js';
import { emptyRecord } from '../../model/record.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { withLock, write } from '../records/lock.js';
import { recordOf } from '../records/store.js';

const RECORDS_AT_ONCE = 16;

/** Empties the records of a cluster that another namespace has taken over. It changes nothing in AWS. */
export async function forgetCluster(engine: Engine, ref: ClusterRef): Promise<void> {
  const session = await openCluster(engine, ref);
  const { machines: roles, pools, buckets } = await readCluster(session);
  const machines = Object.keys(roles);
  const addressesOf = (kind: 'machine' | 'pool', names: string[]): ReturnType<typeof recordOf>[] =>
    names.map((name) => recordOf(kind, session.aws, ref.cluster.name, name));
  await pLimit(RECORDS_AT_ONCE).map([...addressesOf('machine', machines), ...addressesOf('pool', pools)], (address) =>
    withLock(engine, address, 'clean', ({ lease, ledger: { revision } }) =>
      write(engine, address, { lease, ledger: { ...emptyRecord(address.kind).ledger, revision: revision + 1 } }),
    ),
  );
  await amendCluster(session, { strike: { machines, pools, buckets }, keys: false, restore: false });
}
