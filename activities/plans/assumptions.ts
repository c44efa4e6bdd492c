import type { Desired, Pool } from '../../contract/schemas/requests.js';
import type { Assumption } from '../../model/inventory.js';
import type { RecordInput } from '../../model/record.js';
import { addonsOf, areUnderWay } from '../admission/addons.js';
import type { Engine } from '../engine.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import type { Survey } from '../surveys/survey.js';

const OF_A_POOL: Record<string, (pool: Pool) => unknown> = {
  bounds: ({ replicas }) => typeof replicas === 'object' && replicas,
  subnets: ({ subnets = [] }) => subnets.map(({ id }) => id).sort(),
};

/** The settings that an apply stores, and that need not show as a change to any machine or pool. */
export async function assumptionsOf(engine: Engine, desired: Desired, survey: Survey): Promise<Assumption[]> {
  const { cluster, pools = [] } = desired;
  const { ledger } = survey;
  const { addons, digest } = await addonsOf(engine, currentWorkflow());
  const applied = areUnderWay(ledger, digest) ? digest : ledger.addonsDigest;
  const ofPools = pools.map(async (pool): Promise<Assumption[]> => {
    const { record } = survey.pools.find(({ name }) => name === pool.name) ?? {};
    if (!record?.run || !record.ledger.settings) return [];
    const stored = ((await recordedInput(engine, record.run)) as RecordInput).request as Pool | undefined;
    return Object.entries(OF_A_POOL).flatMap(([setting, read]) =>
      stored ? { what: `the ${setting} of pool ${pool.name}`, now: read(stored), wanted: read(pool) } : [],
    );
  });
  return [
    { what: 'cluster.watch', now: ledger.watch !== false, wanted: cluster.watch !== false },
    { what: 'cluster.snapshots', now: ledger.cluster?.snapshots, wanted: cluster.snapshots },
    ...(addons.length > 0 ? [{ what: 'the add-ons', now: applied, wanted: digest }] : []),
    ...(await Promise.all(ofPools)).flat(),
  ];
}
