import type { Client } from '@temporalio/client';
import { decodeArrayFromPayloads } from '@temporalio/common/lib/internal-non-workflow/index.js';
import { RECORDS_IN_A_PAGE } from '../../contract/limits.js';
import { RECORD_MEMO, type RecordState, type StateElsewhere } from '../../model/record.js';
import type { OutputFlags } from '../flags.js';
import { report } from '../output/data.js';
import { tableOf } from '../output/results.js';
import { byName } from '../output/terminal.js';
import { withSession } from '../session.js';

interface ClusterSummary {
  name: string;
  region: string;
  account: string;
  machines: number;
  pools: string[];
  /** Of all its pools. */
  members: number;
  instances: number;
  taskQueue: string;
}

const RECORDS = "ExecutionStatus = 'Running' AND WorkflowType IN ('clusterRecord', 'machineRecord', 'poolRecord')";

/** Reads the records' IDs and memos, which needs no worker and no search attribute. A cluster from 0.1.0 has only machines' records. */
export async function clusters(flags: OutputFlags): Promise<void> {
  const found = new Map<string, ClusterSummary>();
  await withSession(async ({ client }) => {
    for await (const { workflowId, taskQueue, members } of openRecords(client)) {
      const [, kind, account = '', region = '', name = '', own = ''] = workflowId.split('/');
      const key = `${region}/${account}/${name}`;
      const cluster = found.get(key) ?? {
        name,
        region,
        account,
        machines: 0,
        pools: [],
        members: 0,
        instances: 0,
        taskQueue,
      };
      if (kind === 'machine') cluster.machines++;
      if (kind === 'pool') cluster.pools = [...cluster.pools, own].sort();
      cluster.members += members;
      found.set(key, { ...cluster, instances: cluster.machines + cluster.members });
    }
  });

  const all = [...found.values()].sort((a, b) => byName(a, b) || a.region.localeCompare(b.region));
  const header = [
    'NAME',
    'REGION',
    'ACCOUNT',
    'INSTANCES',
    'MACHINES',
    'MEMBERS',
    'POOLS',
    ...(flags.output === 'wide' ? ['TASK-QUEUE'] : []),
  ];
  const rows = all.map(({ name, region, account, instances, machines, members, pools, taskQueue }) => [
    name,
    region,
    account,
    ...[instances, machines, members].map(String),
    pools.join(','),
    taskQueue,
  ]);
  report({ clusters: all }, flags, () => tableOf(header, rows), 'No clusters.');
}

/** The client's own listing decodes each memo, and would fail at those of an engine that has another codec. */
async function* openRecords(
  client: Client,
): AsyncGenerator<{ workflowId: string; taskQueue: string; members: number }> {
  const request = { namespace: client.options.namespace, query: RECORDS, pageSize: RECORDS_IN_A_PAGE };
  let nextPageToken: Uint8Array | undefined;
  do {
    const page = await client.workflowService.listWorkflowExecutions({ ...request, nextPageToken });
    for (const { execution, taskQueue, type, memo } of page.executions) {
      const payload = type?.name === 'poolRecord' ? memo?.fields?.[RECORD_MEMO] : undefined;
      const decoding = decodeArrayFromPayloads(client.options.loadedDataConverter, payload && [payload]);
      const [state] = (await decoding.catch(() => [])) as (RecordState<'pool'> | StateElsewhere | undefined)[];
      const members = state && ('ledger' in state ? state.ledger.members.length : state.members);
      yield { workflowId: execution?.workflowId ?? '', taskQueue: taskQueue ?? '', members: members ?? 0 };
    }
    ({ nextPageToken } = page);
  } while (nextPageToken.length > 0);
}
