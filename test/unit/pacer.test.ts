import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { governCalls, RefusedKeys, withCallOptions } from '../../activities/aws/calls.js';
import { AwsError } from '../../activities/aws/errors.js';
import { Pacer } from '../../activities/aws/pacer.js';
import { DEFAULT_RATE_LIMITS } from '../../activities/aws/rate-limits.js';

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
    await pacer.takeTokens();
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
    pacer.takeTokens(options).then(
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

test('clusters take turns, however many one of them has queued', async () => {
  const pacer = new Pacer({ burst: 1, perSecond: 1 });
  let served = '';
  const ask = (clusters) =>
    [...clusters].map((cluster) => pacer.takeTokens({ cluster }).then(() => (served += cluster)));
  ask('aaaaaaaa');
  await vi.advanceTimersByTimeAsync(2500);
  ask('bbc');
  await vi.advanceTimersByTimeAsync(10_000);
  expect(served).toBe('aaa' + 'abc' + 'ab' + 'aaa');
});

test('a turn that costs more than the bucket holds is served, and paid for by the next', async () => {
  const pacer = new Pacer({ burst: 10, perSecond: 1 });
  await pacer.takeTokens({ cost: 30 });
  const next = vi.fn();
  void pacer.takeTokens().then(next);
  await vi.advanceTimersByTimeAsync(21_000);
  expect(next).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1000);
  expect(next).toHaveBeenCalled();
});

describe('calls for many instances', () => {
  /** Sends calls through the middleware under AWS's default limits, and notes the second in which each goes. */
  function governed(action, reply = () => ({})) {
    const pacers = Object.fromEntries(
      Object.entries(DEFAULT_RATE_LIMITS).map(([name, limit]) => [name, new Pacer(limit)]),
    );
    const hooks = {
      telemetry: { awsCall: vi.fn() },
      refusedKeys: new RefusedKeys(0),
      pacerFor: (name) => pacers[name],
    };
    const startedAt = performance.now();
    const seconds = [];
    async function next({ input }) {
      seconds[input.index] = Math.floor((performance.now() - startedAt) / 1000);
      return { output: { $metadata: {}, ...reply(input) } };
    }
    const handler = governCalls('ec2', hooks)(next, { commandName: `${action}Command` });
    let index = 0;
    const send = (count, input, cluster = 'a') =>
      Array.from({ length: count }, () =>
        withCallOptions({ cluster }, () => handler({ input: { ...input, index: index++ } })).catch(() => undefined),
      );
    return { send, seconds };
  }

  test('launch a thousand at the pace of calls, and the rest at the pace of instances', async () => {
    const { send, seconds } = governed('RunInstances', () => ({ Instances: Array(100) }));
    send(12, { MaxCount: 100 });
    await vi.advanceTimersByTimeAsync(120_000);
    expect(seconds).toEqual([0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 50, 100]);
  });

  test('terminate a thousand at once, and twenty a second after that', async () => {
    const { send, seconds } = governed('TerminateInstances');
    send(12, { InstanceIds: Array(100) });
    await vi.advanceTimersByTimeAsync(20_000);
    expect(seconds.slice(9)).toEqual([0, 5, 10]);
  });

  const refusing = (code) => () => {
    throw new AwsError('ec2:RunInstances', code, '', { status: 500 });
  };
  test.each([
    ['a partial launch gives back the rest', () => ({ Instances: Array(10) }), 3],
    ['a refusal gives back all', refusing('InsufficientInstanceCapacity'), 3],
    ['a lost reply gives back none', refusing('InternalError'), 50],
  ])('%s', async (_, reply, eleventhAt) => {
    const { send, seconds } = governed('RunInstances', reply);
    send(11, { MaxCount: 100 });
    await vi.advanceTimersByTimeAsync(60_000);
    expect(seconds[10]).toBe(eleventhAt);
  });

  test("do not hold up one machine, whether it is another cluster's or their own", async () => {
    const { send, seconds } = governed('RunInstances', ({ MaxCount }) => ({ Instances: Array(MaxCount) }));
    send(20, { MaxCount: 100 });
    await vi.advanceTimersByTimeAsync(10_000);
    send(1, { MaxCount: 1 }, 'b');
    send(1, { MaxCount: 1 });
    await vi.advanceTimersByTimeAsync(1000);
    expect(seconds.slice(20)).toEqual([10, 10]);
  });
});
