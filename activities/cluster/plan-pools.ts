import { uniqueBy } from '../../contract/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Change } from '../../contract/schemas/results.js';
import type { PlanRow } from '../../model/inventory.js';
import { asNode, formerSubnetsOf, type PoolRequest } from '../../model/pool.js';
import { changeOf, planPool, repairsIn } from '../../planning/changes.js';
import { driftOf } from '../../planning/drift.js';
import { fieldsOf, revisionOf } from '../../planning/fields.js';
import { isOutdated, type Stock } from '../../planning/pool-stock.js';
import type { Aws } from '../aws/sessions.js';
import { launchOptions } from '../ec2/pool-options.js';
import { wantedSettings } from '../ec2/update.js';
import { blamingEntry } from '../runtime/failures.js';
import { poolAt } from '../runtime/recorded-input.js';
import type { Survey } from './survey.js';

/** For a pool that no request of this release has changed, or that does not exist. */
const NO_EDITION = 'none';

export function poolRows(aws: Aws, desired: Desired, { pools }: Survey): Promise<PlanRow[]> {
  return Promise.all(
    (desired.pools ?? []).map(async ({ name }, index) => {
      const { stock, record } = pools.find((pool) => pool.name === name) ?? {};
      const isChanging = record?.queue[0]?.intent === 'create';
      const change = await comparePool(aws, poolAt(desired, index), stock, isChanging).catch(
        blamingEntry('pools', index),
      );
      const { settings, lastProven } = stock?.ledger ?? {};
      const planned = [settings, lastProven ? lastProven.settings : settings].map(
        (seen) => seen?.edition ?? NO_EDITION,
      );
      return { change, step: { index, planned, repairs: repairsIn(change) }, warnings: [] };
    }),
  );
}

/** `isChanging`: another request holds the pool's lock, and will have had its way before this one. */
export async function comparePool(aws: Aws, request: PoolRequest, stock?: Stock, isChanging = false): Promise<Change> {
  const asked = { name: request.name, replicas: request.replicas, fields: fieldsOf(asNode(request)) };
  const [settings, members = []] = [stock?.ledger.settings, stock?.members];
  if (!settings && members.length === 0) return planPool(asked);
  const wanted = {
    revision: revisionOf(asked.fields),
    options: await launchOptions(aws, request),
    formerSubnets: formerSubnetsOf(settings),
  };
  const instances = members.flatMap(({ instance }) => instance ?? []);
  const instanceSettings = await wantedSettings(aws, asNode(request), instances[0]?.vpcId ?? '');
  const isRollingAway = isChanging && settings !== undefined && settings.revision !== wanted.revision;
  return planPool(asked, {
    settings,
    members: members.length,
    outdated: members.filter(({ revision, subnetId }) => isRollingAway || isOutdated(wanted, revision, subnetId))
      .length,
    drift: uniqueBy(
      instances.flatMap((instance) => driftOf(instanceSettings, instance, settings?.applied.settings)),
      ({ path }) => path,
    ),
  });
}

export function prunedPoolRows({ pools: named = [] }: Desired, { pools }: Survey): PlanRow[] {
  return pools.flatMap(({ name, stock: { ledger, members } }) => {
    const exists = ledger.settings !== undefined || members.length > 0;
    if (!exists || named.some((pool) => pool.name === name)) return [];
    const replicas = ledger.settings?.replicas ?? members.length;
    return {
      change: changeOf('pool', name, 'delete', [{ path: 'replicas', from: replicas }]),
      step: { index: -1, planned: ledger.settings?.edition ?? NO_EDITION },
      warnings: [],
    };
  });
}
