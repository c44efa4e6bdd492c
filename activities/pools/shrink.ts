import { groupBy } from '../../contract/lists.js';
import { parseMemberName } from '../../contract/pools.js';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { CleanupTerms } from '../../model/cleanup.js';
import type { ClusterRef } from '../../model/ledger.js';
import { abridge } from '../../model/reports.js';
import { digestOf } from '../../planning/digest.js';
import type { Engine } from '../engine.js';
import { HeldPool } from './held-pool.js';
import { terminateMembers } from './remove.js';

/** Terminates those of the names that are members of a pool, and makes each pool smaller by as many. */
export async function shrinkPools(
  engine: Engine,
  { cluster }: ClusterRef,
  names: string[],
  terms: CleanupTerms,
): Promise<CleanupEntry[]> {
  const members = names.flatMap((name) => parseMemberName(name) ?? []);
  const entries: CleanupEntry[] = [];
  for (const [name, ofPool] of groupBy(members, ({ pool }) => pool)) {
    const ids = ofPool.map(({ instanceId }) => instanceId);
    entries.push(...(await HeldPool.hold(engine, { cluster, name }, 'clean', (pool) => shrink(pool, ids, terms))));
  }
  return abridge(entries);
}

async function shrink(pool: HeldPool, named: string[], terms: CleanupTerms): Promise<CleanupEntry[]> {
  const { ledger } = pool;
  const { settings, members, shrunk = [] } = ledger;
  const ids = named.filter((id) => members.includes(id));
  const uncounted = ids.filter((id) => !shrunk.includes(id));
  if (settings && uncounted.length > 0) {
    const replicas = Math.max(0, settings.replicas - uncounted.length);
    Object.assign(settings, { replicas, edition: digestOf([settings.edition, replicas]) });
    ledger.shrunk = [...shrunk.filter((id) => members.includes(id)), ...uncounted];
  }
  return terminateMembers(pool, ids, terms);
}
