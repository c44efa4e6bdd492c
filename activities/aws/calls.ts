import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { AwsError } from './errors.js';
import type { Pacer } from './pacer.js';
import type { Telemetry } from './telemetry.js';

/** What applies to every AWS call made inside `withCallOptions`. */
export interface CallOptions {
  /** Ends a wait for the call's turn. A call that has been sent always runs to its end. */
  signal?: AbortSignal;
  /** Go to the head of the queue. */
  urgent?: boolean;
  /** Runs when the call's turn has come, and may throw to withdraw it. */
  beforeSend?: () => void;
  cluster?: string;
  machine?: string;
}

const callOptions = new AsyncLocalStorage<CallOptions>();

export function withCallOptions<T>(options: CallOptions, work: () => T): T {
  return callOptions.run({ ...callOptions.getStore(), ...options }, work);
}

/** For a call that several activities share, and so none may cancel. */
export function onBehalfOfAll<T>(work: () => T): T {
  return callOptions.run({}, work);
}

export interface CallHooks {
  telemetry: Telemetry;
  pacerFor(service: string, action: string): Pacer | undefined;
  onBadCredentials(): void;
}

const THROTTLE_PAUSES_MS = [100, 200, 400, 800, 1600];

/** SDK middleware that paces, observes and classifies each call. It retries throttles and nothing else. */
export function governCalls(service: string, hooks: CallHooks) {
  return <Args, Reply extends { output: { $metadata: { requestId?: string } } }>(
      next: (args: Args) => Promise<Reply>,
      { commandName = '' }: { commandName?: string },
    ) =>
    async (args: Args): Promise<Reply> => {
      const action = commandName.replace(/Command$/, '');
      const pacer = hooks.pacerFor(service, action);
      const { signal, urgent, beforeSend, cluster, machine } = callOptions.getStore() ?? {};

      for (let throttles = 0; ; throttles++) {
        await pacer?.takeTurn({ signal, urgent: urgent === true || throttles > 0 });
        signal?.throwIfAborted();
        beforeSend?.();
        const sentAt = performance.now();
        const report = (outcome: string, requestId?: string, code?: string): void => {
          const durationMs = Math.round(performance.now() - sentAt);
          hooks.telemetry.awsCall({ service, action, outcome, code, requestId, durationMs, cluster, machine });
        };
        try {
          // Refreshing credentials is a call of its own, which must not inherit this one's options.
          const reply = await onBehalfOfAll(() => next(args));
          pacer?.succeeded();
          report('ok', reply.output.$metadata.requestId);
          return reply;
        } catch (thrown) {
          const error = AwsError.from(thrown, `${service}:${action}`);
          report(error.errorClass, error.reply.requestId, error.code);
          if (error.errorClass === 'credentials') hooks.onBadCredentials();
          if (error.errorClass !== 'throttled') throw error;
          pacer?.throttled();
          const pauseMs = THROTTLE_PAUSES_MS[throttles];
          if (pauseMs === undefined) throw error;
          await sleep(pauseMs * (0.5 + Math.random()));
        }
      }
    };
}
