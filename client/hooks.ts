import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ActivityCancelledError, ActivityNotFoundError, ApplicationFailure, type Client } from '@temporalio/client';
import { decodeFromPayloadsAtIndex } from '@temporalio/common/lib/internal-non-workflow/codec-helpers.js';
import { HOOK_NAMES, plainLine } from '../contract/core/workflows.js';
import type { Hooks } from '../contract/schemas/requests.js';
import type { HookInput, HookLaunch, HookResult } from '../contract/schemas/results.js';
import { isObject } from '../contract/validation/parse.js';
import { abortable } from './calls.js';
import { MillwrightError } from './errors.js';
import type { BootstrapInput } from './inputs.js';
import { sealBootstrap } from './prepare.js';

/** The second argument of a hook. */
export interface HookContext {
  /** Aborts when nobody waits for the hook any more. */
  signal: AbortSignal;
  /** Says what the hook is waiting for, in the operation's progress and in the failure if it times out. */
  report: (text: string) => void;
}

/** A hook may run more than once. What it throws is retried, except a `MillwrightError` of type `HookFailed`. */
export type Hook = (input: HookInput, context: HookContext) => unknown;

/** This hook may return `{ bootstrap }`, which is for this launch alone. Data given as `text` is sealed. */
export type BeforeLaunchHook = (input: HookInput & { launch: HookLaunch }, context: HookContext) => unknown;

/** The hooks that `serveHooks` is to serve, and how. */
export interface HookOptions {
  /** Runs before a launch into a running cluster. */
  beforeLaunch?: BeforeLaunchHook;
  /** Runs when the instances of such a launch are healthy. Their gate stays shut until it returns. */
  afterCreate?: Hook;
  /** Runs before instances are terminated, and after masters have left their balancers. */
  beforeDelete?: Hook;
  /** Runs once instances have ended, or are found lost. Its failure stops nothing. */
  afterDelete?: Hook;
  /** Runs when a removal or a launch is called off, to undo what was done for it. It may return `{ unfit }`. */
  afterKeep?: Hook;
  /** Default: a new queue. With a fixed name, an installer that restarts can serve a rollout that is under way. */
  taskQueue?: string;
  /** How long each hook is retried. Default `15m`. */
  timeout?: string;
  /** Called for each call to Temporal that fails. Serving goes on. */
  onError?: (error: unknown) => void;
}

/** Hooks that are being served. Give its `hooks` to a request's `rollout`. */
export interface HookServer {
  /** For a request's `rollout.hooks`, or for `setHooks`. */
  readonly hooks: Hooks;
  /** Aborts the hooks that are running, and hands them back to be tried again. */
  close(): Promise<void>;
}

type Task = Awaited<ReturnType<Client['workflowService']['pollActivityTaskQueue']>>;

/** The server refuses a poll that has no deadline, and answers within a minute. */
const POLL_MS = 70_000;
const HEARTBEAT_MS = 2000;
const RETRY_MS = 1000;
/** How long a hook that is aborted gets to undo what it has begun. */
const GRACE_MS = 3000;
const LONGEST_TEXT = 1000;
const CLOSED = 'The program that served this hook has stopped';

/** Polls for activities with the client alone, so that an installer needs no Temporal worker for them. */
export function serveHooks(client: Client, options: HookOptions, sealKeys?: string): HookServer {
  const { timeout, taskQueue = `millwright-hooks-${randomUUID()}`, onError } = options;
  const { namespace, identity, loadedDataConverter } = client.options;
  const handlers = new Map<string, Hook>(
    HOOK_NAMES.flatMap((name) => (options[name] ? [[name, options[name] as Hook]] : [])),
  );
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
    let waitingFor: string | undefined;
    // Temporal reports a cancel or a timeout only in its reply to a heartbeat.
    const heartbeats = setInterval(() => {
      client.activity.heartbeat(taskToken, waitingFor).catch((error: unknown) => {
        if (error instanceof ActivityCancelledError || error instanceof ActivityNotFoundError) stop.abort(error);
      });
    }, HEARTBEAT_MS);
    const calling = call(task, { signal: stop.signal, report: (text) => (waitingFor = plainLine(text, LONGEST_TEXT)) });
    const aborted = once(stop.signal, 'abort').then(() => Promise.reject(stop.signal.reason as Error));
    let result: HookResult | undefined;
    try {
      result = await Promise.race([aborted, calling]);
    } catch (error) {
      await Promise.race([calling.catch(() => undefined), sleep(GRACE_MS, undefined, { ref: false })]);
      await (stop.signal.reason instanceof ActivityCancelledError
        ? client.activity.reportCancellation(taskToken)
        : client.activity.fail(taskToken, asFailure(error)));
      return;
    } finally {
      clearInterval(heartbeats);
    }
    await client.activity.complete(taskToken, result);
  }

  async function call({ activityType, input }: Task, context: HookContext): Promise<HookResult | undefined> {
    const name = activityType?.name ?? '';
    const hook = handlers.get(name);
    if (!hook) throw new Error(`${identity} does not serve the hook ${name}`);
    const returned = await hook(
      await decodeFromPayloadsAtIndex<HookInput>(loadedDataConverter, 0, input?.payloads),
      context,
    );
    if (!isObject(returned)) return undefined;
    if (name === 'afterKeep' && Array.isArray(returned.unfit)) return { unfit: returned.unfit.map(String) };
    if (name !== 'beforeLaunch' || !isObject(returned.bootstrap)) return undefined;
    return { bootstrap: await sealBootstrap(returned.bootstrap as BootstrapInput, sealKeys) };
  }

  const polling = poll();
  return {
    hooks: {
      taskQueue,
      ...Object.fromEntries([...handlers.keys()].map((name) => [name, name])),
      ...(timeout && { timeout }),
      // With a heartbeat timeout, a hook whose program has died is retried by whoever serves the queue next.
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

/** Cuts the message short, because Temporal drops a failure that is too large. */
function asFailure(error: unknown): ApplicationFailure {
  const message = plainLine(error instanceof Error ? error.message : String(error), LONGEST_TEXT);
  if (error instanceof MillwrightError && error.type === 'HookFailed')
    return ApplicationFailure.nonRetryable(message, error.type);
  return ApplicationFailure.create({
    message,
    nonRetryable: error instanceof ApplicationFailure && error.nonRetryable === true,
  });
}
