import { ApplicationFailure } from '@temporalio/common';
import { type FailureType, isFailureType } from '../contract/core/failures.js';
import { MAX_LIST_BYTES } from '../contract/core/limits.js';
import { firstThatFit, jsonBytes } from '../contract/core/lists.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { CleanupEntry, CleanupReport, FailureDetails } from '../contract/schemas/results.js';
import type { Failure } from './messages.js';
import { abridge, describeLeftBehind, fitReport, latestOutcomes, leftBehind } from './reports.js';
import { isBestEffort } from './resources.js';

const LONGEST_MESSAGE = 8000;
const LONGEST_PATH = 400;

/** A failure as callers see it, whether an activity or a workflow throws it. */
export function failure(type: FailureType, message: string, details: FailureDetails = {}): ApplicationFailure {
  const fitting = fitFailure({ type, message, details }, MAX_LIST_BYTES);
  return ApplicationFailure.nonRetryable(fitting.message, type, fitting.details);
}

/** Temporal never delivers a failure that is too large, and its workflow would hang. */
export function fitFailure({ type, message, details }: Failure, bytes: number): Failure {
  const problems = details.problems?.map(({ path, message }) => ({
    path: path.slice(0, LONGEST_PATH),
    message: message.slice(0, LONGEST_MESSAGE),
  }));
  const rest = { ...details, problems: problems && firstThatFit(problems, bytes / 4), cleanup: undefined };
  if (rest.console && rest.console.length > bytes / 2) rest.console = undefined;
  rest.machines &&= firstThatFit(rest.machines, bytes * 0.7);
  const cleanup = details.cleanup && fitReport(details.cleanup, bytes - jsonBytes(rest));
  return { type, message: message.slice(0, Math.min(LONGEST_MESSAGE, bytes / 2)), details: { ...rest, cleanup } };
}

export function aborted(what: string): ApplicationFailure {
  return failure('Aborted', `A delete stopped ${what}. Send the request again if it is still wanted.`);
}

/** The typed failure that an error is, if it is one. */
export function asFailure(error: unknown): Failure | undefined {
  if (!(error instanceof ApplicationFailure) || !isFailureType(error.type)) return undefined;
  return { type: error.type, message: error.message, details: error.details?.[0] ?? {} };
}

export function toError({ type, message, details }: Failure): ApplicationFailure {
  return failure(type, message, details);
}

export function cleanupIncomplete(
  stuck: CleanupEntry[],
  cleanup: CleanupReport,
  awsCode = stuck[0]?.awsCode,
): ApplicationFailure {
  const message = `Could not remove ${describeLeftBehind(stuck)}. Mend the cause and run this again to finish.`;
  return failure('CleanupIncomplete', message, { awsCode, cleanup });
}

/** The report on a cleanup, or `CleanupIncomplete` if anything stayed that is not excused. */
export function reportFor(
  cluster: Cluster,
  entries: CleanupEntry[],
  warnings: string[] = [],
  isSpared: (entry: CleanupEntry) => boolean = () => false,
): CleanupReport {
  const resources = abridge(latestOutcomes(entries));
  const left = leftBehind(resources).filter((entry) => !isSpared(entry));
  const stuck = left.filter(({ kind }) => !isBestEffort(cluster, kind));
  const excused = left.filter(({ kind }) => isBestEffort(cluster, kind));
  const report = {
    resources,
    warnings: [...warnings, ...(excused.length > 0 ? [`left behind ${describeLeftBehind(excused)}`] : [])],
  };
  if (stuck.length > 0) throw cleanupIncomplete(stuck, report);
  return fitReport(report, MAX_LIST_BYTES);
}
