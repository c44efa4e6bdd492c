import { MillwrightError, type Operation } from '../../client/index.js';
import { askProgress } from '../../client/operation.js';
import { CommandError } from '../exit.js';
import { loadCluster } from '../files.js';
import type { Flags } from '../flags.js';
import { asArguments, type Ending, follow, idsOf, untilDetached } from '../follow.js';
import { serveAdapter, serveCommands } from '../hooks.js';
import { consoleLines } from '../output/diagnosis.js';
import { printResults, report } from '../output/results.js';
import { say, tableOf } from '../output/terminal.js';
import { printWorkflows, resultsOf } from '../run.js';
import { type Session, withSession } from '../session.js';

export async function attach(flags: Flags, workflowIds: string[]): Promise<void> {
  await withSession(async (session) => {
    const operations = await attachAll(session, workflowIds);
    const endings = await waitFor(session, operations, flags);
    for (const ending of flags.console ? endings : []) {
      if (!(ending instanceof MillwrightError) || !ending.details.console) continue;
      say(['Console:', ...consoleLines(await session.millwright.openConsole(ending.details.console)), '']);
    }
    printResults(resultsOf(endings), flags);
  });
}

export async function cancel(flags: Flags, workflowIds: string[]): Promise<void> {
  await withSession(async (session) => {
    const operations = await attachAll(session, workflowIds);
    await Promise.all(operations.map((operation) => operation.cancel()));
    if (flags.wait === false) {
      printWorkflows(operations, flags);
      return;
    }
    const endings = await waitFor(session, operations, flags);
    const finished = operations.filter((_, index) => !isCanceled(endings[index]));
    if (finished.length > 0) throw tooLate(finished);
    await printCanceled(operations, flags);
  });
}

function isCanceled(ending: Ending | undefined): boolean {
  return ending instanceof MillwrightError && ending.type === 'Canceled';
}

/** A cancel that came too late is an error, so that a script does not go on as if the machines were gone. */
function tooLate(finished: Operation[]): CommandError {
  const lines = [
    'The work ended before it could be canceled.',
    `  See how:  millwright attach ${asArguments(finished)}`,
  ];
  return new CommandError('Failed', lines, { workflows: finished.map(idsOf) });
}

/** A canceled workflow has no result, so only its progress can tell of anything that the rollback left. */
async function printCanceled(operations: Operation[], flags: Flags): Promise<void> {
  const workflows = await Promise.all(
    operations.map(async (operation) => ({ ...idsOf(operation), machines: (await askProgress(operation))?.machines })),
  );
  const rows = workflows
    .flatMap(({ machines = [] }) => machines)
    .map(({ name, phase, detail }) => [name, phase, detail]);
  report({ workflows }, flags, () => tableOf(['NAME', 'PHASE', 'DETAIL'], rows));
  say('Canceled.');
}

function attachAll({ millwright }: Session, workflowIds: string[]): Promise<Operation[]> {
  return Promise.all([...new Set(workflowIds)].map((workflowId) => millwright.attach(workflowId)));
}

async function waitFor(session: Session, operations: Operation[], flags: Flags): Promise<Ending[]> {
  if (flags.kubeconfig) await serveAdapter(session, await loadCluster(flags), flags.kubeconfig);
  for (const { workflowId } of operations) serveCommands(session, workflowId, flags);
  return untilDetached(session, operations, flags, ({ signal }) => follow(session, operations, signal));
}
