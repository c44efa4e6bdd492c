import { basename } from 'node:path/posix';
import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import { MillwrightError } from '../../client/errors.js';
import { WRITING_WORKFLOWS } from '../../client/labels.js';
import { operationOf } from '../../client/operation.js';
import { inGroupsOf, someOf } from '../../contract/core/lists.js';
import { CHANGES_MEMO } from '../../contract/core/workflows.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { WorkflowName } from '../../contract/schemas/requests.js';
import { assumedAccount } from '../../contract/spec.js';
import { clusterOf } from '../../model/display.js';
import { loadCluster } from '../files.js';
import type { Flags } from '../flags.js';
import { HEALING_WORKFLOWS, listRuns, readRequest, type SentRequest } from '../listings.js';
import { report } from '../output/results.js';
import { say, tableOf } from '../output/terminal.js';
import { withSession } from '../session.js';

/** One request, or one act of healing, that wrote or is writing to a cluster. */
interface Entry {
  workflow: WorkflowName;
  workflowId: string;
  runId: string;
  startedAt: string;
  endedAt?: string;
  by?: string;
  reason?: string;
  what: string;
  outcome: string;
  failure?: { type: string; message: string };
}

const OUTCOMES: Record<string, string | undefined> = {
  RUNNING: 'running',
  COMPLETED: 'succeeded',
  CANCELLED: 'canceled',
};
const READS_AT_ONCE = 10;

export async function history(flags: Flags & { limit: number }): Promise<void> {
  const cluster = await loadCluster(flags);
  const entries: Entry[] = [];
  await withSession(async ({ client }) => {
    for (const some of inGroupsOf(READS_AT_ONCE, await newestFirst(client, cluster))) {
      if (entries.length > flags.limit) break;
      entries.push(...(await Promise.all(some.map((run) => entryOf(client, cluster, run)))).flat());
    }
  });

  const shown = entries.slice(0, flags.limit);
  const rows = shown.map(({ startedAt, by, what, outcome, failure, reason, workflowId }) => [
    ...[startedAt.replace(/\.\d+/, ''), by, failure ? `${outcome} (${failure.type})` : outcome],
    ...[what, reason, workflowId],
  ]);
  const header = ['STARTED', 'BY', 'OUTCOME', 'WHAT', 'REASON', ...(flags.output === 'wide' ? ['WORKFLOW'] : [])];
  const whenEmpty = `Temporal has no request for cluster ${cluster.name}.`;
  report({ history: shown }, flags, () => tableOf(header, rows), whenEmpty);
  if (entries.length > shown.length) say('There are older ones. See --limit.');
}

async function newestFirst(client: Client, cluster: Cluster): Promise<WorkflowExecutionInfo[]> {
  const runs: WorkflowExecutionInfo[] = [];
  for await (const run of listRuns(client, [...WRITING_WORKFLOWS, ...HEALING_WORKFLOWS]))
    if ((clusterOf(run) ?? cluster.name) === cluster.name) runs.push(run);
  return runs.sort((a, b) => b.startTime.getTime() - a.startTime.getTime());
}

async function entryOf(client: Client, cluster: Cluster, run: WorkflowExecutionInfo): Promise<Entry[]> {
  const { workflowId, runId, startTime, closeTime, status } = run;
  const workflow = run.type as WorkflowName;
  const sent = await readRequest(client, run);
  const isOurs =
    sent.cluster?.name === cluster.name &&
    sent.cluster.region === cluster.region &&
    assumedAccount(sent.cluster) === assumedAccount(cluster);
  const onlyLooks =
    sent.dryRun ?? (workflow === 'auditCluster' ? !sent.fix : workflow === 'checkAccount' && !sent.launch);
  const isHealing = HEALING_WORKFLOWS.includes(workflow);
  // Healing that has no reason only brings a record up to date.
  if (!isOurs || onlyLooks || (isHealing && !sent.reason)) return [];

  const outcome = OUTCOMES[status.name] ?? 'failed';
  const error: unknown =
    outcome === 'failed' &&
    (await operationOf(client, { workflow, workflowId, runId }, undefined)
      .result()
      .catch((thrown: unknown) => thrown));
  const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  return [
    {
      ...{ workflow, workflowId, runId, startedAt: startTime.toISOString(), endedAt: closeTime?.toISOString() },
      by: isHealing ? 'healing' : text(sent.by),
      reason: text(sent.reason),
      what: describeRequest(workflow, sent, text(run.memo?.[CHANGES_MEMO])),
      outcome,
      failure: error instanceof MillwrightError ? { type: error.type, message: error.message } : undefined,
    },
  ];
}

function describeRequest(
  workflow: WorkflowName,
  { name, names, machines, instanceId, replicas, snapshot }: SentRequest,
  changes?: string,
): string {
  if (workflow === 'applyCluster') return changes === undefined ? workflow : `${workflow}: ${changes || 'no changes'}`;
  if (typeof snapshot === 'string') return `${workflow} from ${basename(snapshot, '.db')}`;
  const listed = Array.isArray(machines) ? machines.map((machine) => (machine as SentRequest | null)?.name) : names;
  const subject = someOf([name ?? listed ?? instanceId ?? []].flat().map(String), 20, ', ');
  return [workflow, subject, workflow === 'scalePool' && `to ${String(replicas)}`].filter(Boolean).join(' ');
}
