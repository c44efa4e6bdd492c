import { WorkflowNotFoundError } from '@temporalio/client';
import {
  type FailureDetails,
  type InputOf,
  MillwrightError,
  type Operation,
  type WorkflowName,
} from '../client/index.js';
import { isRestorePlan, LASTING_WORKFLOWS, WRITING_WORKFLOWS } from '../client/labels.js';
import { workflowIdOfKey } from '../client/run-names.js';
import type { Flags } from './flags.js';
import { type Ending, follow, idsOf, untilDetached } from './follow.js';
import { joinResults, printResults, report, type Results } from './output/results.js';
import { say, warn } from './output/terminal.js';
import { type Session, withSession } from './session.js';
import {
  hasSeenWorker,
  isNeverPickedUp,
  noWorker,
  noWorkerError,
  requireWorker,
  terminateUnstarted,
} from './workers.js';

/** A workflow to start. */
export type Start = {
  [W in WorkflowName]: { workflow: W; request: InputOf<W>; workflowId?: string; key?: string };
}[WorkflowName];

/** Changes the results before they are printed. */
export type Amend = (results: Results) => Results | Promise<Results>;

/** `runAndPrint` in a session of its own. */
export function run(starts: Start[], flags: Flags, amend?: Amend): Promise<Results> {
  return withSession((session) => runAndPrint(session, starts, flags, amend));
}

/** Starts the workflows, and prints their results, or with `--no-wait` their IDs. */
export async function runAndPrint(session: Session, starts: Start[], flags: Flags, amend?: Amend): Promise<Results> {
  if (flags.wait !== false) {
    const joined = await runAll(session, starts, flags);
    const results = amend ? await amend(joined) : joined;
    printResults(results, flags);
    return results;
  }
  if (!(await hasSeenWorker(session, 0))) warn([`${noWorker(session)} The work begins when one does.`]);
  const operations: Operation[] = [];
  for (const one of starts) operations.push(await start(session, one, flags));
  printWorkflows(operations, flags);
  return {};
}

/** Runs one workflow to its end, and prints only its progress. */
export function runOne<W extends WorkflowName>(
  session: Session,
  workflow: W,
  request: InputOf<W>,
  flags: Flags,
): Promise<Results> {
  return runAll(session, [{ workflow, request } as Start], flags);
}

/** Starts the workflows and follows them to their end. Fails if there is no worker to run them. */
export async function runAll(session: Session, starts: Start[], flags: Flags): Promise<Results> {
  await requireWorker(session);
  const unserved = noWorkerError(session);

  const operations: Operation[] = [];
  try {
    return await untilDetached(session, operations, flags, async (stop) => {
      for (const one of starts) {
        if (stop.signal.aborted) break;
        const operation = await start(session, one, flags);
        operations.push(operation);
        // If this process is killed, its log still says what to attach to.
        if (LASTING_WORKFLOWS.includes(one.workflow) && !isRestorePlan(one.workflow, one.request))
          say(`Started workflow ${operation.workflowId}`);
      }
      const unstarted = starts.length - operations.length;
      if (unstarted > 0) warn([`${unstarted} of ${starts.length} were not started.`]);
      const [first] = operations;
      // A run that has a key may be another caller's, and terminating it would use the key up.
      const unanswered = !first || flags.key ? undefined : isNeverPickedUp(session, first, stop.signal);
      unanswered?.then((isSo) => isSo && stop.abort(unserved)).catch(() => undefined);
      return resultsOf(await follow(session, operations, stop.signal));
    });
  } catch (error) {
    // Workflows left in the queue would surprise whoever starts a worker next.
    if (error === unserved) await terminateUnstarted(session, operations);
    throw error;
  }
}

function start(session: Session, { workflow, request, workflowId, key }: Start, flags: Flags): Promise<Operation> {
  if (!WRITING_WORKFLOWS.includes(workflow) || isRestorePlan(workflow, request))
    return session.millwright.start(workflow, request);
  const { by, reason } = flags;
  const signed = { ...request, ...(by && { by }), ...(reason && { reason }) };
  return session.millwright.start(workflow, signed, { workflowId, key: key ?? takeNextKey(session, flags) });
}

/** A command may start several workflows, always in the same order, and each needs a key of its own. */
export function keyAt(index: number, key: string | undefined): string | undefined {
  return key && index > 0 ? `${key}/${index + 1}` : key;
}

export function takeNextKey(session: Session, { key }: Flags): string | undefined {
  return keyAt(session.keysTaken++, key);
}

/** Whether a workflow has run under this key. The command then asks nothing, and joins that run. */
export async function isKeyUsed({ client }: Session, key: string | undefined): Promise<boolean> {
  if (key === undefined) return false;
  try {
    await client.workflow.getHandle(workflowIdOfKey(key)).describe();
    return true;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    throw error;
  }
}

export function printWorkflows(operations: Operation[], flags: Flags): void {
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
