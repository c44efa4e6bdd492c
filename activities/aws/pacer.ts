import type { RateLimit } from './rate-limits.js';

const SLOWEST_SHARE = 1 / 8;
const SHARE_REGAINED_BY_SUCCESS = 1 / 40;
const ONE_THROTTLE_EPISODE_MS = 1000;

/** Calls do not reach AWS evenly spaced, so a little of the burst is kept back. */
const JITTER_ALLOWANCE = 0.5;

interface TokenOptions {
  signal?: AbortSignal;
  urgent?: boolean;
  cluster?: string;
  /** How many tokens to take. */
  cost?: number;
}

interface Waiter {
  lane: string;
  cost: number;
  /** The total of tokens that the waiter's lane will have used after this call. The lowest total goes first. */
  place: number;
  leave: () => void;
}

/**
 * A token bucket with a queue. AWS's limit is shared with other callers, so the rate halves on a throttle and rises a
 * little with each success. The queue is fair: every waiting cluster gets the same share of the tokens.
 */
export class Pacer {
  private readonly capacity: number;
  private readonly queue: Waiter[] = [];
  private placeServed = 0;
  private tokens: number;
  private share = 1;
  private refilledAt = performance.now();
  private slowedAt = -Infinity;
  private timer?: NodeJS.Timeout;

  constructor(private readonly limit: RateLimit) {
    this.tokens = this.capacity = Math.max(1, limit.burst - JITTER_ALLOWANCE);
  }

  async takeTokens({ signal, urgent, cluster, cost = 1 }: TokenOptions = {}): Promise<void> {
    signal?.throwIfAborted();
    // A pool's large calls get their own lane, or single machines of the same cluster would wait behind them all.
    const lane = [cluster, cost > 1].join();
    const ahead = this.queue.findLast((other) => other.lane === lane)?.place ?? 0;
    const place = urgent ? 0 : Math.max(ahead, this.placeServed) + cost;
    await new Promise<void>((resolve) => {
      const withdraw = (): void => {
        waiter.leave();
        this.admit();
      };
      const leave = (): void => {
        this.queue.splice(this.queue.indexOf(waiter), 1);
        signal?.removeEventListener('abort', withdraw);
        resolve();
      };
      const waiter: Waiter = { lane, cost, place, leave };
      signal?.addEventListener('abort', withdraw);
      this.queue.splice(this.queue.findLastIndex((other) => other.place <= place) + 1, 0, waiter);
      this.admit();
    });
    signal?.throwIfAborted();
  }

  giveBack(tokens: number): void {
    this.tokens += tokens;
    this.admit();
  }

  throttled(): void {
    this.refill();
    this.tokens = 0;
    if (performance.now() - this.slowedAt < ONE_THROTTLE_EPISODE_MS) return;
    this.slowedAt = performance.now();
    this.share = Math.max(SLOWEST_SHARE, this.share / 2);
  }

  succeeded(): void {
    this.share = Math.min(1, this.share + SHARE_REGAINED_BY_SUCCESS);
  }

  private get tokensPerMs(): number {
    return (this.limit.perSecond * this.share) / 1000;
  }

  private refill(): void {
    const now = performance.now();
    this.tokens = Math.min(this.capacity, this.tokens + (now - this.refilledAt) * this.tokensPerMs);
    this.refilledAt = now;
  }

  private admit(): void {
    clearTimeout(this.timer);
    this.refill();
    for (let next = this.queue[0]; next; next = this.queue[0]) {
      // A call that costs more than the bucket holds waits for a full bucket, and leaves the count negative.
      const lacking = Math.min(next.cost, this.capacity) - this.tokens;
      if (lacking > 0) {
        this.timer = setTimeout(() => this.admit(), lacking / this.tokensPerMs + 1);
        return;
      }
      this.tokens -= next.cost;
      this.placeServed = Math.max(this.placeServed, next.place);
      next.leave();
    }
  }
}
