import { WorkflowNotFoundError } from '@temporalio/client';
import {
  type FailureDetails,
  type InputOf,
  MillwrightError,
  type Operation,
  type WorkflowName,
} from '../client/index.js';
import { LASTING_WORKFLOWS, WRITING_WORKFLOWS } from '../client/labels.js';
import { workflowIdOfKey } from '../client/request-keys.js';
import type { WaitFlags } from './flags.js';
import { type Ending, follow, idsOf, untilDetached } from './follow.js';
import { joinResults, printResults, report, type Results } from './output/results.js';
import { say, warn } from './output/terminal.js';
import { type Session, withSession } from './session.js';
import { hasSeenWorker, isNeverPickedUp, nobodyServes, noWorker, requireWorker, withdraw } from './workers.js';

/** A workflow to start. */
export type Start = {
  [W in WorkflowName]: { workflow: W; request: InputOf<W>; workflowId?: string; key?: string };
}[WorkflowName];

/** Starts the workflows, and prints their results, or with `--no-wait` their IDs. */
export async function run(starts: Start[], flags: WaitFlags): Promise<Results> {
  return withSession((session) => runIn(session, starts, flags));
}

/** `amend` may change the results before they are printed. */
export async function runIn(
  session: Session,
  starts: Start[],
  flags: WaitFlags,
  amend = (results: Results): Results | Promise<Results> => results,
): Promise<Results> {
  if (flags.wait !== false) {
    const results = await amend(await execute(session, starts, flags));
    printResults(results, flags);
    return results;
  }
  if (!(await hasSeenWorker(session, 0))) warn([`${noWorker(session)} The work begins when one does.`]);
  const operations: Operation[] = [];
  for (const one of starts) operations.push(await start(session, one, flags));
  printWorkflows(operations, flags);
  return {};
}

/** Starts the workflows and follows them, unless there is no worker to run them. */
export async function execute(session: Session, starts: Start[], flags: WaitFlags): Promise<Results> {
  await requireWorker(session);
  const unserved = nobodyServes(session);

  const operations: Operation[] = [];
  try {
    return await untilDetached(session, operations, flags, async (stop) => {
      for (const one of starts) {
        if (stop.signal.aborted) break;
        const operation = await start(session, one, flags);
        operations.push(operation);
        // If this process is killed, its log still says what to attach to.
        if (LASTING_WORKFLOWS.includes(one.workflow)) say(`Started workflow ${operation.workflowId}`);
      }
      const unstarted = starts.length - operations.length;
      if (unstarted > 0) warn([`${unstarted} of ${starts.length} were not started.`]);
      const [first] = operations;
      // A run that has a key may be another's, and terminating it would use the key up.
      const unanswered = !first || flags.key ? undefined : isNeverPickedUp(session, first, stop.signal);
      unanswered?.then((isSo) => isSo && stop.abort(unserved)).catch(() => undefined);
      return resultsOf(await follow(session, operations, stop.signal));
    });
  } catch (error) {
    // Left in the queue, they would surprise whoever starts a worker next.
    if (error === unserved) await withdraw(session, operations);
    throw error;
  }
}

function start(session: Session, { workflow, request, workflowId, key }: Start, flags: WaitFlags): Promise<Operation> {
  if (!WRITING_WORKFLOWS.includes(workflow)) return session.millwright.start(workflow, request);
  const { by, reason } = flags;
  const signed = { ...request, ...(by && { by }), ...(reason && { reason }) };
  return session.millwright.start(workflow, signed, { workflowId, key: key ?? nextKey(session, flags) });
}

/** A command may start several workflows, always in the same order, and each needs a key of its own. */
export function nextKey(session: Session, { key }: WaitFlags): string | undefined {
  session.keysTaken = (session.keysTaken ?? 0) + 1;
  return key && session.keysTaken > 1 ? `${key}/${session.keysTaken}` : key;
}

/** Whether the command has run before under its `--key`. It then asks nothing, and joins that run. */
export async function isResumed({ client }: Session, { key }: WaitFlags): Promise<boolean> {
  if (key === undefined) return false;

  return client.workflow
    .getHandle(workflowIdOfKey(key))
    .describe()
    .then(
      () => true,
      (error: unknown) => (error instanceof WorkflowNotFoundError ? false : Promise.reject(error as Error)),
    );
}

export function printWorkflows(operations: Operation[], flags: WaitFlags): void {
  report({ workflows: operations.map(idsOf) }, flags, () => operations.map(({ workflowId }) => workflowId));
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
