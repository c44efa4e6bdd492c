import { someOf } from '../contract/core/lists.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { AuditReport, CleanupReport, Finding, Plan } from '../contract/schemas/results.js';
import { type Ending, type FailureNote, NOTED_WORKFLOWS } from '../model/failure-notes.js';
import type { Failure } from '../model/messages.js';
import { describeLeftBehind, leftBehind } from '../model/reports.js';

type Run = Pick<FailureNote, 'workflow' | 'workflowId' | 'runId' | 'startedAt' | 'endedAt'>;

/** A workflow whose request was valid, with either its result or its failure. */
export interface EndedRun extends Run {
  request: {
    cluster: Cluster;
    name?: string;
    names?: string[];
    machines?: { name: string }[];
    dryRun?: boolean;
  };
  /** A Temporal Schedule started it, so nobody reads its result. */
  isScheduled: boolean;
  result?: Partial<CleanupReport & AuditReport & Plan>;
  failure?: Failure;
}

type Trouble = Omit<FailureNote, keyof Run>;

const LONGEST_MESSAGE = 600;
const MOST_NAMES = 20;

/** What a cluster's record is to be told of a run, if anything. */
export function endingOf(ended: EndedRun, isWatched: boolean): Ending | undefined {
  const { request, isScheduled, result = {}, failure, ...run } = ended;
  if (request.dryRun) return undefined;
  const names = namesIn(ended);
  const findings = (result.findings ?? []).filter((one) => !one.fixed && !(isWatched && isListedByWatch(one)));
  const trouble = failure ? troubleIn(failure, names) : (troubleAmong(findings) ?? leftIn(result, names));
  if (trouble && run.workflow === 'auditCluster' && !isScheduled) return undefined;

  const note = trouble && {
    ...run,
    ...trouble,
    names: NOTED_WORKFLOWS[run.workflow] === 'cluster' || names.length === 0 ? [] : trouble.names.slice(0, MOST_NAMES),
    message:
      trouble.message.length > LONGEST_MESSAGE ? `${trouble.message.slice(0, LONGEST_MESSAGE)}…` : trouble.message,
  };
  return { workflow: run.workflow, names, hasSucceeded: !failure && findings.length === 0, note };
}

function namesIn({ request: { name, names, machines = [] }, result }: EndedRun): string[] {
  return name ? [name] : (names ?? (result?.changes ?? machines).map((one) => one.name));
}

function isListedByWatch({ kind }: Finding): boolean {
  return /^(instance|node)-/.test(kind) || ['unfinished', 'pool-short', 'unusable-data', 'certificates'].includes(kind);
}

function troubleIn({ type, message, details }: Failure, names: string[]): Trouble {
  const left = type === 'CleanupIncomplete' && leftIn(details.cleanup ?? {}, names);
  const failed = details.machines?.filter(({ outcome }) => outcome === 'failed').map(({ name }) => name) ?? [];
  return { names: among(names, failed), ...left, status: 'failed', type, message, pool: details.pool };
}

function leftIn({ resources = [] }: Partial<CleanupReport>, names: string[]): Trouble | undefined {
  const left = leftBehind(resources);
  if (left.length === 0) return undefined;
  const owners = left.flatMap(({ machine }) => machine ?? []);
  const leftKinds = [...new Set(left.map(({ kind }) => kind))];
  return { status: 'left-behind', message: describeLeftBehind(left), names: among(names, owners), leftKinds };
}

function troubleAmong(findings: Finding[]): Trouble | undefined {
  const details = findings.map(({ detail }) => detail);
  return details.length > 0 ? { status: 'findings', message: someOf(details, 3, ' '), names: [] } : undefined;
}

/** The names that are blamed, or all of them if none is. */
function among(names: string[], blamed: string[]): string[] {
  const some = names.filter((name) => blamed.includes(name));
  return some.length > 0 ? some : names;
}
