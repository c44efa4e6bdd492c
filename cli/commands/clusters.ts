import { RECORDS_IN_A_PAGE } from '../../contract/core/limits.js';
import { RECORD_MEMO, type RecordState, type StateElsewhere } from '../../model/record.js';
import type { Flags } from '../flags.js';
import { lenientClient } from '../listings.js';
import { report } from '../output/results.js';
import { byName, tableOf } from '../output/terminal.js';
import { withSession } from '../session.js';

interface ClusterSummary {
  name: string;
  region: string;
  account: string;
  machines: number;
  pools: string[];
  /** Summed over all its pools. */
  members: number;
  instances: number;
  taskQueue: string;
}

/** A cluster that 0.1.0 made has records only for its machines. */
const RECORDS = "ExecutionStatus = 'Running' AND WorkflowType IN ('clusterRecord', 'machineRecord', 'poolRecord')";

/** Reads the records' IDs and memos, which needs no worker and no search attribute. */
export async function clusters(flags: Flags): Promise<void> {
  const found = new Map<string, ClusterSummary>();
  await withSession(async ({ client }) => {
    const records = lenientClient(client).workflow.list({ query: RECORDS, pageSize: RECORDS_IN_A_PAGE });
    for await (const { workflowId, taskQueue, memo } of records) {
      const [, kind, account = '', region = '', name = '', pool = ''] = workflowId.split('/');
      const key = `${region}/${account}/${name}`;
      const empty = { name, region, account, machines: 0, pools: [], members: 0, instances: 0, taskQueue };
      const cluster: ClusterSummary = found.get(key) ?? empty;
      if (kind === 'machine') cluster.machines++;
      if (kind === 'pool') cluster.pools = [...cluster.pools, pool].sort();
      if (kind === 'pool') cluster.members += membersIn(memo);
      found.set(key, { ...cluster, instances: cluster.machines + cluster.members });
    }
  });

  const all = [...found.values()].sort((a, b) => byName(a, b) || a.region.localeCompare(b.region));
  const header = ['NAME', 'REGION', 'ACCOUNT', 'INSTANCES', 'MACHINES', 'MEMBERS', 'POOLS'];
  if (flags.output === 'wide') header.push('TASK-QUEUE');
  const rows = all.map(({ name, region, account, instances, machines, members, pools, taskQueue }) =>
    [name, region, account, instances, machines, members, pools.join(','), taskQueue].map(String),
  );
  report({ clusters: all }, flags, () => tableOf(header, rows), 'No clusters.');
}

function membersIn(memo: Record<string, unknown> | undefined): number {
  const state = memo?.[RECORD_MEMO] as RecordState<'pool'> | StateElsewhere | undefined;
  return (state && ('ledger' in state ? Object.keys(state.ledger.members).length : state.members)) ?? 0;
}
