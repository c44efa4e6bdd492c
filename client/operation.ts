import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import type { WorkflowName } from '../contract/schemas/requests.js';
import type { Progress, ResultOf } from '../contract/schemas/results.js';
import { PROGRESS_QUERY } from '../contract/workflows.js';
import { translating } from './translate.js';

/** One run of a workflow. It carries on whether or not anyone waits for it. */
export interface Operation<W extends WorkflowName = WorkflowName> {
  readonly workflow: W;
  readonly workflowId: string;
  readonly runId: string;
  /** Waits for the end. A failure is thrown as a `MillwrightError`. */
  result(): Promise<ResultOf<W>>;
  /** Asks a worker for each machine's phase. A listing or an audit may report no machines. */
  progress(): Promise<Progress>;
  /** Asks the workflow to stop, unless it has ended. `result()` settles once a create has undone its work. */
  cancel(): Promise<void>;
}

/** An operation of any kind. Checking `workflow` narrows the type of its result. */
export type AnyOperation = { [W in WorkflowName]: Operation<W> }[WorkflowName];

export function operationOf<W extends WorkflowName>(
  client: Client,
  run: Pick<Operation<W>, 'workflow' | 'workflowId' | 'runId'> & { firstExecutionRunId?: string },
): Operation<W> {
  const { workflow, workflowId, runId, firstExecutionRunId = runId } = run;
  const thisRun = client.workflow.getHandle(workflowId, runId);
  // Follows a workflow that continues as new, but not a later one that uses the ID again.
  const latestRun = client.workflow.getHandle(workflowId, undefined, { firstExecutionRunId });
  return {
    workflow,
    workflowId,
    runId,
    result: () => translating(() => thisRun.result() as Promise<ResultOf<W>>),
    progress: () => thisRun.query<Progress>(PROGRESS_QUERY),
    cancel: async () => {
      await latestRun.cancel().catch((error: unknown) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
      });
    },
  };
}
