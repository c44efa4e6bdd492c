import pLimit from 'p-limit';
import { RECORDS_IN_A_PAGE } from '../../contract/core/limits.js';
import { recordWorkflow } from '../../model/record.js';
import { summaryOf } from '../../planning/pool-summary.js';
import type { Engine } from '../engine.js';
import { readRecord } from '../records/store.js';
import { readPoolState } from './held-pool.js';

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

  const sizes = await pLimit(POOLS_AT_ONCE).map([...names], async ([id, pool]) => {
    const { ledger } = await readRecord(engine, { kind: 'pool', id });
    if (!ledger.settings) return [];
    const { cluster, replicas: wanted } = ledger.settings;
    const running = await engine.aws
      .open(cluster)
      .then(
        async (aws) =>
          summaryOf(pool, await readPoolState(engine, aws, { cluster, name: pool }, { ledger }), Date.now()).running,
      )
      .catch(() => undefined);
    return [{ cluster: cluster.name, region: cluster.region, account: id.split('/')[2] ?? '', pool, wanted, running }];
  });
  return sizes.flat();
}
