import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import type { Progress, WorkflowName } from '../../client/index.js';
import { LASTING_WORKFLOWS } from '../../client/labels.js';
import { askProgress, operationOf } from '../../client/operation.js';
import { milliseconds } from '../../contract/core/duration.js';
import { clusterOf } from '../../model/display.js';
import type { Execution } from '../../model/messages.js';
import { type Attention, findAttention } from '../../worker/attention.js';
import type { Flags } from '../flags.js';
import { lenientClient, listRuns, readRequest } from '../listings.js';
import { mostImportant, poolProgress, progressLine } from '../output/progress.js';
import { report } from '../output/results.js';
import { age, say, shellWord, tableOf } from '../output/terminal.js';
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

type ShownEntry = Omit<Attention, 'since' | 'ended'> & { since: string };

const limit = pLimit(25);

export async function operations(flags: OperationsFlags): Promise<void> {
  await withSession(async ({ client }) => {
    const [running, entries] = await Promise.all([findRunning(client, flags), findEntries(client, flags)]);
    const found = [...running, ...entries.flatMap(failureIn).sort(newestFirst)];
    const [shown, attention] = await Promise.all([
      limit.map(found.slice(0, flags.limit), async (one) => ({
        ...one,
        reason: one.reason ?? (await askWhatItDoes(client, one)),
      })),
      limit.map(entries.slice(0, flags.limit), (entry) => showEntry(client, entry)),
    ]);

    const data = { operations: shown, total: found.length, attention, attentionTotal: entries.length };
    const lines = (): string[] => {
      const [first, second] = [attentionLines(attention), runningLines(shown.slice(0, running.length))];
      return first.length > 0 && second.length > 0 ? [...first, '', ...second] : [...first, ...second];
    };
    report(data, flags, lines, 'Nothing is running, and nothing needs attention.');
    const counts = { 'that need attention': entries.length, requests: flags.json ? found.length : running.length };
    for (const [what, total] of Object.entries(counts))
      if (total > flags.limit) say(`These are ${flags.limit} of ${total} ${what}. See --limit.`);
  });
}

function newestFirst(a: OperationSummary, b: OperationSummary): number {
  return b.startedAt.localeCompare(a.startedAt);
}

async function findRunning(client: Client, flags: Flags): Promise<OperationSummary[]> {
  const found: OperationSummary[] = [];
  for await (const run of listRuns(client, LASTING_WORKFLOWS, "ExecutionStatus = 'Running'")) {
    const { type: workflow, workflowId, runId, startTime } = run;
    const cluster = clusterOf(run) ?? (flags.cluster && (await readRequest(client, run)).cluster?.name);
    if (!flags.cluster || cluster === flags.cluster)
      found.push({ workflow, workflowId, runId, cluster, status: 'running', startedAt: startTime.toISOString() });
  }
  return found.sort(newestFirst);
}

async function findEntries(client: Client, { cluster, since }: OperationsFlags): Promise<Attention[]> {
  const from = Date.now() - milliseconds(since);
  const all = await findAttention(lenientClient(client));
  return all.filter((entry) => (!cluster || entry.cluster === cluster) && (!entry.ended || entry.since >= from));
}

function failureIn({ cluster, status, ended }: Attention): OperationSummary[] {
  if (!ended || status === 'findings') return [];
  const { type, message, startedAt, ...run } = ended;
  const reason = type ? `${type}: ${message}` : message;
  return [{ ...run, cluster, status, startedAt: new Date(startedAt).toISOString(), reason }];
}

async function showEntry(client: Client, { ended, since, ...entry }: Attention): Promise<ShownEntry> {
  const { workflowId, runId } = ended ?? entry;
  const cause =
    entry.status === 'waiting' ? `${entry.cause} ${(await askWhatItDoes(client, entry)) ?? ''}` : entry.cause;
  return { ...entry, workflowId, runId, cause: cause.trim(), since: new Date(since).toISOString() };
}

async function askWhatItDoes(client: Client, { workflowId, runId }: Execution): Promise<string | undefined> {
  // The run's id is needed, since a later request may have used the workflow's ID again. Any type has progress.
  const operation = operationOf(client, { workflow: '' as WorkflowName, workflowId, runId }, undefined);
  return describeProgress(await askProgress(operation));
}

function describeProgress(progress: Progress | undefined): string | undefined {
  if (!progress) return 'no worker is answering';
  const [row] = mostImportant([...progress.machines, ...(progress.pools ?? []).map(poolProgress)], 1);
  return progress.detail ?? (row && progressLine(row));
}

function attentionLines(entries: ShownEntry[]): string[] {
  const cells = entries.map(({ status, since, cluster, name }) => [status, age(since), cluster, name]);
  const notes = entries.map(({ cause, nextStep }) => [cause, nextStep]);
  return withNotes(tableOf(['ATTENTION', 'AGE', 'CLUSTER', 'NAME'], cells), notes);
}

function runningLines(summaries: OperationSummary[]): string[] {
  const cells = summaries.map((one) => [one.status, age(one.startedAt), one.cluster, one.workflow, one.reason]);
  const notes = summaries.map(({ workflowId }) => [`millwright attach ${shellWord(workflowId)}`]);
  return withNotes(tableOf(['STATUS', 'AGE', 'CLUSTER', 'OPERATION', 'REASON'], cells), notes);
}

/** Puts each row's notes under it. */
function withNotes(table: string[], notes: string[][]): string[] {
  return table.flatMap((line, index) => [line, ...(notes[index - 1] ?? []).map((note) => `  ${note}`)]);
}
