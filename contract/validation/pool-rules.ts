import type { Problem } from '../core/failures.js';
import { isStandstill, paceOf } from '../core/pools.js';
import type { Cluster } from '../schemas/cluster.js';
import { type Pace, poolSchema } from '../schemas/requests.js';
import { specSchema } from '../schemas/spec.js';
import { machineRuleProblems } from './machine-rules.js';
import { isObject, validFields } from './parse.js';
import { brokenRules } from './spec-rules.js';

export const STANDSTILL = 'has a maxSurge of 0, which needs a maxUnavailable above 0';

/** What is wrong with a pool beyond the shape of its fields. Paths are relative to the pool. */
export function poolRuleProblems(
  pool: Record<string, unknown>,
  cluster: Partial<Cluster>,
  ofRequest?: Pace,
): Problem[] {
  const spec = validFields(specSchema, pool.spec);
  const { subnets: [subnet] = [], replicas, rollout } = validFields(poolSchema, pool);
  const forOne = {
    elasticIpPool: spec.elasticIpPool,
    dynamicHostAllocation: spec.dynamicHostAllocation,
    networkInterfaces: spec.networkInterfaces?.length,
    providerID: spec.providerID,
    instanceID: spec.instanceID,
  };
  const message = 'is for one machine, so a pool cannot have it';
  const refused = brokenRules(Object.entries(forOne).map(([field, value]) => [value, `spec.${field}`, message]));
  const member = { ...pool, role: 'node', spec: subnet && isObject(pool.spec) ? { ...pool.spec, subnet } : pool.spec };
  return [
    ...refused,
    ...brokenRules([
      [typeof replicas === 'object' && replicas.min > replicas.max, 'replicas.min', 'cannot be more than max'],
      [isStandstill(paceOf(ofRequest, rollout)), 'rollout', STANDSTILL],
    ]),
    ...machineRuleProblems(member, cluster).filter(({ path }) => !refused.some((problem) => problem.path === path)),
  ];
}
