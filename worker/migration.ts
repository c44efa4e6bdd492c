import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Client,
  type WorkflowExecutionDescription,
  type WorkflowExecutionInfo,
  WorkflowFailedError,
} from '@temporalio/client';
import pLimit from 'p-limit';
import type { Engine } from '../activities/engine.js';
import { reopenClosed } from '../activities/records/store.js';
import { describeWorkflow, pollersOf } from '../activities/runtime/executions.js';
import { MOVED, moveIfOld } from '../activities/runtime/old-runs.js';
import { RECORDS_IN_A_PAGE } from '../contract/core/limits.js';
import { requestSchemas } from '../contract/schemas/requests.js';
import { FORMER_WORKFLOWS, isOwnRun, OWN_WORKFLOWS, REVISION, revisionIn } from '../model/migration.js';
import { RECORD_KINDS, recordWorkflow } from '../model/record.js';
import type { Logger } from './logging.js';

/** Listings lag, so the search is repeated after pauses that double, until one of this length has found nothing. */
const PAUSES = { firstMs: 1000, longestMs: 10 * 60_000 };

const MOVES_AT_ONCE = 8;

const RECORDS = RECORD_KINDS.map(recordWorkflow);

const WORKFLOWS = [...Object.keys(requestSchemas), ...OWN_WORKFLOWS, ...FORMER_WORKFLOWS];

/** Moves whatever an earlier release left open on this task queue onto this worker's workflows. It never fails. */
export async function migrate(engine: Engine, taskQueue: string, logger: Logger): Promise<void> {
  const { stopping } = engine;
  const settled = new Set<string>();
  for (let pauseMs = PAUSES.firstMs; !stopping?.aborted; pauseMs = Math.min(2 * pauseMs, PAUSES.longestMs)) {
    try {
      const moved = await moveListedRuns(engine, taskQueue, settled);
      if (moved === 0 && pauseMs === PAUSES.longestMs) return;
      if (moved > 0) logger.info({ runs: moved }, "Moved an earlier release's work");
      if (moved > 0) pauseMs = PAUSES.firstMs;
    } catch (error) {
      if (!stopping?.aborted) logger.warn({ err: error }, "Could not look for, or move, an earlier release's work");
    }
    await sleep(pauseMs, undefined, { ref: false });
  }
}

/** Calls `then` once Temporal shows this process among a task queue's workers. It gives up as the search for runs does. */
export async function whenPolledHere(engine: Engine, taskQueue: string, then: (queue: string) => void): Promise<void> {
  const { temporal, stopping } = engine;
  for (let pauseMs = PAUSES.firstMs; pauseMs < PAUSES.longestMs; pauseMs *= 1.5) {
    await sleep(pauseMs, undefined, { ref: false });
    if (stopping?.aborted) return;
    const pollers = await pollersOf(engine, taskQueue, 'workflows').catch((): string[] => []);
    // A client and a worker both take the process's id and host for their identity.
    if (!pollers.includes(temporal.options.identity)) continue;
    then(taskQueue);
    return;
  }
}

/** Returns how many runs it moved. `settled` gathers the ids of closed runs that need no second look. */
async function moveListedRuns(engine: Engine, taskQueue: string, settled: Set<string>): Promise<number> {
  const { temporal, stopping } = engine;
  const isOld = ({ type, workflowId, memo }: WorkflowExecutionInfo): boolean =>
    !isOwnRun(type, workflowId) || revisionIn(memo) < REVISION;
  const open = await list(temporal, taskQueue, 'Running', WORKFLOWS);
  // A worker may have been killed between ending a record's run and starting the next.
  const openIds = new Set(open.map(({ workflowId }) => workflowId));
  const ended = (await list(temporal, taskQueue, 'Terminated', RECORDS)).filter(
    ({ workflowId, runId }) => !openIds.has(workflowId) && !settled.has(runId),
  );

  async function move({ type, workflowId, runId }: WorkflowExecutionInfo): Promise<boolean> {
    if (stopping?.aborted) return false;
    const latest = await describeWorkflow(temporal, workflowId);
    const hasMoved = await moveIfOld(temporal, latest, taskQueue);
    const kind = RECORD_KINDS.find((one) => recordWorkflow(one) === type);
    if (!kind) return hasMoved;
    if (hasMoved || (latest?.runId === runId && (await wasMoved(temporal, latest)))) {
      await reopenClosed(engine, kind, workflowId, taskQueue);
      return true;
    }
    if (latest?.status.name !== 'RUNNING') settled.add(runId);
    return false;
  }

  const limit = pLimit(MOVES_AT_ONCE);
  const runs = [...open, ...ended].filter(isOld).sort((a, b) => urgencyOf(b) - urgencyOf(a));
  const outcomes = await Promise.allSettled(runs.map((run) => limit(move, run)));
  const failed = outcomes.find((outcome) => outcome.status === 'rejected');
  if (failed) throw failed.reason;
  return outcomes.filter((outcome) => outcome.status === 'fulfilled' && outcome.value).length;
}

/** Callers wait for requests, which move the records that they need. The many machines at rest can come last. */
function urgencyOf({ type, workflowId }: WorkflowExecutionInfo): number {
  return !isOwnRun(type, workflowId) ? 2 : type === recordWorkflow('machine') ? 0 : 1;
}

async function list(
  temporal: Client,
  taskQueue: string,
  status: string,
  types: string[],
): Promise<WorkflowExecutionInfo[]> {
  const query = `TaskQueue = ${JSON.stringify(taskQueue)} AND ExecutionStatus = '${status}' AND WorkflowType IN ('${types.join("', '")}')`;
  const runs: WorkflowExecutionInfo[] = [];
  for await (const run of temporal.workflow.list({ query, pageSize: RECORDS_IN_A_PAGE })) runs.push(run);
  return runs;
}

/** A record that an operator has terminated stays closed. */
async function wasMoved(
  temporal: Client,
  { workflowId, runId, status }: WorkflowExecutionDescription,
): Promise<boolean> {
  if (status.name !== 'TERMINATED') return false;
  const error: unknown = await temporal.workflow
    .getHandle(workflowId, runId)
    .result()
    .catch((thrown: unknown) => thrown);
  if (!(error instanceof WorkflowFailedError)) throw error;
  return error.cause?.message === MOVED;
}
