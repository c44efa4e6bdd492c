import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import type { Progress, WorkflowName } from '../../client/index.js';
import { isRestorePlan, LASTING_WORKFLOWS } from '../../client/labels.js';
import { askProgress, operationOf } from '../../client/operation.js';
import { milliseconds } from '../../contract/core/duration.js';
import { clusterOf } from '../../model/display.js';
import type { Execution } from '../../model/messages.js';
import { type Attention, findAttention } from '../../worker/attention.js';
import type { Flags } from '../flags.js';
import { lenientClient, listRuns, readRequest } from '../listings.js';
import { mostImportant, poolProgress, progressLine } from '../output/progress.js';
import { report } from '../output/results.js';
import { age, paragraphs, say, shellWord, tableOf } from '../output/terminal.js';
import { withSession } from '../session.js';

interface OperationsFlags extends Flags {
  since: string;
  limit: number;
}

interface OperationSummary extends Execution {
  workflow: string;
  cluster?: string;
  status: string;
  startedAt: string;
  reason?: string;
}

type ShownEntry = Omit<Attention, 'since' | 'ended'> & { since?: string };

const QUERIES_AT_ONCE = 25;

export async function operations(flags: OperationsFlags): Promise<void> {
  await withSession(async ({ client }) => {
    const [running, entries] = await Promise.all([findRunning(client, flags), findEntries(client, flags)]);
    const all = [...running, ...entries.flatMap(failureIn).sort(newestFirst)];
    const queries = pLimit(QUERIES_AT_ONCE);
    const [shown, attention] = await Promise.all([
      queries.map(all.slice(0, flags.limit), (summary) => withReason(client, summary)),
      queries.map(entries.slice(0, flags.limit), (entry) => asShown(client, entry)),
    ]);

    const data = { operations: shown, total: all.length, attention, attentionTotal: entries.length };
    // A person reads of a failure once, among what needs attention.
    const lines = (): string[] => paragraphs([attentionLines(attention), runningLines(shown.slice(0, running.length))]);
    report(data, flags, lines, 'Nothing is running, and nothing needs attention.');
    const longest = Math.max(entries.length, flags.json ? all.length : running.length);
    if (longest > flags.limit) say(`These are ${flags.limit} of ${longest}. See --limit.`);
  });
}

function newestFirst(a: OperationSummary, b: OperationSummary): number {
  return b.startedAt.localeCompare(a.startedAt);
}

async function findRunning(client: Client, flags: Flags): Promise<OperationSummary[]> {
  const found: OperationSummary[] = [];
  for await (const run of listRuns(client, LASTING_WORKFLOWS, "ExecutionStatus = 'Running'")) {
    const { type: workflow, workflowId, runId, startTime } = run;
    if (workflow === 'restoreCluster' && isRestorePlan(workflow, await readRequest(client, run))) continue;
    const cluster = clusterOf(run) ?? (flags.cluster && (await readRequest(client, run)).cluster?.name);
    if (!flags.cluster || cluster === flags.cluster)
      found.push({ workflow, workflowId, runId, cluster, status: 'running', startedAt: startTime.toISOString() });
  }
  return found.sort(newestFirst);
}

async function findEntries(client: Client, { cluster, since }: OperationsFlags): Promise<Attention[]> {
  const from = Date.now() - milliseconds(since);
  const all = await findAttention(lenientClient(client));
  const isTooOld = (entry: Attention): boolean => entry.ended !== undefined && (entry.since ?? from) < from;
  return all.filter((entry) => (!cluster || entry.cluster === cluster) && !isTooOld(entry));
}

function failureIn({ cluster, status, ended }: Attention): OperationSummary[] {
  if (!ended || status === 'findings') return [];
  const { type, message, startedAt, ...run } = ended;
  const reason = type ? `${type}: ${message}` : message;
  return [{ ...run, cluster, status, startedAt: new Date(startedAt).toISOString(), reason }];
}

async function withReason(client: Client, summary: OperationSummary): Promise<OperationSummary> {
  return { ...summary, reason: summary.reason ?? (await askWhatItDoes(client, summary)) };
}

async function asShown(client: Client, { ended, since, ...entry }: Attention): Promise<ShownEntry> {
  const { workflow, workflowId, runId } = ended ?? entry;
  const reason = entry.status === 'waiting' && (await askWhatItDoes(client, entry));
  const cause = reason ? `${workflow} is waiting: ${reason}` : entry.cause;
  return { ...entry, workflow, workflowId, runId, cause, since: since ? new Date(since).toISOString() : undefined };
}

async function askWhatItDoes(client: Client, run: OperationSummary | ShownEntry): Promise<string | undefined> {
  // The run's id is needed, since a later request may have used the workflow's ID again.
  const operation = operationOf(client, { ...run, workflow: run.workflow as WorkflowName }, undefined);
  return describeProgress(await askProgress(operation));
}

function describeProgress(progress: Progress | undefined): string | undefined {
  if (!progress) return 'no worker is answering';
  const [row] = mostImportant([...progress.machines, ...(progress.pools ?? []).map(poolProgress)], 1);
  return progress.detail ?? (row && progressLine(row));
}

function attentionLines(entries: ShownEntry[]): string[] {
  const cells = entries.map(({ status, since, cluster, name }) => [status, since && age(since), cluster, name]);
  const notes = entries.map((entry) => [entry.cause, entry.nextStep, ...attachHint(entry)]);
  return withNotes(tableOf(['ATTENTION', 'AGE', 'CLUSTER', 'NAME'], cells), notes);
}

function runningLines(summaries: OperationSummary[]): string[] {
  const cells = summaries.map((one) => [one.status, age(one.startedAt), one.cluster, one.workflow, one.reason]);
  const notes = summaries.map(attachHint);
  return withNotes(tableOf(['STATUS', 'AGE', 'CLUSTER', 'OPERATION', 'REASON'], cells), notes);
}

/** Only a caller's request can be attached to. */
function attachHint({ workflowId }: Execution): string[] {
  return workflowId.startsWith('millwright/') ? [] : [`millwright attach ${shellWord(workflowId)}`];
}

/** Puts each row's notes under it. */
function withNotes(table: string[], notes: string[][]): string[] {
  return table.flatMap((line, index) => [line, ...(notes[index - 1] ?? []).map((note) => `  ${note}`)]);
}
