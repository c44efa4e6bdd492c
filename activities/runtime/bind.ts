import { Context } from '@temporalio/activity';
import { ApplicationFailure, ApplicationFailureCategory } from '@temporalio/common';
import { TemporalFailure } from '@temporalio/workflow';
import { plainLine } from '../../contract/core/workflows.js';
import { WATCH_GRACE_MS } from '../../model/cluster.js';
import type { MachineRef } from '../../model/ledger.js';
import { withCallOptions } from '../aws/calls.js';
import { isTransient } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { describeWorkflow } from './executions.js';
import { toTemporalFailure } from './failures.js';
import { moveWithRequest } from './old-runs.js';
import { currentWorkflow, explainWait, heartbeat } from './waiting.js';

type Unbound = (engine: Engine, ...args: never[]) => unknown;

export type Bound<Functions> = {
  [Name in keyof Functions]: Functions[Name] extends (engine: Engine, ...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** Makes activities of plain functions: each gets the engine, heartbeats, and fails in Temporal's terms. */
export function bindActivities<Functions extends Record<string, Unbound>>(
  engine: Engine,
  functions: Functions,
): Bound<Functions> {
  const bound = Object.entries(functions).map(([name, fn]) => [name, (...args: never[]) => run(engine, fn, args)]);
  return Object.fromEntries(bound) as Bound<Functions>;
}

async function run(engine: Engine, fn: Unbound, args: never[]): Promise<unknown> {
  const context = Context.current();
  const subject = (context.info.isLocal ? undefined : args[0]) as Partial<MachineRef> | undefined;
  const options = { signal: context.cancellationSignal, cluster: subject?.cluster?.name, machine: subject?.name };
  // Heartbeats tell Temporal that this worker is alive, and bring back word of a cancellation.
  // Each one is billed, so the watch, which has a long timeout, sends them only as often as that needs.
  const everyMs = Math.max(engine.settings.heartbeatMs, (context.info.heartbeatTimeoutMs ?? 0) - WATCH_GRACE_MS);
  const heartbeats = context.info.isLocal ? undefined : setInterval(() => heartbeat(context), everyMs);
  try {
    await refuseIfOld(engine);
    return await withCallOptions(options, () => fn(engine, ...args));
  } catch (error) {
    if (isTransient(error)) await explainWait(engine, error);
    const thrown = toTemporalFailure(error);
    if (!(thrown instanceof TemporalFailure)) await explainBug(engine, thrown);
    throw thrown;
  } finally {
    clearInterval(heartbeats);
  }
}

/** Clocks differ a little. */
const OLD_ACTIVITIES_UNTIL = Date.now() + 1000;

/** An earlier release's activity has arguments of its own. Only one that is older than this worker can be such. */
async function refuseIfOld({ temporal }: Engine): Promise<void> {
  const { isLocal, scheduledTimestampMs, taskQueue } = Context.current().info;
  if (isLocal || scheduledTimestampMs > OLD_ACTIVITIES_UNTIL) return;
  const run = currentWorkflow();
  await moveWithRequest(temporal, run, taskQueue);
  if ((await describeWorkflow(temporal, run.workflowId, run.runId))?.status.name !== 'RUNNING')
    throw ApplicationFailure.create({ message: 'Its run has ended', category: ApplicationFailureCategory.BENIGN });
}

const LONGEST_REASON = 200;

/**
 * Shows an unexpected error in the progress, from the second attempt on: a single one can be a fault of Temporal's.
 * The activity keeps being retried, because a write may be half done and a corrected worker can finish it.
 */
async function explainBug(engine: Engine, error: unknown): Promise<void> {
  const { info, cancellationSignal } = Context.current();
  if (info.attempt === 1 || cancellationSignal.aborted) return;
  const reason = `activity ${info.activityType} keeps failing, and is being retried: ${plainLine(String(error), LONGEST_REASON)}`;
  await explainWait(engine, reason, 'bug');
}
