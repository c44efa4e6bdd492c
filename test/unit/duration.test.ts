import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, milliseconds, parseDuration } from '../../contract/core/duration.js';

const UNIT_NS = {
  ns: 1n,
  us: 1000n,
  µs: 1000n,
  μs: 1000n,
  ms: 10n ** 6n,
  s: 10n ** 9n,
  m: 60n * 10n ** 9n,
  h: 3600n * 10n ** 9n,
};

/** Go's grammar, read a character at a time and summed in nanoseconds. */
function readAsGo(text: string): number | undefined {
  const rest = [...text];
  const take = (isWanted) =>
    rest
      .splice(
        0,
        [...rest, undefined].findIndex((c) => !c || !isWanted(c)),
      )
      .join('');
  const isDigit = (c) => c >= '0' && c <= '9';
  if (rest[0] === '+') rest.shift();
  if (rest.join('') === '0') return 0;
  let ns = 0n;
  do {
    const whole = take(isDigit);
    const fraction = rest[0] === '.' && rest.shift() ? take(isDigit) : '';
    const unit = UNIT_NS[take((c) => c !== '.' && !isDigit(c))];
    if (!unit || whole + fraction === '') return undefined;
    ns += (BigInt(whole + fraction) * unit) / 10n ** BigInt(fraction.length);
  } while (rest.length > 0);
  return Number(ns) / 1e6;
}

test.each([
  ['0', 0],
  ['90s', 90_000],
  ['1h0m0s', 3_600_000],
  ['+5m', 300_000],
  ['1.5h', 5_400_000],
  ['.5s', 500],
  ['1.m', 60_000],
  ['30s1m', 90_000],
  ['1m500ms', 60_500],
  ['2000µs', 2],
])('%s is %d ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test.each(['', '5', '00', 's', '.s', '1d', '1H', '1 h', ' 1h', '1h\n', '-5s', '1e3s', '1h+5m', '1..5s', '٣s'])(
  '%j is not a duration',
  (text) => {
    expect(parseDuration(text)).toBeUndefined();
    expect(() => milliseconds(text)).toThrow('is not a duration');
  },
);

test("any text is read as Go's grammar reads it, but for a minus sign", () => {
  const number = fc.stringMatching(/^\d{0,3}(\.\d{0,3})?$/);
  const unit = fc.oneof(
    { weight: 9, arbitrary: fc.constantFrom(...Object.keys(UNIT_NS)) },
    fc.constantFrom('', 'd', ' ', '+', '-', 'S', '.'),
  );
  const terms = fc.array(fc.tuple(number, unit), { maxLength: 3 });
  const text = fc.tuple(fc.constantFrom('', '', '+', '-'), terms).map((parts) => parts.flat(2).join(''));
  const verdicts = new Set();
  fc.assert(
    fc.property(text, (given) => {
      const expected = readAsGo(given);
      verdicts.add(typeof expected);
      if (expected === undefined) expect(parseDuration(given)).toBeUndefined();
      else expect(Math.abs(parseDuration(given) - expected)).toBeLessThan(0.501);
    }),
    { numRuns: 2000 },
  );
  expect(verdicts).toEqual(new Set(['number', 'undefined']));
});

test('a formatted duration reads back the same', () => {
  fc.assert(fc.property(fc.nat(), (ms) => parseDuration(formatDuration(ms)) === ms));
  expect([0, 1500, 59_999.6, 5_400_000].map(formatDuration)).toEqual(['0s', '1.5s', '1m', '1h30m']);
});
