import { uniqueBy } from '../../contract/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import { asNode, formerSubnetsOf } from '../../model/pool.js';
import { changeOf, planPool } from '../../planning/changes.js';
import { driftOf } from '../../planning/drift.js';
import { fieldsOf, revisionOf, stampOf } from '../../planning/fields.js';
import { isOutdated } from '../../planning/pool-stock.js';
import type { Aws } from '../aws/sessions.js';
import { launchOptions } from '../ec2/pool-options.js';
import { wantedSettings } from '../ec2/update.js';
import { blamingEntry } from '../runtime/failures.js';
import { poolAt } from '../runtime/recorded-input.js';
import { type Survey } from './survey.js';

import type { PlanRow } from '../../model/inventory.js';

export function poolRows(aws: Aws, desired: Desired, { pools }: Survey): Promise<PlanRow[]> {
  return Promise.all(
    (desired.pools ?? []).map(async ({ name, replicas }, index) => {
      const request = poolAt(desired, index);
      const fields = fieldsOf(asNode(request));
      const { ledger: { settings } = { settings: undefined }, members = [] } =
        pools.find((pool) => pool.name === name)?.stock ?? {};
      const step = { index, planned: stampOf(settings) };
      if (!settings && members.length === 0)
        return { change: planPool({ name, replicas, fields }), step, warnings: [] };

      const wanted = {
        revision: revisionOf(fields),
        options: await launchOptions(aws, request).catch(blamingEntry('pools', index)),
        formerSubnets: formerSubnetsOf(settings),
      };
      const instances = members.flatMap(({ instance }) => instance ?? []);
      const instanceSettings = await wantedSettings(aws, asNode(request), instances[0]?.vpcId ?? '');
      const current = {
        settings,
        members: members.length,
        outdated: members.filter(({ revision, subnetId }) => isOutdated(wanted, revision, subnetId)).length,
        drift: uniqueBy(
          instances.flatMap((instance) => driftOf(instanceSettings, instance)),
          ({ path }) => path,
        ),
      };
      return { change: planPool({ name, replicas, fields }, current), step, warnings: [] };
    }),
  );
}

export function prunedPoolRows({ pools: named = [] }: Desired, { pools }: Survey): PlanRow[] {
  return pools.flatMap(({ name, stock: { ledger, members } }) => {
    const exists = ledger.settings !== undefined || members.length > 0;
    if (!exists || named.some((pool) => pool.name === name)) return [];
    const replicas = ledger.settings?.replicas ?? members.length;
    return {
      change: changeOf('pool', name, 'delete', [{ path: 'replicas', from: replicas }]),
      step: { index: -1 },
      warnings: [],
    };
  });
}
