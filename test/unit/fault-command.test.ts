import { expect, test } from 'vitest';
import { faultFlags, faultOf } from '../../cli/faults.js';

test.each([
  [['constructor'], {}, 'is no fault. Use one of no-capacity, deny'],
  [['deny'], {}, 'Write it as: millwright fault deny <calls> [--times <count>]'],
  [['outage'], { times: 1 }, 'Write it as: millwright fault outage'],
  [['throttle', 'ec2:*'], { times: 0 }, '--times must be at least 1'],
])('fault %j with %j is refused', (words, flags, message) => {
  expect(() => faultOf({ words, flags })).toThrow(message);
});

test.each([
  ['--zone', 'us-west-2-lax-1a', 'us-east-1'],
  ['--instance-type', 'm7i-flex.large', 'm6i'],
])('%s takes %s, and not %s, which would strike nothing', (name, good, bad) => {
  const { parseArg } = faultFlags.find(({ long }) => long === name);
  expect(parseArg(good, undefined)).toBe(good);
  expect(() => parseArg(bad, undefined)).toThrow('such as');
});
