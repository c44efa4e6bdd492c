import type { RateLimit } from './rate-limits.js';

const SLOWEST_SHARE = 1 / 8;
const SHARE_REGAINED_BY_SUCCESS = 1 / 40;
const ONE_THROTTLE_EPISODE_MS = 1000;

/** Calls do not reach AWS evenly spaced, so a little of the burst is kept back. */
const JITTER_ALLOWANCE = 0.5;

/**
 * A token bucket with a queue. Others share AWS's limit, so the rate halves on a throttle and creeps back with each
 * success; several workers that do this settle on a share each.
 */
export class Pacer {
  private readonly capacity: number;
  private readonly queue: (() => void)[] = [];
  private tokens: number;
  private share = 1;
  private refilledAt = performance.now();
  private slowedAt = -Infinity;
  private timer?: NodeJS.Timeout;

  constructor(private readonly limit: RateLimit) {
    this.tokens = this.capacity = Math.max(1, limit.burst - JITTER_ALLOWANCE);
  }

  async takeTurn({ signal, urgent }: { signal?: AbortSignal; urgent?: boolean } = {}): Promise<void> {
    signal?.throwIfAborted();
    await new Promise<void>((resolve) => {
      const leave = (): void => {
        this.queue.splice(this.queue.indexOf(leave), 1);
        signal?.removeEventListener('abort', leave);
        resolve();
      };
      signal?.addEventListener('abort', leave);
      this.queue[urgent ? 'unshift' : 'push'](leave);
      this.admit();
    });
    signal?.throwIfAborted();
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
    for (; this.tokens >= 1 && this.queue[0]; this.tokens--) this.queue[0]();
    if (this.queue.length > 0) this.timer = setTimeout(() => this.admit(), (1 - this.tokens) / this.tokensPerMs + 1);
  }
}
