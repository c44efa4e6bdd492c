import { setTimeout as sleep } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import { LRUCache } from 'lru-cache';
import { failure } from '../../model/failure.js';
import type { ClusterRef } from '../../model/ledger.js';
import { type Execution, WAITING_SIGNAL } from '../../model/messages.js';
import type { Clock } from '../../planning/machine-state.js';
import { AwsError, isTransient } from '../aws/errors.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';

export function currentWorkflow(): Execution {
  const { workflowId = '', runId = '' } = Context.current().info.workflowExecution ?? {};
  return { workflowId, runId };
}

export function isFirstAttempt(): boolean {
  return Context.current().info.attempt === 1;
}

/** Sleeps, and throws if the activity is canceled meanwhile. */
export async function pause(ms: number): Promise<void> {
  const signal = Context.current().cancellationSignal;
  await sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
}

/** Waits for work that others share, and leaves it running if this activity is cancelled. */
export function unlessCancelled<T>(work: Promise<T>): Promise<T> {
  return Promise.race([work, Context.current().cancelled]);
}

export function backoffMs(tries: number, longestMs = 10_000): number {
  return Math.min(longestMs, 250 * 2 ** tries) * (0.75 + Math.random() / 4);
}

const WHY_WAITING: Partial<Record<AwsError['errorClass'], string>> = {
  throttled: 'AWS is throttling',
  credentials: "the worker's AWS credentials are missing, expired or invalid",
};

function whyWaiting(error: AwsError): string {
  const why = error.isRefusedKey
    ? "AWS refuses the worker's access key, which may be new, or the region is not enabled"
    : error.code === 'ENOTFOUND'
      ? "waiting for AWS, whose host name is not found; check the region's spelling"
      : (WHY_WAITING[error.errorClass] ?? 'waiting for AWS');
  return `${why}: ${error.brief}`;
}

const reasonsGiven = new LRUCache<string, true>({ max: 10_000 });

/** Shows a reason to wait in the workflow's progress. Each reason, or each `kind`, is signaled once, to spare the history. */
export async function explainWait({ temporal }: Engine, why: string | AwsError, kind?: string): Promise<void> {
  const reason = why instanceof AwsError ? whyWaiting(why) : why;
  const { workflowId, runId } = currentWorkflow();
  const key = [runId, Context.current().info.activityId, kind ?? reason].join(' ');
  if (reasonsGiven.has(key)) return;
  reasonsGiven.set(key, true);
  const handle = temporal.workflow.getHandle(workflowId, runId);
  await handle.signal(WAITING_SIGNAL, reason).catch(() => reasonsGiven.delete(key));
}

const heartbeatTexts = new WeakMap<Context, string>();

/** For an activity that is a hook, whose heartbeats say what it is waiting for. */
export function reportInHeartbeats(text: string): void {
  heartbeatTexts.set(Context.current(), text);
  heartbeat(Context.current());
}

export function heartbeat(context: Context): void {
  context.heartbeat(heartbeatTexts.get(context));
}

/** Thrown by a step of `keepTrying` to be called again later, as while an instance is still pending. */
export class NotYet extends Error {
  constructor(
    message: string,
    readonly pauseMs?: number,
  ) {
    super(message);
  }
}

export interface RetryLimit {
  deadline: number;
  /** Gives up after this many errors, even before the deadline. */
  maxErrors?: number;
  /** Keeps going past the deadline while AWS is only throttling. */
  outlastThrottling?: boolean;
}

/** Repeats a step for as long as it throws `NotYet` or a transient AWS error. At the limit, it throws the last error. */
export async function keepTrying<T>(engine: Engine, limit: RetryLimit, step: () => Promise<T>): Promise<T> {
  for (let errors = 0; ;) {
    try {
      return await step();
    } catch (error) {
      const timeLeft = limit.deadline - Date.now();
      if (error instanceof NotYet && timeLeft > 0) {
        await pause(Math.min(timeLeft, error.pauseMs ?? engine.settings.pollIntervalMs));
        continue;
      }
      if (!isTransient(error)) throw error;
      const isExcused = limit.outlastThrottling && error.errorClass === 'throttled';
      if (!isExcused && (timeLeft <= 0 || errors + 1 === limit.maxErrors)) throw error;
      await explainWait(engine, error);
      await pause(Math.min(backoffMs(errors++), isExcused ? Infinity : timeLeft));
    }
  }
}

/** Like `keepTrying`, but throttling never runs it out of time, and `toFailure` says what the timeout means. */
export async function untilDeadline<T>(
  engine: Engine,
  deadline: number,
  step: () => Promise<T>,
  toFailure: (last: NotYet | AwsError) => Error | Promise<Error>,
): Promise<T> {
  try {
    return await keepTrying(engine, { deadline, outlastThrottling: true }, step);
  } catch (error) {
    throw error instanceof NotYet || isTransient(error) ? await toFailure(error) : error;
  }
}

/** The pause between two reads of a record that seldom changes, and between two polls for spot notices. */
export function tickMs({ settings }: Engine): number {
  return 10 * settings.pollIntervalMs;
}

export function clockOf({ settings }: Engine): Clock {
  return { now: Date.now(), lagWindowMs: settings.lagWindowMs };
}

const TIMEOUTS_A_READ_MAY_TAKE = 3;

/** Runs a read that a caller is waiting for. It gives up after a few timeouts, where a create would go on trying. */
export function readPromptly<T>(
  engine: Engine,
  ref: ClusterRef,
  read: (session: ClusterSession) => Promise<T>,
): Promise<T> {
  const deadline = Date.now() + TIMEOUTS_A_READ_MAY_TAKE * engine.settings.awsTimeoutMs;
  const step = async (): Promise<T> => read(await openCluster(engine, ref));
  return untilDeadline(engine, deadline, step, (error) =>
    error instanceof AwsError
      ? failure('Timeout', `AWS could not be read: ${whyWaiting(error)}. Mend that, and try again.`, {
          awsCode: error.code,
        })
      : error,
  );
}
