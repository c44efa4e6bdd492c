import { MillwrightError, type Operation } from '../../client/index.js';
import { CommandError } from '../exit.js';
import type { OutputFlags, WaitFlags } from '../flags.js';
import { asArguments, type Ending, follow, idsOf } from '../follow.js';
import { printResults, tableOf } from '../output/results.js';
import { print, printJson, say } from '../output/terminal.js';
import { printWorkflows, resultsOf, untilInterrupted } from '../run.js';
import { type Session, withSession } from '../session.js';
import { askProgress } from '../watch.js';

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
    const finished = operations.filter((_, index) => !isCanceled(endings[index]));
    if (finished.length > 0) throw tooLate(finished);
    await printCanceled(session, operations, flags);
  });
}

function isCanceled(ending: Ending | undefined): boolean {
  return ending instanceof MillwrightError && ending.type === 'Canceled';
}

/** A script must not go on as if the machines were gone. */
function tooLate(finished: Operation[]): CommandError {
  const lines = [
    'The work ended before it could be canceled.',
    `  See how:  millwright attach ${asArguments(finished)}`,
  ];
  return new CommandError('Failed', lines, { workflows: finished.map(idsOf) });
}

/** A canceled workflow has no result, so only its progress can tell of anything that the rollback left. */
async function printCanceled(session: Session, operations: Operation[], { json }: OutputFlags): Promise<void> {
  const workflows = await Promise.all(
    operations.map(async (operation) => ({ ...idsOf(operation), machines: await askProgress(session, operation) })),
  );
  const rows = workflows
    .flatMap(({ machines = [] }) => machines)
    .map(({ name, phase, detail }) => [name, phase, detail]);
  if (json) printJson({ workflows });
  else print(tableOf(['NAME', 'PHASE', 'DETAIL'], rows));
  say('Canceled.');
}

function find({ millwright }: Session, workflowIds: string[]): Promise<Operation[]> {
  return Promise.all([...new Set(workflowIds)].map((workflowId) => millwright.attach(workflowId)));
}

function waitFor(session: Session, operations: Operation[]): Promise<Ending[]> {
  return untilInterrupted(operations, ({ signal }) => follow(session, operations, signal));
}
