import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ActivityCancelledError, ActivityNotFoundError, ApplicationFailure, type Client } from '@temporalio/client';
import { decodeFromPayloadsAtIndex } from '@temporalio/common/lib/internal-non-workflow/codec-helpers.js';
import type { Rollout } from '../contract/schemas/requests.js';
import type { HookInput } from '../contract/schemas/results.js';
import { MillwrightError } from './errors.js';
import { abortable } from './waits.js';

/**
 * It may run more than once. What it throws is retried, except a `MillwrightError` of type `HookFailed`.
 * `signal` aborts when nobody waits for it any more.
 */
export type Hook = (input: HookInput, context: { signal: AbortSignal }) => unknown;

export interface HookOptions {
  /** Runs when successors are healthy. Their gate stays shut until it returns. */
  afterCreate?: Hook;
  /** Runs before instances are deregistered and terminated. */
  beforeDelete?: Hook;
  /** Default: a new one. Name it, and an installer that restarts can serve a rollout that is under way. */
  taskQueue?: string;
  /** How long each hook is retried. Default `15m`. */
  timeout?: string;
  /** Told of each call to Temporal that fails. Serving goes on. */
  onError?: (error: unknown) => void;
}

export interface HookServer {
  /** For a request's `rollout.hooks`. */
  readonly hooks: NonNullable<Rollout['hooks']>;
  /** Aborts the hooks that are running, and hands them back to be tried again. */
  close(): Promise<void>;
}

type Task = Awaited<ReturnType<Client['workflowService']['pollActivityTaskQueue']>>;

/** The server refuses a poll that has no deadline, and answers within a minute. */
const POLL_MS = 70_000;
const HEARTBEAT_MS = 2000;
const RETRY_MS = 1000;
const CLOSED = 'The program that served this hook has stopped';

/** Polls for activities with the client alone, so that an installer needs no Temporal worker for them. */
export function serveHooks(client: Client, options: HookOptions): HookServer {
  const { afterCreate, beforeDelete, timeout, taskQueue = `millwright-hooks-${randomUUID()}`, onError } = options;
  const { namespace, identity, loadedDataConverter } = client.options;
  const handlers = new Map(Object.entries({ afterCreate, beforeDelete }));
  const running = new Map<AbortController, Promise<void>>();
  const closed = new AbortController();

  async function poll(): Promise<void> {
    const next = (): Promise<Task> =>
      client.withDeadline(Date.now() + POLL_MS, () =>
        client.workflowService.pollActivityTaskQueue({ namespace, identity, taskQueue: { name: taskQueue } }),
      );
    while (!closed.signal.aborted) {
      const task = await abortable(client, closed.signal, next).catch(async (error: unknown) => {
        if (!closed.signal.aborted) onError?.(error);
        await sleep(RETRY_MS, undefined, { signal: closed.signal }).catch(() => undefined);
      });
      // A long poll that found nothing gives an empty task.
      if (!task?.taskToken.length) continue;
      const stop = new AbortController();
      const answered = answer(task, stop).catch((error: unknown) => {
        if (!(error instanceof ActivityNotFoundError)) onError?.(error);
      });
      running.set(stop, answered);
      void answered.then(() => running.delete(stop));
    }
  }

  async function answer(task: Task, stop: AbortController): Promise<void> {
    const { taskToken } = task;
    // Only a heartbeat's reply tells of a cancel or a timeout.
    const heartbeats = setInterval(() => {
      client.activity.heartbeat(taskToken).catch((error: unknown) => {
        if (error instanceof ActivityCancelledError || error instanceof ActivityNotFoundError) stop.abort(error);
      });
    }, HEARTBEAT_MS);
    const aborted = once(stop.signal, 'abort').then(() => Promise.reject(stop.signal.reason as Error));
    try {
      await Promise.race([aborted, call(task, stop.signal)]);
    } catch (error) {
      await (stop.signal.reason instanceof ActivityCancelledError
        ? client.activity.reportCancellation(taskToken)
        : client.activity.fail(taskToken, asFailure(error)));
      return;
    } finally {
      clearInterval(heartbeats);
    }
    await client.activity.complete(taskToken, undefined);
  }

  async function call({ activityType, input }: Task, signal: AbortSignal): Promise<void> {
    const hook = handlers.get(activityType?.name ?? '');
    if (!hook) throw new Error(`${identity} does not serve the hook ${activityType?.name ?? ''}`);
    await hook(await decodeFromPayloadsAtIndex<HookInput>(loadedDataConverter, 0, input?.payloads), { signal });
  }

  const polling = poll();
  return {
    hooks: {
      taskQueue,
      ...(afterCreate && { afterCreate: 'afterCreate' }),
      ...(beforeDelete && { beforeDelete: 'beforeDelete' }),
      ...(timeout && { timeout }),
      // A hook whose program has died is then tried again, by whoever serves the queue next.
      heartbeat: '30s',
    },
    async close() {
      closed.abort();
      await polling;
      for (const stop of running.keys()) stop.abort(new Error(CLOSED));
      await Promise.all(running.values());
    },
  };
}

function asFailure(error: unknown): unknown {
  const isFinal = error instanceof MillwrightError && error.type === 'HookFailed';
  return isFinal ? ApplicationFailure.nonRetryable(error.message, error.type) : error;
}
