import { type Client, isGrpcServiceError, type WorkflowExecutionInfo } from '@temporalio/client';
import { RECORDS_IN_A_PAGE } from '../contract/core/limits.js';
import { NEEDS_ATTENTION } from '../contract/core/workflows.js';
import { type ClusterStatus, STATUS_MEMO, type StatusEntry } from '../model/cluster-status.js';
import { attributeKey, clusterOf } from '../model/display.js';
import type { Execution } from '../model/messages.js';

/** One thing that needs attention. Its workflow is the one that the web UI's filter shows for it. */
export interface Attention extends Omit<StatusEntry, 'status' | 'kind'>, Execution {
  cluster: string;
  /** Known of a record, and not of a request. */
  region?: string;
  account?: string;
  kind: StatusEntry['kind'] | 'workflow';
  status: StatusEntry['status'] | 'waiting';
}

/** gRPC's status, with which Temporal refuses a query that names a search attribute that it lacks. */
const INVALID_ARGUMENT = 3;

/**
 * The one list of what needs attention, which `operations`, `clusters` and the metrics share. It needs no worker.
 * Without the search attributes it has only what the clusters' records hold.
 */
export async function findAttention(client: Client, taskQueue?: string): Promise<Attention[]> {
  const scope = taskQueue ? `TaskQueue=${JSON.stringify(taskQueue)} AND ` : '';
  const [records, others] = await Promise.all([
    listAll(client, `${scope}ExecutionStatus="Running" AND WorkflowType="clusterRecord"`),
    listAll(client, `${scope}${NEEDS_ATTENTION} AND WorkflowType!="clusterRecord"`).catch(unlessAttributesAreMissing),
  ]);
  return [...records.flatMap(entriesOfCluster), ...others.map(entryOfWork)];
}

export async function listAll(client: Client, query: string): Promise<WorkflowExecutionInfo[]> {
  const runs: WorkflowExecutionInfo[] = [];
  for await (const run of client.workflow.list({ query, pageSize: RECORDS_IN_A_PAGE })) runs.push(run);
  return runs;
}

function unlessAttributesAreMissing(error: unknown): [] {
  const cause = error instanceof Error && error.cause;
  if (isGrpcServiceError(cause) && cause.code.valueOf() === INVALID_ARGUMENT) return [];
  throw error;
}

export function statusIn({ memo }: WorkflowExecutionInfo): ClusterStatus | undefined {
  return memo?.[STATUS_MEMO] as ClusterStatus | undefined;
}

function placeOfRecord({
  workflowId,
  runId,
}: Execution): Pick<Attention, 'cluster' | 'region' | 'account'> & Execution {
  const [, , account, region, cluster = ''] = workflowId.split('/');
  return { cluster, region, account, workflowId, runId };
}

function entriesOfCluster(record: WorkflowExecutionInfo): Attention[] {
  return statusIn(record)?.entries.map((entry) => ({ ...placeOfRecord(record), ...entry })) ?? [];
}

function entryOfWork(run: WorkflowExecutionInfo): Attention {
  const { type, workflowId, runId, startTime, typedSearchAttributes } = run;
  const [cluster, since] = [clusterOf(run) ?? '', startTime.getTime()];
  const name = typedSearchAttributes.get(attributeKey('machine')) ?? cluster;
  if (type === 'machineRecord') {
    const cause = `A delete or a rollback could not remove all of machine ${name}.`;
    const nextStep = 'Run millwright delete for it, which says what stays and why.';
    return { ...placeOfRecord(run), status: 'left-behind', kind: 'machine', name, cause, nextStep, since };
  }
  const nextStep = 'It goes on once that is over. To stop it, cancel its request.';
  return {
    cluster,
    workflowId,
    runId,
    status: 'waiting',
    kind: 'workflow',
    name,
    cause: `${type} is waiting.`,
    nextStep,
    since,
  };
}
