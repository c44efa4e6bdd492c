import {
  type FailureDetails,
  type InputOf,
  MillwrightError,
  type Operation,
  type WorkflowName,
} from '../client/index.js';
import { CommandError } from './exit.js';
import type { WaitFlags } from './flags.js';
import { detached, type Ending, follow, idsOf } from './follow.js';
import { joinResults, printResults, type Results } from './output/results.js';
import { print, printJson, say, warn } from './output/terminal.js';
import { type Session, withSession } from './session.js';
import { hasSeenWorker, isNeverPickedUp, noWorker, START_A_WORKER } from './workers.js';

/** Starts a workflow for each request, and prints their results, or with `--no-wait` their IDs. */
export async function run<W extends WorkflowName>(
  workflow: W,
  requests: InputOf<W>[],
  flags: WaitFlags,
): Promise<void> {
  await withSession(async (session) => {
    if (flags.wait !== false) {
      printResults(await execute(session, workflow, requests), flags);
      return;
    }
    if (!(await hasSeenWorker(session, 0))) warn([`${noWorker(session)} The work begins when one does.`]);
    const operations: Operation[] = [];
    for (const request of requests) operations.push(await session.millwright.start(workflow, request));
    printWorkflows(operations, flags);
  });
}

/** Starts a workflow for each request and follows them, unless there is no worker to run them. */
export async function execute<W extends WorkflowName>(
  session: Session,
  workflow: W,
  requests: InputOf<W>[],
): Promise<Results> {
  const unserved = new CommandError('Unreachable', [`${noWorker(session)} Nothing was done.`, START_A_WORKER]);
  if (!(await hasSeenWorker(session))) throw unserved;

  const operations: Operation[] = [];
  try {
    return await untilInterrupted(operations, async (stop) => {
      for (const request of requests) {
        if (!stop.signal.aborted) operations.push(await session.millwright.start(workflow, request));
      }
      const unstarted = requests.length - operations.length;
      if (unstarted > 0) warn([`${unstarted} of ${requests.length} were not started.`]);
      const [first] = operations;
      // If this process is killed, its log still says what to attach to.
      if (first && requests.length === 1 && workflow !== 'listMachines') say(`Started workflow ${first.workflowId}`);
      const unanswered = first && isNeverPickedUp(session, first, stop.signal);
      unanswered?.then((isSo) => isSo && stop.abort(unserved)).catch(() => undefined);
      return resultsOf(await follow(session, operations, stop.signal));
    });
  } catch (error) {
    // Left in the queue, they would surprise whoever starts a worker next.
    if (error === unserved) await withdraw(session, operations);
    throw error;
  }
}

/** Ctrl-C ends the wait and not the work, and says how to get back to `operations`. */
export async function untilInterrupted<T>(
  operations: Operation[],
  work: (stop: AbortController) => Promise<T>,
): Promise<T> {
  const stop = new AbortController();
  const interruption = new Error('interrupted');
  const interrupt = (): void => stop.abort(interruption);
  process.once('SIGINT', interrupt);
  try {
    return await work(stop);
  } catch (error) {
    throw error === interruption ? detached(operations) : error;
  } finally {
    process.off('SIGINT', interrupt);
    stop.abort();
  }
}

export function printWorkflows(operations: Operation[], { json }: WaitFlags): void {
  if (json) printJson({ workflows: operations.map(idsOf) });
  else print(operations.map(({ workflowId }) => workflowId));
}

/** Joins the results. If any failed, throws the first failure, with what all of them removed or left. */
export function resultsOf(endings: Ending[]): Results {
  const failures = endings.filter((ending) => ending instanceof MillwrightError);
  const results = endings.flatMap((ending) =>
    ending instanceof MillwrightError ? (ending.details.cleanup ?? []) : ending,
  );
  const [first] = failures;
  if (!first) return joinResults(results);
  if (endings.length === 1) throw first;

  const { resources = [], warnings = [] } = joinResults(results);
  const details: FailureDetails = { ...first.details, cleanup: { resources, warnings } };
  const messages = [...new Set(failures.map(({ message }) => message))].join('; ');
  throw new MillwrightError(first.type, `${failures.length} of ${endings.length} failed: ${messages}`, details);
}

async function withdraw({ client }: Session, operations: Operation[]): Promise<void> {
  for (const { workflowId, runId } of operations) {
    await client.workflow.getHandle(workflowId, runId).terminate('No worker picked it up');
  }
}
