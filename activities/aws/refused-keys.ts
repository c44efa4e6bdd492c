import { LRUCache } from 'lru-cache';
import type { AwsError } from './errors.js';

/** Longer than any pause between two tries, so that all who share a call hear the verdict on it. */
const LONGEST_PAUSE_MS = 15_000;

/**
 * AWS refuses a key that is seconds old just as it refuses a deleted one, or any key in a region that is not enabled.
 * Only time tells them apart, and it is counted here because a wait spans many tries of an activity.
 */
export class RefusedKeys {
  private readonly waits = new LRUCache<string, { since: number; isOver?: boolean }>({ max: 10_000, ttl: 60_000 });

  constructor(private readonly patienceMs: number) {}

  /** The error as it is, or as a denial once `call` has had this answer for too long. */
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
