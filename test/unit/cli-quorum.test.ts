import { expect, test } from 'vitest';
import { threatToControlPlane } from '../../cli/quorum.js';

/** `a b:stopped c:running:deleting` is three masters. A name that repeats has two instances, and `n` is a node. */
const listing = (words: string) =>
  words.split(' ').map((word, index) => {
    const [name, state = 'running', phase] = word.split(':');
    const instanceId = state === 'waiting' ? '' : `i-${index}`;
    return { name, state, phase, instanceId, role: name === 'n' ? 'node' : 'control-plane' };
  });

const HALF = 'a:running:replacing a:running:replacing';

test.each([
  ['a b c', 'a'],
  ['a b c d e', 'a b'],
  ['a b c d e:terminated', 'a'],
  ['a n', 'n'],
  ['a b', 'absent'],
  ['a b c:terminated', 'c'],
  ['a b:terminated c:shutting-down', 'b c'],
  ['a:terminated', 'a'],
  ['a b c:stopped', 'c'],
  ['a b:stopped c:stopped', 'c'],
  ['a b:waiting:preparing', 'b'],
  [`${HALF} b c`, 'b'],
  ['x-bootstrap a', 'x-bootstrap'],
  ['bootstrap a b c:terminated', 'bootstrap'],
  ['x-bootstrap a b c', 'x-bootstrap a'],
])('of %s, %s may go', (machines, names) => {
  expect(threatToControlPlane(listing(machines), names.split(' '), [])).toBeUndefined();
});

test.each([
  ['a b c', 'a b', '1 of 3'],
  ['a b', 'a', '1 of 2'],
  ['a b c:terminated', 'a', '1 of 3'],
  ['a b c:terminated', 'a c', '1 of 3'],
  ['a b c:stopped', 'a', '1 of 3'],
  ['a b c:pending', 'a', '1 of 3'],
  ['a b c:running:deleting', 'a', '1 of 3'],
  ['a b c:running:starting', 'a', '1 of 3'],
  ['a b c:waiting:preparing', 'a', '1 of 2'],
  ['a b:stopped', 'b', '1 of 2'],
  [`${HALF} b c`, 'a', '2 of 4'],
  [`${HALF} b`, 'b', '1 of 2'],
  ['a:stopped:replacing a:running:replacing b c', 'b', '1 of 3'],
  ['x-bootstrap a', 'a', '0 of 1'],
  ['x-bootstrap a b', 'a', '1 of 2'],
  ['x-bootstrap a b:terminated', 'x-bootstrap', '1 of 2'],
  ['x-bootstrap y-bootstrap a', 'x-bootstrap y-bootstrap', '1 of 3'],
  ['a n', 'a', 'no master'],
  [HALF, 'a', 'no master'],
  ['a:stopped b:stopped c:stopped', 'a b c', 'no master'],
  ['x-bootstrap n', 'x-bootstrap', 'no master'],
  ['x-bootstrap a', 'x-bootstrap a', 'no master'],
])('of %s, the loss of %s leaves %s', (machines, names, left) => {
  expect(threatToControlPlane(listing(machines), names.split(' '), [])).toContain(left);
});
