import { z } from 'zod';
import { MAX_MACHINES_IN_CLUSTER, MAX_POOL_REPLICAS } from '../core/limits.js';
import { awsId, countOrPercentage, duration } from './common.js';

export const nodeConditionSchema = z.strictObject({
  type: z
    .string()
    .max(316)
    .regex(/^[\w./-]+$/, "must be a Node condition's type, such as Ready"),
  status: z.enum(['True', 'False', 'Unknown']),
});

/** These are reported for every Node, since one that is not Ready needs attention even if nothing heals it. */
export const NOT_READY: NodeCondition[] = [
  { type: 'Ready', status: 'False' },
  { type: 'Ready', status: 'Unknown' },
];

export const healSchema = z.union([
  z.literal(false),
  z.strictObject({
    every: duration('100ms').optional().describe('The longest pause between two checks. Default and at most 1m'),
    after: duration('0s').optional().describe('How long it may be stopped, impaired or not Ready. Default 10m'),
    maxUnhealthy: countOrPercentage.optional().describe('With more than this, none is replaced. Default 40%'),
    conditions: z
      .array(nodeConditionSchema.extend({ timeout: duration('0s') }))
      .max(100)
      .optional()
      .describe('What makes a Node unhealthy, and after how long. Default: Ready is False or Unknown, for `after`'),
    startup: duration('0s').optional().describe('How long it may have no Node. Default 10m, and 0s means for ever'),
  }),
]);

const MOST_NODES = MAX_MACHINES_IN_CLUSTER + MAX_POOL_REPLICAS;

/** All that is wrong with a cluster's Nodes. Each report takes the place of the last. */
export const nodeReportSchema = z.strictObject({
  conditions: z
    .array(nodeConditionSchema.extend({ instanceId: awsId('i') }))
    .max(MOST_NODES)
    .optional()
    .describe('Those that Nodes have now, of the conditions that the last result asked for'),
  missing: z.array(awsId('i')).max(MOST_NODES).optional().describe('The running instances that have no Node'),
  problem: z.string().max(1000).optional().describe('Why the Nodes cannot be judged. None then counts as unhealthy'),
});

/** When an unhealthy machine or member is replaced. `false` turns healing off. */
export type Heal = z.infer<typeof healSchema>;
export type NodeCondition = z.infer<typeof nodeConditionSchema>;
export type NodeReport = z.infer<typeof nodeReportSchema>;
