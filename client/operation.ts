import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { type Client, type WorkflowHandle, WorkflowNotFoundError } from '@temporalio/client';
import type { WorkflowName } from '../contract/schemas/requests.js';
import type { Progress, ResultOf } from '../contract/schemas/results.js';
import { PROGRESS_QUERY } from '../contract/core/workflows.js';
import { parseKeys } from '../sealing/keys.js';
import { unseal } from '../sealing/seal.js';
import { abortable, translating, type WaitOptions, withLinkedAbort } from './calls.js';
import { MillwrightError } from './errors.js';
import { heirIdOf } from './resets.js';

/** One request to a workflow. It carries on whether or not anyone waits for it. */
export interface Operation<W extends WorkflowName = WorkflowName> {
  readonly workflow: W;
  readonly workflowId: string;
  /** The run that was started or found. An upgrade of the workers starts another, which the methods follow. */
  readonly runId: string;
  /** Waits for the end. A failure is thrown as a `MillwrightError`. */
  result(options?: WaitOptions): Promise<ResultOf<W>>;
  /** Asks a worker for each machine's phase. A listing or an audit may report no machines. */
  progress(options?: WaitOptions): Promise<Progress>;
  /** Polls twice a second, and yields progress when it has changed. Ends when the operation ends, even by failing. */
  watch(options?: WaitOptions): AsyncIterable<Progress>;
  /** Asks the workflow to stop, unless it has ended. `result()` settles once a create has undone its work. */
  cancel(): Promise<void>;
}

/** An operation of any kind. Checking `workflow` narrows the type of its result. */
export type AnyOperation = { [W in WorkflowName]: Operation<W> }[WorkflowName];

export function operationOf<W extends WorkflowName>(
  client: Client,
  run: Pick<Operation<W>, 'workflow' | 'workflowId' | 'runId'> & { firstExecutionRunId?: string },
  sealKeys: string | undefined,
): Operation<W> {
  const { workflow, workflowId, runId, firstExecutionRunId = runId } = run;
  let thisRun = client.workflow.getHandle(workflowId, runId);

  /** Asks the run, and if that fails asks the run that carries it on after a reset. `ifClosed` answers for any other. */
  async function ask<T>(question: (handle: WorkflowHandle) => Promise<T>, ifClosed?: T): Promise<T> {
    const asked = thisRun;
    try {
      return await question(asked);
    } catch (error) {
      const description = await asked.describe().catch(() => undefined);
      const heirId = description && heirIdOf(description);
      if (heirId) {
        thisRun = client.workflow.getHandle(workflowId, heirId);
        return ask(question, ifClosed);
      }
      if (ifClosed && description && description.status.name !== 'RUNNING') return ifClosed;
      throw error;
    }
  }

  // This handle follows a workflow that continues as new, but not a later workflow with the same ID.
  const latestRun = client.workflow.getHandle(workflowId, undefined, { firstExecutionRunId });
  const operation: Operation<W> = {
    workflow,
    workflowId,
    runId,
    result: async ({ signal } = {}) => {
      const result = await translating(() =>
        abortable(client, signal, () => ask((handle) => handle.result() as Promise<ResultOf<W>>)),
      );
      return withConsoleUnsealed(result, sealKeys);
    },
    // A query replays the history, which no worker can do for a run that ended under an earlier release.
    progress: ({ signal } = {}) =>
      abortable(client, signal, () => ask((handle) => handle.query<Progress>(PROGRESS_QUERY), { machines: [] })),
    watch: ({ signal } = {}) => watchProgress(operation, signal),
    cancel: async () => {
      await latestRun.cancel().catch((error: unknown) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
      });
    },
  };
  return operation;
}

/** Unseals a machine's console output. Without the key, the rest of the diagnosis is still returned. */
async function withConsoleUnsealed<R extends ResultOf<WorkflowName>>(
  result: R,
  sealKeys: string | undefined,
): Promise<R> {
  if (!('console' in result) || !result.console) return result;
  try {
    return { ...result, console: (await unseal(result.console, parseKeys(sealKeys))).toString() };
  } catch {
    const warning = "the console's output is left out: it is sealed, and MILLWRIGHT_SEAL_KEYS lacks the worker's key";
    return { ...result, console: undefined, warnings: [...result.warnings, warning] };
  }
}

export const REFRESH_MS = 500;
export const QUERY_TIMEOUT_MS = 5000;

/** Returns nothing if the query fails or no worker answers, since no result depends on progress. */
export function askProgress(operation: Operation, signal?: AbortSignal): Promise<Progress | undefined> {
  return withLinkedAbort(signal, (query) => {
    const timer = setTimeout(() => query.abort(), QUERY_TIMEOUT_MS);
    return operation.progress({ signal: query.signal }).finally(() => clearTimeout(timer));
  }).catch(() => undefined);
}

async function* watchProgress(operation: Operation, signal?: AbortSignal): AsyncGenerator<Progress, void> {
  const ended = new AbortController();
  const end = (): void => ended.abort();
  signal?.addEventListener('abort', end);
  const ending = operation.result({ signal: ended.signal }).then(
    () => undefined,
    (error: unknown) => error,
  );
  void ending.then(end);
  try {
    let latest: Progress | undefined;
    for (let isLast = false; !isLast;) {
      isLast = ended.signal.aborted;
      const progress = await askProgress(operation, signal);
      signal?.throwIfAborted();
      if (progress && !isDeepStrictEqual(progress, latest)) yield (latest = progress);
      await sleep(REFRESH_MS, undefined, { signal: ended.signal }).catch(() => undefined);
    }
    // `result()` reports the operation's own failure. Any other error, such as a lost connection, is thrown here.
    const error = await ending;
    if (error instanceof Error && !(error instanceof MillwrightError)) throw error;
  } finally {
    signal?.removeEventListener('abort', end);
    end();
  }
}
