import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { MillwrightError } from '../client/errors.js';
import type { HookContext } from '../client/hooks.js';
import type { Machine } from '../contract/schemas/results.js';
import { type Api, describeError } from './api.js';
import { lostQuorum } from './etcd-rules.js';

/** How the adapter reaches one cluster. */
export interface Access {
  api: Api;
  /** The cluster's machines, as the engine lists them now. */
  machines: () => Promise<Machine[]>;
  /** Tells the user what the adapter has done, or leaves undone. */
  log: (line: string) => void;
  /** What to try if the API does not answer. */
  outageAdvice?: string;
}

/** What every step of a hook works with. */
export interface Adapter extends Access, HookContext {
  /** When a step of this hook last failed to get an answer. */
  outageAt?: number;
  /** Whether the hook is repeating a step, which is in no hurry for its listing of the Nodes. */
  isWaiting?: boolean;
}

/** Thrown by a step that must wait. If the same message lasts for `patienceMs`, the hook fails for good. */
export class NotYet extends Error {
  constructor(
    message: string,
    readonly patienceMs = Infinity,
  ) {
    super(message);
  }
}

/** An error that ends the hook. Temporal does not retry it. */
export function refusal(message: string): MillwrightError {
  return new MillwrightError('HookFailed', message);
}

const CALLS_AT_ONCE = 10;
const PAUSE_MS = 1000;

/** Longer than an etcd leader election, and longer than a new API server keeps answering Forbidden. */
const OUTAGE_MS = 20_000;

/**
 * Retries a step until it returns, and reports why it waits. Every error except a refusal is retried, because a control
 * plane in mid-roll times out, resets connections and answers Forbidden. The hook's timeout ends the wait.
 */
export async function persist<T>(adapter: Adapter, step: () => Promise<T>): Promise<T> {
  let last: { reason: string; since: number } | undefined;
  for (let isRepeat = false; ; isRepeat = true) {
    adapter.signal.throwIfAborted();
    adapter.isWaiting = isRepeat;
    try {
      return await step();
    } catch (error) {
      if (error instanceof MillwrightError && error.type === 'HookFailed') throw error;
      const reason = error instanceof NotYet ? error.message : 'outage';
      if (last?.reason !== reason) last = { reason, since: Date.now() };
      const waitedMs = Date.now() - last.since;
      if (error instanceof NotYet) {
        if (waitedMs >= error.patienceMs) throw refusal(reason);
        adapter.report(reason);
      } else {
        adapter.outageAt = Date.now();
        const advice = adapter.outageAdvice ? `. ${adapter.outageAdvice}` : '';
        adapter.report(`waiting for the Kubernetes API: ${describeError(error)}${advice}`);
        if (waitedMs >= OUTAGE_MS) {
          const lost = lostQuorum(await adapter.machines().catch(() => []));
          if (lost) throw refusal(lost);
          last = undefined;
        }
      }
    }
    await sleep(PAUSE_MS, undefined, { signal: adapter.signal });
  }
}

/** Runs a step for all items concurrently. If any fails, throws once all have ended, so that no call is left in flight. */
export async function forAll<T, R>({ signal }: Adapter, items: T[], step: (item: T) => Promise<R>): Promise<R[]> {
  const limit = pLimit(CALLS_AT_ONCE);
  const steps = items.map((item) =>
    limit(() => {
      signal.throwIfAborted();
      return step(item);
    }),
  );
  await Promise.allSettled(steps);
  return Promise.all(steps);
}
