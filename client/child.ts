// `millwright-aws/child`. This runs in a caller's workflow, so it must not import Node's modules or zod.
// Callers' histories record the commands that it makes and the name `joinRequest`, so those must never change.
import {
  CancellationScope,
  CancelledFailure,
  type ChildWorkflowOptions,
  executeChild,
  isCancellation,
  scheduleActivity,
  uuid4,
  type Workflow,
} from '@temporalio/workflow';
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { MAX_REQUEST_BYTES } from '../contract/core/limits.js';
import { jsonBytes } from '../contract/core/lists.js';
import { isObject } from '../contract/core/objects.js';
import { DEFAULT_TASK_QUEUE } from '../contract/core/workflows.js';
import type { WorkflowName } from '../contract/schemas/requests.js';
import type { ResultOf } from '../contract/schemas/results.js';
import { unsealedPathsIn } from '../contract/sealed-parts.js';
import { ErrorInWorkflow, invalidRequest, MillwrightError, unwrapFailure } from './errors.js';
import type { SealedRequestOf } from './inputs.js';
import type { Millwright } from './millwright.js';
import type { KeyedRequest, Outcome } from './request-keys.js';
import { type Subject, summaryFor, WORKFLOW_NAMES, workflowIdFor, workflowIdOfKey } from './run-names.js';

export { MillwrightError, type MillwrightErrorType } from './errors.js';
export type { Sealed, SealedRequestOf } from './inputs.js';

/** A rerun that sent one of these again could launch what the first run has since deleted, such as a bootstrap machine. */
const NEED_KEYS = [
  'createMachine',
  'createMachines',
  'applyCluster',
  'replaceMachine',
  'replacePool',
  'scalePool',
  'restoreCluster',
] as const satisfies WorkflowName[];

/** The second argument of each function. */
export interface ChildOptions {
  /**
   * Names this step of your installer, alike in every rerun: `install/prod-x7k2p/bootstrap`, say. A call with the same
   * key joins the first or returns its result, for as long as the namespace keeps that run. A step that failed runs again.
   */
  key: string;
}

/** A function for each workflow. They are mapped from the library's methods, whose comments an editor then shows. */
export type MillwrightChildren = {
  [W in keyof Pick<Millwright, WorkflowName>]: W extends (typeof NEED_KEYS)[number]
    ? (request: SealedRequestOf<W>, options: ChildOptions) => Promise<ResultOf<W>>
    : (request: SealedRequestOf<W>, options?: ChildOptions) => Promise<ResultOf<W>>;
};

/**
 * Runs Millwright's workflows as children of yours, which fail with a `MillwrightError`.
 * `taskQueue` is that of Millwright's worker, and by default `millwright`.
 */
export function proxyMillwright({ taskQueue = DEFAULT_TASK_QUEUE }: { taskQueue?: string } = {}): MillwrightChildren {
  const functions = WORKFLOW_NAMES.map((workflow) => [
    workflow,
    (request: Subject, options?: ChildOptions) => execute(workflow, request, taskQueue, options?.key).catch(rethrow),
  ]);
  return Object.fromEntries(functions) as MillwrightChildren;
}

function rethrow(error: unknown): never {
  const known = unwrapFailure(error);
  if (!known) throw error;
  // Only Temporal's own failure ends a canceled workflow as canceled.
  const isOwnCancel = known.type === 'Canceled' && CancellationScope.current().consideredCancelled;
  throw isOwnCancel ? new CancelledFailure(known.message, [known.details]) : new ErrorInWorkflow(known);
}

async function execute(workflow: WorkflowName, request: Subject, taskQueue: string, key?: string): Promise<unknown> {
  check(workflow, request, key);
  // A keyed child outlives a parent that is terminated, so that a rerun can join it. Nobody could join any other.
  const policies: ChildWorkflowOptions =
    key === undefined
      ? { workflowId: workflowIdFor(workflow, request, uuid4()), parentClosePolicy: 'REQUEST_CANCEL' }
      : {
          workflowId: workflowIdOfKey(key),
          workflowIdReusePolicy: 'ALLOW_DUPLICATE_FAILED_ONLY',
          parentClosePolicy: 'ABANDON',
        };
  try {
    return await executeChild<Workflow>(workflow, {
      ...policies,
      taskQueue,
      args: [request],
      staticSummary: summaryFor(workflow, request),
      cancellationType: 'WAIT_CANCELLATION_COMPLETED',
    });
  } catch (error) {
    if (!key || !(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    return join({ key, workflow, request }, taskQueue);
  }
}

/** Refuses what must not reach a history, or could not start a child. The worker checks the rest. */
function check(workflow: WorkflowName, request: unknown, key: unknown): void {
  const message = "is not sealed. Give the request to sealRequest before it enters your workflow's history";
  const problems = unsealedPathsIn(request).map((path) => ({ path, message }));
  if (!isObject(request) || !isObject(request.cluster)) problems.push({ path: 'cluster', message: 'is required' });
  else if (jsonBytes(request) > MAX_REQUEST_BYTES)
    problems.push({ path: '', message: `is over ${MAX_REQUEST_BYTES} bytes` });
  if (key !== undefined && typeof key !== 'string') problems.push({ path: 'key', message: 'must be a string' });
  if (key === undefined && NEED_KEYS.some((name) => name === workflow))
    problems.push({
      path: 'key',
      message: `is required for ${workflow}, or a rerun would launch again what has been deleted since`,
    });
  if (problems.length > 0) throw invalidRequest(problems);
}

/** A workflow can wait only for its own children, so Millwright's worker waits for the run that has the key. */
async function join(keyed: KeyedRequest, taskQueue: string): Promise<unknown> {
  const ask = (cancels: boolean): Promise<Outcome> =>
    scheduleActivity<Outcome>('joinRequest', [keyed, { cancels }], {
      taskQueue,
      summary: `${cancels ? 'Cancel' : 'Join'} the run that has this key`,
      startToCloseTimeout: '366 days',
      heartbeatTimeout: '14 seconds',
      retry: { maximumInterval: '10 seconds' },
      cancellationType: 'TRY_CANCEL',
    });
  const outcome = await ask(false).catch((error: unknown) => {
    if (!isCancellation(error)) throw error;
    return CancellationScope.nonCancellable(() => ask(true));
  });
  if ('failure' in outcome)
    throw new MillwrightError(outcome.failure.type, outcome.failure.message, outcome.failure.details);
  return outcome.result;
}
