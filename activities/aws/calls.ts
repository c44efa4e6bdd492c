import { AsyncLocalStorage } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { AwsError, isAws } from './errors.js';
import type { Pacer } from './pacer.js';
import { instanceCount, type RateLimitName, rateLimitName } from './rate-limits.js';
import type { Telemetry } from './settings.js';

/** What applies to every AWS call made inside `withCallOptions`. */
interface CallOptions {
  /** Ends a wait for the call's tokens. A call that has been sent always runs to its end. */
  signal?: AbortSignal;
  /** Puts the call at the head of the queue. */
  urgent?: boolean;
  /** Runs when the call has its tokens, and may throw to withdraw it. */
  beforeSend?: () => void;
  /** Tokens are shared evenly between clusters. */
  cluster?: string;
  machine?: string;
}

const callOptions = new AsyncLocalStorage<CallOptions>();

export function currentCallOptions(): CallOptions {
  return callOptions.getStore() ?? {};
}

export function withCallOptions<T>(options: CallOptions, work: () => T): T {
  // One activity can wait for thousands of instances at once, which Node would take for a leak.
  if (options.signal) setMaxListeners(0, options.signal);
  return callOptions.run({ ...currentCallOptions(), ...options }, work);
}

/** Runs work that several activities share. It drops the caller's options, so that no one activity can cancel it. */
export function onBehalfOfAll<T>(work: () => T): T {
  return callOptions.run({}, work);
}

export interface CallHooks {
  telemetry: Telemetry;
  refusedKeys: RefusedKeys;
  pacerFor(limit: RateLimitName | undefined, action: string): Pacer | undefined;
  onBadCredentials(): void;
}

interface Reply {
  output: { $metadata: { requestId?: string }; Instances?: unknown[] };
}

const THROTTLE_PAUSES_MS = [100, 200, 400, 800, 1600];

/** SDK middleware that paces, observes and classifies each call. It retries throttles and nothing else. */
export function governCalls(service: string, hooks: CallHooks) {
  return <Args extends { input: object }, Result extends Reply>(
      next: (args: Args) => Promise<Result>,
      { commandName = '' }: { commandName?: string },
    ) =>
    (args: Args): Promise<Result> => {
      const action = commandName.replace(/Command$/, '');
      const pacer = hooks.pacerFor(rateLimitName(service, action), action);
      const send = (): Promise<Result> => observed(hooks, service, action, () => next(args));
      const { limit, count = 0 } = instanceCount(action, args.input) ?? {};
      const instancePacer = hooks.pacerFor(limit, action);
      return instancePacer ? countingInstances(instancePacer, count, () => paced(pacer, send)) : paced(pacer, send);
    };
}

/** Takes a token for each instance in the call, and returns the tokens that EC2 certainly did not use. */
async function countingInstances<Result extends Reply>(
  pacer: Pacer,
  count: number,
  send: () => Promise<Result>,
): Promise<Result> {
  await pacer.takeTokens({ ...currentCallOptions(), cost: count });
  try {
    const reply = await send();
    pacer.giveBack(count - (reply.output.Instances?.length ?? count));
    return reply;
  } catch (error) {
    if (!isAws(error, 'unknown')) pacer.giveBack(count);
    throw error;
  }
}

async function paced<Result>(pacer: Pacer | undefined, send: () => Promise<Result>): Promise<Result> {
  const { signal, urgent, beforeSend, cluster } = currentCallOptions();
  for (let throttles = 0; ; throttles++) {
    await pacer?.takeTokens({ signal, cluster, urgent: urgent === true || throttles > 0 });
    signal?.throwIfAborted();
    beforeSend?.();
    try {
      const reply = await send();
      pacer?.succeeded();
      return reply;
    } catch (error) {
      if (!isAws(error, 'throttled')) throw error;
      pacer?.throttled();
      const pauseMs = THROTTLE_PAUSES_MS[throttles];
      if (pauseMs === undefined) throw error;
      await sleep(pauseMs * (0.5 + Math.random()));
    }
  }
}

async function observed<Result extends Reply>(
  hooks: CallHooks,
  service: string,
  action: string,
  send: () => Promise<Result>,
): Promise<Result> {
  const { cluster, machine } = currentCallOptions();
  const call = [service, action, cluster, machine].join(' ');
  const sentAt = performance.now();
  const report = (outcome: string, requestId?: string, code?: string): void => {
    const durationMs = Math.round(performance.now() - sentAt);
    hooks.telemetry.awsCall({ service, action, outcome, code, requestId, durationMs, cluster, machine });
  };
  try {
    // The SDK may call STS here to refresh credentials, and that call must not inherit this call's options.
    const reply = await onBehalfOfAll(send);
    hooks.refusedKeys.accepted(call);
    report('ok', reply.output.$metadata.requestId);
    return reply;
  } catch (thrown) {
    const error = AwsError.from(thrown, `${service}:${action}`);
    report(error.errorClass, error.reply.requestId, error.code);
    if (error.errorClass !== 'credentials') throw error;
    hooks.onBadCredentials();
    throw hooks.refusedKeys.judge(call, error);
  }
}

/** Longer than any pause between two tries, so that every activity which shares a call sees the denial. */
const LONGEST_PAUSE_MS = 15_000;

/**
 * AWS gives the same answer to a key that is seconds old, a deleted key, and any key in a region that is not enabled.
 * Only waiting tells them apart. The wait is timed here because it spans many tries of an activity.
 */
export class RefusedKeys {
  private readonly waits = new LRUCache<string, { since: number; isOver?: boolean }>({ max: 10_000, ttl: 60_000 });

  constructor(private readonly patienceMs: number) {}

  /** Returns the error unchanged, or as a denial once AWS has refused the key on `call` for too long. */
  judge(call: string, error: AwsError): AwsError {
    if (!error.isRefusedKey) return error;
    const { since, isOver } = this.waits.get(call) ?? { since: Date.now() };
    if (Date.now() - since < this.patienceMs) {
      this.waits.set(call, { since });
      return error;
    }
    if (!isOver) this.waits.set(call, { since, isOver: true }, { ttl: LONGEST_PAUSE_MS });
    return error.asDenial();
  }

  accepted(call: string): void {
    this.waits.delete(call);
  }
}
