export const DEFAULT_TASK_QUEUE = 'millwright';

export const PROGRESS_QUERY = 'progress';

export const SEARCH_ATTRIBUTES = {
  cluster: 'MillwrightCluster',
  machine: 'MillwrightMachine',
  phase: 'MillwrightPhase',
  instanceId: 'MillwrightInstanceId',
} as const;

/** The phases that the `progress` query reports. */
export type Phase =
  | 'queued'
  | 'preparing'
  | 'uploading'
  | 'launching'
  | 'starting'
  | 'attaching'
  | 'verifying'
  | 'updating'
  | 'replacing'
  | 'ready'
  | 'rolling-back'
  | 'draining'
  | 'deleting'
  | 'deleted'
  | 'removing-data'
  | 'data-removed'
  | 'left-behind'
  | 'failed'
  | 'canceled';

/** The web UI renders summaries and details as Markdown, and they quote names and AWS's messages. */
export function escapeMarkdown(text: string): string {
  return text.replace(/\s+/g, ' ').replace(/[\\`*_[\]<>&|~#!$]|:(?=\/\/)|(?<=mailto):|(?<=www)\.|-(?=-)/gi, '\\$&');
}

export const HOOK_NAMES = ['beforeLaunch', 'afterCreate', 'beforeDelete', 'afterDelete', 'afterKeep'] as const;

export type HookName = (typeof HOOK_NAMES)[number];

/** Why an instance goes, as `beforeDelete` and `afterDelete` are told. */
export type RemovalReason =
  'replaced' | 'withdrawn' | 'scaled-in' | 'pruned' | 'unhealthy' | 'interrupted' | 'lost' | 'deleted';

/** A cluster's record lists what holds these up, as the watch sees it. */
const LISTED_BY_WATCH = ['poolRecord', 'watchCluster', 'healPool', 'healMachine', 'drainInterrupted', 'runOwedHooks'];

/** The web UI's filter. It matches only what is running, because a closed workflow's attributes can never be cleared. */
export const NEEDS_ATTENTION =
  `ExecutionStatus="Running" AND ${SEARCH_ATTRIBUTES.phase} IN ("needs-attention","waiting","left-behind") AND ` +
  `WorkflowType NOT IN ("${LISTED_BY_WATCH.join('","')}")`;

/** Under this key, an apply's memo says what its plan set out to change. */
export const CHANGES_MEMO = 'changes';

/** Makes another program's text safe for a message: cut short, on one line, and with no escape codes. */
export function plainLine(text: string, longest: number): string {
  return text
    .slice(0, longest)
    .replace(/\p{Cc}\[[\d;]*[a-z]/giu, '')
    .replace(/\p{Cc}+/gu, ' ');
}
