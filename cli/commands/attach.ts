import { MillwrightError, type Operation } from '../../client/index.js';
import type { OutputFlags, WaitFlags } from '../flags.js';
import { type Ending, follow } from '../follow.js';
import { printResults } from '../output/results.js';
import { count, say } from '../output/terminal.js';
import { printWorkflows, resultsOf, untilInterrupted } from '../run.js';
import { type Session, withSession } from '../session.js';

export async function attach(flags: OutputFlags, workflowIds: string[]): Promise<void> {
  await withSession(async (session) => {
    const operations = await find(session, workflowIds);
    printResults(resultsOf(await waitFor(session, operations)), flags);
  });
}

export async function cancel(flags: WaitFlags, workflowIds: string[]): Promise<void> {
  await withSession(async (session) => {
    const operations = await find(session, workflowIds);
    await Promise.all(operations.map((operation) => operation.cancel()));
    if (flags.wait === false) {
      printWorkflows(operations, flags);
      return;
    }
    const endings = await waitFor(session, operations);
    const finished = endings.filter((ending) => !isCanceled(ending));
    if (finished.length > 0) say(`${count(finished.length, 'workflow')} ended without being canceled.`, 'yellow');
    else say('Canceled.');
    // Being canceled is what was asked for, so it is no failure here.
    const outcomes = endings.map((ending) => (isCanceled(ending) ? (ending.details.cleanup ?? NOTHING) : ending));
    printResults(resultsOf(outcomes), flags);
  });
}

const NOTHING = { resources: [], warnings: [] };

function isCanceled(ending: Ending): ending is MillwrightError & { type: 'Canceled' } {
  return ending instanceof MillwrightError && ending.type === 'Canceled';
}

function find({ millwright }: Session, workflowIds: string[]): Promise<Operation[]> {
  return Promise.all([...new Set(workflowIds)].map((workflowId) => millwright.attach(workflowId)));
}

function waitFor(session: Session, operations: Operation[]): Promise<Ending[]> {
  return untilInterrupted(operations, ({ signal }) => follow(session, operations, signal));
}
