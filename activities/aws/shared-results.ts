import { LRUCache } from 'lru-cache';
import { onBehalfOfAll } from './calls.js';

/** Runs work once for each key, and shares the result. A failure reaches those already waiting, and is not cached. */
export class SharedResults {
  private readonly results: LRUCache<string, Promise<unknown>>;

  constructor({ max, ttlMs }: { max: number; ttlMs?: number }) {
    this.results = new LRUCache({ max, ttl: ttlMs, ttlAutopurge: ttlMs !== undefined });
  }

  get<T>(keyParts: unknown[], work: () => Promise<T>): Promise<T> {
    const key = JSON.stringify(keyParts);
    const known = this.results.get(key);
    if (known) return known as Promise<T>;
    const result = onBehalfOfAll(work);
    this.results.set(key, result);
    result.catch(() => this.results.peek(key) === result && this.results.delete(key));
    return result;
  }

  forget(keyParts: unknown[]): void {
    this.results.delete(JSON.stringify(keyParts));
  }
}
