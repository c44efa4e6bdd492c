import type { Call } from './call.js';

/** An action's name, or a test. */
export type Selector = string | ((call: Call) => boolean);

const matcher = (selector: Selector): ((call: Call) => boolean) =>
  typeof selector === 'string' ? (call: Call) => call.action === selector : selector;

export class CallLog {
  readonly calls: Call[] = [];
  private readonly waiters = new Map<(call: Call) => void, Selector>();

  add(call: Call): void {
    this.calls.push(call);
    for (const [resolve, selector] of this.waiters) {
      if (!matcher(selector)(call)) continue;
      this.waiters.delete(resolve);
      resolve(call);
    }
  }

  count(selector: Selector): number {
    return this.calls.filter(matcher(selector)).length;
  }

  /** Resolves once such a call has arrived, which may be before it is applied. */
  async waitFor(selector: Selector): Promise<Call> {
    return this.calls.find(matcher(selector)) ?? new Promise((resolve) => this.waiters.set(resolve, selector));
  }
}
