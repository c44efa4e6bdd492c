import { memberName } from '../../contract/pools.js';
import { reportFor } from '../../model/failure.js';
import type { LetGo } from '../../model/inventory.js';
import type { MachineRef } from '../../model/ledger.js';
import { emptyRecord } from '../../model/record.js';
import { DEFAULT_CLEANUP } from '../../model/requests.js';
import { dropMembers } from '../../planning/pool-state.js';
import { removeEngineTags } from '../ec2/untag.js';
import type { Engine } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { removeCopies } from './copies.js';
import { HeldPool } from './held-pool.js';
import { settleLaunches } from './launch.js';

/** Forgets a pool, or `only` some of its members, and leaves the instances running. */
export function letGoOfPool(engine: Engine, ref: MachineRef, only?: string[]): Promise<LetGo> {
  return HeldPool.hold(engine, ref, 'clean', async (pool) => {
    if (!only) await stopHealing(pool);
    const members = (await pool.syncWithEc2()).members.filter(({ id }) => only?.includes(id) ?? true);
    const data = only ? [] : await removeCopies(pool, pool.ledger.copies, DEFAULT_CLEANUP);
    const { warnings } = reportFor(pool.ref.cluster, data);
    await removeEngineTags(engine, ref, { instances: members, allocations: [] });

    const { ledger } = pool;
    dropMembers(
      ledger,
      members.map(({ id }) => id),
      Date.now(),
    );
    if (!only) {
      await amendCluster(engine, pool.aws, ref.cluster.name, { strike: { pools: [ref.name] } });
      pool.ledger = {
        ...emptyRecord('pool').ledger,
        revision: ledger.revision,
        gone: ledger.gone,
        deletedAt: Date.now(),
      };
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
