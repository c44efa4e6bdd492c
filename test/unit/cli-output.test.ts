import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { planLines } from '../../cli/output/plan.js';
import { printData } from '../../cli/output/results.js';
import { age } from '../../cli/output/terminal.js';

test.each([
  'no',
  '1:30',
  '012345678901',
  '1e3',
  'a\nb',
  'a\tb',
  '\x1b[2J',
  'a\x9bb',
  'a\u202eb',
  'a\u2028b',
  '\\u202e',
])('YAML gives back %j as it was, in either version, with nothing that drives a terminal', (text) => {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  printData({ [text]: text, absent: undefined }, { output: 'yaml' });
  const printed = write.mock.calls.join('');
  for (const version of ['1.1', '1.2']) expect(parse(printed, { version })).toStrictEqual({ [text]: text });
  expect(printed).toMatch(/^[ -~\n]*$/);
});

test('a plan tells an absent value from an empty one, and says when the old instance goes first', () => {
  const fields = [
    { path: 'a', to: '' },
    { path: 'b', from: ['sg-1'] },
    { path: 'c', from: false, to: 0 },
  ];
  expect(
    planLines([
      { kind: 'pool', name: 'same', action: 'none', fields: [] },
      { kind: 'machine', name: 'm', action: 'replace', fields, deletesFirst: true },
    ]),
  ).toEqual([
    '-/+ replace machine m',
    expect.stringContaining('The old instance goes first'),
    '    a:  (none) -> ""',
    '    b:  ["sg-1"] -> (none)',
    '    c:  false -> 0',
    '',
    'Plan: 1 to replace, 1 unchanged.',
  ]);
});

test.each([
  [-5, '0s'],
  [119, '119s'],
  [120, '2m'],
  [7200, '2h'],
  [47 * 3600, '47h'],
  [400 * 86_400, '400d'],
])('%d seconds ago is %s', (seconds, shown) => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  expect(age(new Date(Date.now() - seconds * 1000))).toBe(shown);
});
