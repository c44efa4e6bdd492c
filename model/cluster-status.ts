import { firstThatFit, someOf } from '../contract/core/lists.js';
import { type AttentionEntry, describePause } from './attention.js';
import type { ClusterLedger } from './cluster.js';
import { DATA_REMOVALS, type FailureNote, NOTED_WORKFLOWS } from './failure-notes.js';
import { everyMsOf } from './snapshots.js';

// The shapes in this file are stored in the memo of a cluster's record, where listings read them with no worker.

export const STATUS_MEMO = 'status';

export interface StatusEntry extends AttentionEntry {
  status: 'unhealthy' | 'paused' | FailureNote['status'];
  /** The workflow that ended badly. */
  ended?: Pick<FailureNote, 'workflow' | 'workflowId' | 'runId' | 'startedAt' | 'type' | 'message'>;
}

export interface ClusterStatus {
  /** False until the watch has had its first look. */
  isWatched: boolean;
  versions: string[];
  entries: StatusEntry[];
  /** `everyMs` is absent if there is no schedule. */
  snapshots?: { newestAt: number; everyMs?: number };
}

/** With the record's state, this has to fit in the 64 KB of a memo. */
const MOST_BYTES = 20_000;

export function statusOf(cluster: string, ledger: ClusterLedger): ClusterStatus {
  const { seen, failures = [] } = ledger;
  const all: StatusEntry[] = [
    ...pauseEntries(cluster, ledger),
    ...(seen?.attention ?? []).map((entry) => ({ ...entry, status: 'unhealthy' as const })),
    ...failures.map((note) => entryOf(cluster, note)),
  ];

  const entries = firstThatFit(all, MOST_BYTES);
  const next = all[entries.length];
  if (next) {
    const cause = `${all.length - entries.length} more things need attention than this list holds.`;
    const nextStep = 'Run `millwright audit` and `millwright history`.';
    entries.push({ status: next.status, kind: 'cluster', name: cluster, cause, nextStep, since: next.since });
  }
  return { isWatched: seen !== undefined, versions: seen?.versions ?? [], entries, snapshots: snapshotsOf(ledger) };
}

function snapshotsOf({ cluster, saving, seen }: ClusterLedger): ClusterStatus['snapshots'] {
  if (!cluster?.snapshots || !saving?.newestAt) return undefined;
  return { newestAt: saving.newestAt, everyMs: seen && everyMsOf(cluster.snapshots) };
}

/** The watch does not list a pause, since a cluster that is not watched can be paused too. */
function pauseEntries(name: string, { paused }: ClusterLedger): StatusEntry[] {
  if (!paused) return [];
  const nextStep = 'Nothing heals or rolls until `millwright resume`.';
  return [{ status: 'paused', kind: 'cluster', name, cause: describePause(name, paused), nextStep, since: paused.at }];
}

function entryOf(cluster: string, note: FailureNote): StatusEntry {
  const { workflow, workflowId, runId, startedAt, endedAt, status, type, message, names } = note;
  const did = { failed: `failed as ${type ?? ''}:`, 'left-behind': 'left behind', findings: 'found:' }[status];
  return {
    status,
    kind: names.length > 0 ? NOTED_WORKFLOWS[workflow] : 'cluster',
    name: someOf(names, 3, ', ') || cluster,
    cause: `${workflow} ${did} ${message.replace(/(?<![.…])$/, '.')}`,
    nextStep: nextStepFor(note),
    since: endedAt,
    ended: { workflow, workflowId, runId, startedAt, type, message },
  };
}

/** A failure's own message has the remedy for its cause. */
function nextStepFor({ workflow, status, leftKinds }: FailureNote): string {
  if (status === 'findings') return 'Run `millwright audit` to see them all, and with `--fix` to remove leftovers.';
  if (DATA_REMOVALS.includes(workflow)) return 'Once that is mended, run `millwright audit --fix`.';
  return `Once that is mended, send the request again${leftKinds ? ' or run `millwright audit --fix`' : ''}.`;
}
