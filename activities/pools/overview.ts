import pLimit from 'p-limit';
import { RECORDS_IN_A_PAGE } from '../../contract/core/limits.js';
import { memberIds } from '../../model/pool.js';
import { recordWorkflow } from '../../model/record.js';
import { poolState } from '../../planning/pool-state.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { SharedResults } from '../aws/shared-results.js';
import { instancesOfCluster } from '../ec2/instances.js';
import type { Engine } from '../engine.js';
import { readRecord } from '../records/store.js';
import { clockOf } from '../runtime/waiting.js';
import { withMissing } from '../surveys/survey.js';

export interface PoolSize {
  cluster: string;
  region: string;
  account: string;
  pool: string;
  wanted: number;
  /** Absent if EC2 could not be read. */
  running?: number;
}

const POOLS_AT_ONCE = 8;

/** Every pool that a task queue has on record, as EC2 shows it now. It is no activity, and changes nothing. */
export async function poolSizes(engine: Engine, taskQueue: string): Promise<PoolSize[]> {
  const query = `WorkflowType = '${recordWorkflow('pool')}' AND ExecutionStatus = 'Running' AND TaskQueue = ${JSON.stringify(taskQueue)}`;
  const names = new Map<string, string>();
  for await (const { workflowId, memo } of engine.temporal.workflow.list({ query, pageSize: RECORDS_IN_A_PAGE }))
    names.set(workflowId, String(memo?.machine));

  // A cluster's pools share one search, so a scrape's calls do not grow with their number.
  const searches = new SharedResults({ max: names.size + 1 });
  const sizes = await pLimit(POOLS_AT_ONCE).map([...names], async ([id, pool]) => {
    const { ledger } = await readRecord(engine, { kind: 'pool', id });
    if (!ledger.settings) return [];
    const { cluster, replicas: wanted } = ledger.settings;
    const place = { cluster: cluster.name, region: cluster.region, account: id.split('/')[2] ?? '' };

    async function countRunning(): Promise<number> {
      const aws = await engine.aws.open(cluster);
      const live = await searches.get([place], () => instancesOfCluster(aws, cluster.name, true));
      const tagged = live.filter(({ member }) => member?.pool === pool);
      const instances = await withMissing(aws, tagged, memberIds(ledger));
      return summaryOf(pool, poolState(ledger, { pool, instances, ...clockOf(engine) }), Date.now()).running;
    }
    return [{ ...place, pool, wanted, running: await countRunning().catch(() => undefined) }];
  });
  return sizes.flat();
}
