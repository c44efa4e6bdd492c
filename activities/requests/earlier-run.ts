import { ApplicationFailure } from '@temporalio/common';
import { aborted, asFailure } from '../../model/failure.js';
import { incarnationsIn, type Ledger } from '../../model/ledger.js';
import { type Execution, type Failure, NOT_FOUND, type Sent } from '../../model/messages.js';
import type { Removal } from '../../model/removal.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { SharedResults } from '../aws/shared-results.js';
import type { Engine } from '../engine.js';
import { unlessMissing } from '../runtime/executions.js';
import { type Call, type Past, readPast } from '../runtime/history.js';
import { earlierRunsOf } from '../runtime/old-runs.js';

// Reads what a moved request had done under an earlier revision. The histories are of every release, so the
// arguments and results that this file looks for must stay readable.

export interface EarlierRun extends Past {
  /** Its children that each work on one machine or pool, with those of its groups. */
  parts: Part[];
}

export interface Part extends Call {
  /** The name of its machine or pool. */
  subject: string;
}

const earlierRuns = new SharedResults({ max: 256, ttlMs: 60_000 });

/** Returns nothing for a request that has not been moved. */
export function earlierRunOf(engine: Engine, request: Execution): Promise<EarlierRun | undefined> {
  return earlierRuns.get([request.runId], async () => {
    const runs = await earlierRunsOf(engine.temporal, request);
    if (runs.length === 0) return undefined;
    const past = await pastOf(engine, runs);
    const children = past.calls.map(async (call) =>
      call.name.endsWith('Group') ? (await pastOf(engine, call.child ? [call.child] : [])).calls : [call],
    );
    const parts = (await Promise.all(children)).flat().filter(({ child }) => child);
    return { ...past, parts: parts.map((part) => ({ ...part, subject: (part.args[0] as { name: string }).name })) };
  });
}

/** A history that is past Temporal's retention tells nothing. */
async function pastOf({ temporal }: Engine, runs: Execution[]): Promise<Past> {
  return (await readPast(temporal, runs).catch(unlessMissing)) ?? { calls: [], isCanceled: false, isAborted: false };
}

/** What the children of these types did for one machine or pool. */
export function pastOfParts(engine: Engine, { parts }: EarlierRun, types: string[], subject: string): Promise<Past> {
  const own = parts.filter((part) => part.subject === subject && types.includes(part.name));
  return pastOf(
    engine,
    own.flatMap(({ child }) => child ?? []),
  );
}

export function lastResultOf({ calls }: Past, activity: string): Call | undefined {
  return calls.findLast(({ name, hasSucceeded }) => name === activity && hasSucceeded);
}

/** The children that create, update or replace one machine. */
export const MAKERS = ['createInBatch', 'changeMachine', 'createMachine'];

/** The ids that a create or a replacement had for the incarnation that it makes. */
export function incarnationsOf({ calls }: Past): string[] {
  return calls.flatMap(({ name, result }) =>
    name.startsWith('accept') ? ((result as Partial<AcceptedCreate> | undefined)?.incarnation ?? []) : [],
  );
}

/** The failure with which a create or a replacement had ended, or was going to end once it had rolled back. */
export function failureOfMaker(past: Past, machine: string): Failure | undefined {
  if (past.error) return asFailure(past.error);
  if (past.isAborted) return asFailure(aborted(`the work on machine ${machine}`));
  const ids = incarnationsOf(past);
  let stage: string | undefined;
  const rollback = past.calls.findIndex(({ name, args }) => {
    if (name === 'saveRecord') stage = incarnationsIn(args[2] as Ledger).find(({ id }) => ids.includes(id))?.stage;
    const isWithdrawal = name === 'awaitPreflight' && (args[1] as Removal).reason === 'withdrawn';
    return name === 'consoleTail' || stage === 'removing' || (stage === 'making' && isWithdrawal);
  });
  return rollback < 0 ? undefined : lastFailureIn(past.calls.slice(0, rollback));
}

/** The failure with which a roll or a scale had ended, or was going to end once it had withdrawn its wave. */
export function failureOfPoolChange({ calls, error, isCanceled }: Past): Failure | undefined {
  const withdrawal = calls.findIndex(({ name }) => name === 'withdrawSuccessors');
  return asFailure(error) ?? (withdrawal < 0 || isCanceled ? undefined : lastFailureIn(calls.slice(0, withdrawal)));
}

/** A history has no event for a workflow's own error, so this goes by the last call that failed or was refused. */
function lastFailureIn(calls: Call[]): Failure {
  const failures = calls.map(({ name, error, result }): Failure | undefined => {
    const sent = result as Sent<unknown> | undefined;
    if (sent?.outcome === 'refused') return sent.refusal;
    if (!error || (error instanceof ApplicationFailure && error.type === NOT_FOUND)) return undefined;
    // The engine's own activities fail only with typed failures.
    return asFailure(error) ?? { type: 'HookFailed', message: `Hook ${name} failed: ${error.message}.`, details: {} };
  });
  const message = 'It had failed, and was rolling back when the workers were upgraded. Send the request again.';
  return failures.findLast(Boolean) ?? { type: 'Aborted', message, details: {} };
}
