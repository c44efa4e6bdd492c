import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Pacer } from '../../activities/aws/pacer.js';

const LIMIT = { burst: 5, perSecond: 2 };

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** AWS's side: one bucket for all callers. */
function awsBucket() {
  let [tokens, at] = [LIMIT.burst, performance.now()];
  const tally = { allowed: 0, throttled: 0 };
  const call = () => {
    tokens = Math.min(LIMIT.burst, tokens + ((performance.now() - at) * LIMIT.perSecond) / 1000);
    at = performance.now();
    const isAllowed = tokens >= 1;
    if (isAllowed) tokens--;
    tally[isAllowed ? 'allowed' : 'throttled']++;
    return isAllowed;
  };
  return { tally, call };
}

async function callForEver(pacer, aws) {
  for (;;) {
    await pacer.takeTurn();
    pacer[aws.call() ? 'succeeded' : 'throttled']();
  }
}

test('one worker uses the whole limit and is never throttled', async () => {
  const aws = awsBucket();
  void callForEver(new Pacer(LIMIT), aws);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(aws.tally).toEqual({ allowed: 124, throttled: 0 });
});

test('four workers settle on shares of one limit', async () => {
  const aws = awsBucket();
  for (let workers = 0; workers < 4; workers++) void callForEver(new Pacer(LIMIT), aws);
  await vi.advanceTimersByTimeAsync(600_000);

  expect(aws.tally.allowed).toBeGreaterThan(0.9 * 1200);
  // At their full rate, three calls in four would be refused.
  expect(aws.tally.throttled).toBeLessThan(0.15 * aws.tally.allowed);
});

test('an urgent call goes first, and one that is withdrawn takes no turn', async () => {
  const pacer = new Pacer({ burst: 1, perSecond: 1 });
  const served = [];
  const withdrawn = new AbortController();
  const ask = (name, options) =>
    pacer.takeTurn(options).then(
      () => served.push(name),
      () => undefined,
    );
  void Promise.all([
    ask('first'),
    ask('withdrawn', { signal: withdrawn.signal }),
    ask('last'),
    ask('urgent', { urgent: true }),
  ]);
  withdrawn.abort();

  await vi.advanceTimersByTimeAsync(2100);
  expect(served).toEqual(['first', 'urgent', 'last']);
});
