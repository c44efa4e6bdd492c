import { memberName } from '../../contract/core/pools.js';
import { reportFor } from '../../model/failure.js';
import type { Forgotten } from '../../model/inventory.js';
import type { MachineRef } from '../../model/ledger.js';
import { emptyRecord } from '../../model/record.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { dropMembers } from '../../planning/pool-state.js';
import { removeEngineTags } from '../ec2/untag.js';
import { type Engine, openCluster } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { removeCopies } from './copies.js';
import { HeldPool } from './held-pool.js';
import { settleLaunches } from './launch.js';

/** Forgets a pool, or `only` some of its members, and leaves the instances running. */
export function forgetPool(engine: Engine, ref: MachineRef, only?: string[]): Promise<Forgotten> {
  return HeldPool.hold(engine, ref, 'clean', async (pool) => {
    if (!only) await stopHealing(pool);
    const members = (await pool.syncWithEc2()).members.filter(({ id }) => only?.includes(id) ?? true);
    const data = only ? [] : await removeCopies(pool, pool.ledger.copies, DEFAULT_CLEANUP);
    const { warnings } = reportFor(pool.ref.cluster, data);
    await removeEngineTags(engine, ref, { instances: members, allocations: [] });

    const { ledger } = pool;
    const ids = members.map(({ id }) => id);
    dropMembers(ledger, ids, Date.now());
    if (!only) {
      await amendCluster(await openCluster(engine, ref), { strike: { pools: [ref.name] } });
      const { revision, gone } = ledger;
      pool.ledger = { ...emptyRecord('pool').ledger, revision, gone, deletedAt: Date.now() };
    }
    await pool.save();
    return { released: members.map(({ id }) => ({ name: memberName(ref.name, id), instanceId: id })), warnings };
  });
}

async function stopHealing(pool: HeldPool): Promise<void> {
  if (pool.ledger.settings) pool.ledger.settings.heal = undefined;
  await pool.save();
  await settleLaunches(pool);
}
