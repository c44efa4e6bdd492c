import { type Client, isGrpcServiceError, type WorkflowExecutionInfo } from '@temporalio/client';
import { RECORDS_IN_A_PAGE } from '../contract/core/limits.js';
import { NEEDS_ATTENTION } from '../contract/core/workflows.js';
import { type ClusterStatus, STATUS_MEMO, type StatusEntry } from '../model/cluster-status.js';
import { attributeKey, clusterOf } from '../model/display.js';
import type { Execution } from '../model/messages.js';

/** The workflow that the web UI's filter shows for an entry. */
interface Place extends Execution {
  workflow: string;
  cluster: string;
  /** Known of a record, and not of a request. */
  region?: string;
  account?: string;
}

/** One thing that needs attention. */
export interface Attention extends Place, Pick<StatusEntry, 'name' | 'cause' | 'nextStep' | 'ended'> {
  kind: StatusEntry['kind'] | 'workflow';
  status: StatusEntry['status'] | 'waiting';
  /** A search attribute does not tell when it was set. */
  since?: number;
}

/** gRPC's status, with which Temporal refuses a query that names a search attribute that it lacks. */
const INVALID_ARGUMENT = 3;

/**
 * The one list of what needs attention, which `operations`, `clusters` and the metrics share. It needs no worker.
 * Without the search attributes it has only what the clusters' records hold.
 */
export async function findAttention(client: Client, taskQueue?: string): Promise<Attention[]> {
  const [records, others] = await Promise.all([
    clusterRecords(client, taskQueue),
    listAll(client, `${scopeOf(taskQueue)}${NEEDS_ATTENTION} AND WorkflowType!="clusterRecord"`).catch(
      unlessAttributesAreMissing,
    ),
  ]);
  return [...records.flatMap(entriesOfCluster), ...others.map(entryOfWork)];
}

export type NewestSnapshot = Place & NonNullable<ClusterStatus['snapshots']>;

export async function findNewestSnapshots(client: Client, taskQueue: string): Promise<NewestSnapshot[]> {
  return (await clusterRecords(client, taskQueue)).flatMap((record) => {
    const snapshots = statusIn(record)?.snapshots;
    return snapshots ? { ...placeOf(record), ...snapshots } : [];
  });
}

function clusterRecords(client: Client, taskQueue?: string): Promise<WorkflowExecutionInfo[]> {
  return listAll(client, `${scopeOf(taskQueue)}ExecutionStatus="Running" AND WorkflowType="clusterRecord"`);
}

function scopeOf(taskQueue?: string): string {
  return taskQueue ? `TaskQueue=${JSON.stringify(taskQueue)} AND ` : '';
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

function placeOf(run: WorkflowExecutionInfo): Place {
  const { type: workflow, workflowId, runId } = run;
  if (!workflow.endsWith('Record')) return { cluster: clusterOf(run) ?? '', workflow, workflowId, runId };
  const [, , account, region, cluster = ''] = workflowId.split('/');
  return { cluster, region, account, workflow, workflowId, runId };
}

function entriesOfCluster(record: WorkflowExecutionInfo): Attention[] {
  return statusIn(record)?.entries.map((entry) => ({ ...placeOf(record), ...entry })) ?? [];
}

function entryOfWork(run: WorkflowExecutionInfo): Attention {
  const place = placeOf(run);
  const name = run.typedSearchAttributes.get(attributeKey('machine')) ?? place.cluster;
  if (run.type === 'machineRecord') {
    const cause = `A delete or a rollback could not remove all of machine ${name}.`;
    const nextStep = `Run \`millwright delete ${name}\`, which says what stays and why.`;
    return { ...place, status: 'left-behind', kind: 'machine', name, cause, nextStep };
  }
  const nextStep = 'It goes on by itself once the cause is gone.';
  return { ...place, status: 'waiting', kind: 'workflow', name, cause: `${run.type} is waiting.`, nextStep };
}
