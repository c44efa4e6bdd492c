import { CancellationScope, type Workflow, workflowInfo } from '@temporalio/workflow';
import { isOwnRun, REVISION, revisionIn } from '../../model/migration.js';
import { beginRequest } from '../support/activities.js';
import { notingEnding } from '../support/endings.js';
import { ProgressTracker } from '../support/progress.js';
import { carryOn } from './carry-on.js';

/** Makes each workflow refuse a history of another revision. A request also carries on if it was moved, and notes its ending. */
export function stamped<Workflows extends Record<string, Workflow>>(workflows: Workflows): Workflows {
  const wrapped = Object.entries(workflows).map(([name, workflow]) => {
    const run = (...args: unknown[]): Promise<unknown> => runStamped(() => workflow(...args), args[0]);
    // `executeChild` takes a workflow's type from its function's name.
    return [name, Object.defineProperty(run, 'name', { value: name })];
  });
  return Object.fromEntries(wrapped) as Workflows;
}

async function runStamped(workflow: () => Promise<unknown>, input: unknown): Promise<unknown> {
  const { workflowType, workflowId, memo } = workflowInfo();
  if (isOwnRun(workflowType, workflowId)) {
    requireRevision(revisionIn(memo));
    // A request answers for its children, but nobody waits for an expiry.
    return workflowType.startsWith('expire') ? notingEnding(workflow, input) : workflow();
  }

  // The query of progress must answer before the workflow has a tracker of its own.
  const newTracker = (): ProgressTracker => new ProgressTracker(workflowType.endsWith('Machine') ? { of: input } : {});
  const progress = newTracker();
  const { revision, isMoved } = await CancellationScope.nonCancellable(beginRequest);
  requireRevision(revision);
  return notingEnding(isMoved ? () => carryOn(workflow, progress, newTracker) : workflow, input);
}

/** An error that is no Temporal failure fails only the workflow task, so the run stays as it is until it is moved. */
function requireRevision(revision = 0): void {
  if (revision !== REVISION)
    throw new Error(`This run has revision ${revision} of Millwright's workflows, and this worker has ${REVISION}`);
}
