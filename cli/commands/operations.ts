import type { WorkflowExecutionInfo } from '@temporalio/client';
import pLimit from 'p-limit';
import { MillwrightError, type Progress, type WorkflowName } from '../../client/index.js';
import { LASTING_WORKFLOWS } from '../../client/labels.js';
import { askProgress, operationOf } from '../../client/operation.js';
import { milliseconds } from '../../contract/core/duration.js';
import { attributeKey, clusterOf } from '../../model/display.js';
import { messageOf } from '../exit.js';
import type { Flags } from '../flags.js';
import { listRuns, readRequest } from '../listings.js';
import { mostImportant, poolProgress, progressLine } from '../output/progress.js';
import { report } from '../output/results.js';
import { age, say, shellWord, tableOf } from '../output/terminal.js';
import { type Session, withSession } from '../session.js';

interface OperationsFlags extends Flags {
  since: string;
  limit: number;
}

interface OperationSummary {
  workflow: WorkflowName;
  workflowId: string;
  runId: string;
  cluster?: string;
  status: 'running' | 'failed' | 'left-behind';
  startedAt: string;
  reason?: string;
}

const REASONS_AT_ONCE = 25;

export async function operations(flags: OperationsFlags): Promise<void> {
  await withSession(async (session) => {
    const found = await findOperations(session, flags);
    const shown = await pLimit(REASONS_AT_ONCE).map(found.slice(0, flags.limit), async (summary) => ({
      ...summary,
      reason: await reasonFor(session, summary).catch(messageOf),
    }));
    const whenEmpty = `Nothing is running, or has failed in the last ${flags.since}.`;
    report({ operations: shown, total: found.length }, flags, () => operationLines(shown), whenEmpty);
    if (found.length > shown.length) say(`These are ${shown.length} of ${found.length}. See --limit.`);
  });
}

async function findOperations({ client }: Session, { since, cluster }: OperationsFlags): Promise<OperationSummary[]> {
  const from = new Date(Date.now() - milliseconds(since)).toISOString();
  const found: OperationSummary[] = [];
  const filter = `(ExecutionStatus = 'Running' OR CloseTime > '${from}')`;
  for await (const run of listRuns(client, LASTING_WORKFLOWS, filter)) {
    const summary = summaryOf(run);
    if (summary && cluster) summary.cluster ??= (await readRequest(client, run)).cluster?.name;
    if (summary && (!cluster || summary.cluster === cluster)) found.push(summary);
  }
  const rank = ({ status }: OperationSummary): number => (status === 'running' ? 0 : 1);
  return found.sort((a, b) => rank(a) - rank(b) || b.startedAt.localeCompare(a.startedAt));
}

function summaryOf(info: WorkflowExecutionInfo): OperationSummary | undefined {
  const { type: workflow, workflowId, runId, startTime, typedSearchAttributes } = info;
  const statuses: Record<string, OperationSummary['status'] | undefined> = {
    RUNNING: 'running',
    FAILED: 'failed',
    TERMINATED: 'failed',
    TIMED_OUT: 'failed',
    COMPLETED: typedSearchAttributes.get(attributeKey('phase')) === 'left-behind' ? 'left-behind' : undefined,
  };
  const status = statuses[info.status.name];
  if (!status) return undefined;
  const cluster = clusterOf(info);
  return { workflow: workflow as WorkflowName, workflowId, runId, cluster, status, startedAt: startTime.toISOString() };
}

async function reasonFor(
  { client }: Session,
  { workflow, workflowId, runId, status }: OperationSummary,
): Promise<string | undefined> {
  // The run's id is needed, since a later request may have used the workflow's ID again.
  const operation = operationOf(client, { workflow, workflowId, runId }, undefined);
  if (status === 'running') return describeProgress(await askProgress(operation));
  try {
    const result = await operation.result();
    const left = 'resources' in result ? result.resources.filter(({ outcome }) => outcome === 'left-behind') : [];
    return left
      .map(({ kind, id, reason = '' }) => `${kind} ${id}: ${reason}`)[0]
      ?.concat(left.length > 1 ? `; and ${left.length - 1} more` : '');
  } catch (error) {
    if (error instanceof MillwrightError) return `${error.type}: ${error.message}`;
    throw error;
  }
}

function describeProgress(progress: Progress | undefined): string | undefined {
  if (!progress) return 'no worker is answering';
  const [row] = mostImportant([...progress.machines, ...(progress.pools ?? []).map(poolProgress)], 1);
  return progress.detail ?? (row && progressLine(row));
}

function operationLines(summaries: OperationSummary[]): string[] {
  const cells = summaries.map((one) => [one.status, age(one.startedAt), one.cluster, one.workflow, one.reason]);
  const [header, ...rows] = tableOf(['STATUS', 'AGE', 'CLUSTER', 'OPERATION', 'REASON'], cells);
  const follow = summaries.map(({ workflowId }) => `  millwright attach ${shellWord(workflowId)}`);
  return header ? [header, ...rows.flatMap((row, index) => [row, follow[index] ?? ''])] : [];
}
