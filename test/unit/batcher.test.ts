import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Batcher } from '../../activities/aws/batches.js';
import { until } from '../support/waiting.js';

/** A batcher whose first call is in flight, and ends only when the test says so. */
async function withCallInFlight(gapMs) {
  const calls = [];
  const firstCall = {};
  const firstReply = new Promise((resolve, reject) => Object.assign(firstCall, { resolve, reject }));
  const batcher = new Batcher((keys) => {
    calls.push({ keys, at: performance.now() });
    return calls.length === 1 ? firstReply : Promise.resolve(keys.map((key) => key.toUpperCase()));
  }, gapMs);
  const first = batcher.load('a');
  await until(() => calls.length === 1);
  return { batcher, calls, firstCall, first };
}

test('those who come while a call is slow share the next, which keeps its gap from the reply', async () => {
  const { batcher, calls, firstCall, first } = await withCallInFlight(50);
  const second = batcher.load('b');
  await sleep(100);
  const third = batcher.load('c');
  const repliedAt = performance.now();
  firstCall.resolve(['A']);

  expect(await Promise.all([first, second, third])).toEqual(['A', 'B', 'C']);
  expect(calls.map(({ keys }) => keys)).toEqual([['a'], ['b', 'c']]);
  expect(calls[1].at - repliedAt).toBeGreaterThan(40);
});

test('a call that hangs does not hold up the next for ever', async () => {
  const { batcher } = await withCallInFlight(0);
  expect(await batcher.load('b')).toBe('B');
});

test('a call that fails does not fail the next', async () => {
  const { batcher, firstCall, first } = await withCallInFlight(0);
  const second = batcher.load('b');
  firstCall.reject(new Error('refused'));

  await expect(first).rejects.toThrow('refused');
  expect(await second).toBe('B');
});
