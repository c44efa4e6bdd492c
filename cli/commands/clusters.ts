import type { WorkflowExecutionInfo } from '@temporalio/client';
import { groupBy } from '../../contract/core/lists.js';
import {
  RECORD_MEMO,
  type RecordKind,
  type RecordState,
  recordWorkflow,
  type StateElsewhere,
} from '../../model/record.js';
import { type Attention, findAttention, listAll, statusIn } from '../../worker/attention.js';
import type { Flags } from '../flags.js';
import { lenientClient } from '../listings.js';
import { report } from '../output/results.js';
import { byName, say, tableOf } from '../output/terminal.js';
import { withSession } from '../session.js';

interface ClusterSummary {
  name: string;
  region: string;
  account: string;
  /** The masters' Kubernetes versions, or with no masters the nodes', as the watch last saw them. */
  versions: string[];
  health: 'healthy' | 'needs-attention' | 'not-watched';
  /** How many entries `operations` has for it. */
  attention: number;
  paused: boolean;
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
  const all = await withSession(async (session) => {
    const client = lenientClient(session.client);
    const [records, attention] = await Promise.all([listAll(client, RECORDS), findAttention(client)]);
    const byCluster = groupBy(records, ({ workflowId }) => workflowId.split('/').slice(2, 5).join('/'));
    return [...byCluster].map(([place, own]) => summaryOf(place, own, attention));
  });

  all.sort((a, b) => byName(a, b) || a.region.localeCompare(b.region));
  const header = ['NAME', 'REGION', 'ACCOUNT', 'INSTANCES', 'MACHINES', 'MEMBERS', 'POOLS', 'VERSION', 'HEALTH'];
  if (flags.output === 'wide') header.push('TASK-QUEUE');
  const rows = all.map((cluster) => {
    const { name, region, account, instances, machines, members, pools, versions, taskQueue } = cluster;
    const cells = [name, region, account, instances, machines, members, pools, versions, healthOf(cluster), taskQueue];
    return cells.map(String);
  });
  report({ clusters: all }, flags, () => tableOf(header, rows), 'No clusters.');
  if (!flags.json && all.some(({ attention }) => attention > 0))
    say('Run `millwright operations` to see what needs attention.');
}

function summaryOf(place: string, records: WorkflowExecutionInfo[], attention: Attention[]): ClusterSummary {
  const [account = '', region = '', name = ''] = place.split('/');
  const ofKind = (kind: RecordKind): WorkflowExecutionInfo[] =>
    records.filter(({ type }) => type === recordWorkflow(kind));
  const [status] = ofKind('cluster').map(statusIn);
  const entries = attention.filter(
    (entry) => entry.cluster === name && (entry.region ?? region) === region && (entry.account ?? account) === account,
  );
  const { length: machines } = ofKind('machine');
  const members = ofKind('pool').reduce((sum, { memo }) => sum + membersIn(memo), 0);
  return {
    ...{ name, region, account, versions: status?.versions ?? [] },
    health: entries.length > 0 ? 'needs-attention' : status?.isWatched ? 'healthy' : 'not-watched',
    attention: entries.length,
    paused: entries.some((entry) => entry.status === 'paused'),
    pools: ofKind('pool')
      .flatMap(({ workflowId }) => workflowId.split('/').slice(5))
      .sort(),
    ...{ machines, members, instances: machines + members, taskQueue: records[0]?.taskQueue ?? '' },
  };
}

function healthOf({ health, attention, paused }: ClusterSummary): string {
  return `${health}${attention > 0 ? ` (${attention})` : ''}${paused ? ', paused' : ''}`;
}

function membersIn(memo: Record<string, unknown> | undefined): number {
  const state = memo?.[RECORD_MEMO] as RecordState<'pool'> | StateElsewhere | undefined;
  return (state && ('ledger' in state ? Object.keys(state.ledger.members).length : state.members)) ?? 0;
}
