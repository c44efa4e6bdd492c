import { expect, test } from 'vitest';
import { MAX_REQUEST_BYTES } from '../../contract/core/limits.js';
import { abridge } from '../../model/reports.js';

const reason = `ssm:DeleteParameters: AccessDeniedException (${'x'.repeat(400)})`;
const entriesOf = (machine) => [
  { kind: 'instance', id: 'i-0123456789abcdef0', machine, outcome: 'deleted' },
  ...[0, 1, 2, 3].map((chunk) => ({
    kind: 'parameter',
    id: `/cluster.x-k8s.io/millwright/prod-x7k2p/${machine}/0my31anm1b635ad78ac920a80/${chunk}`,
    machine,
    outcome: 'left-behind',
    reason,
  })),
];

test('a report on a thousand refused machines fits in a payload, and still names each machine and the code', () => {
  const entries = Array.from({ length: 1000 }, (_, n) => entriesOf(`prod-x7k2p-worker-us-east-1a-${n}`)).flat();
  const left = abridge(entries).filter(({ outcome }) => outcome === 'left-behind');

  expect(JSON.stringify(entries).length).toBeGreaterThan(MAX_REQUEST_BYTES);
  expect(JSON.stringify(abridge(entries)).length).toBeLessThan(MAX_REQUEST_BYTES / 2);
  expect(new Set(left.map(({ machine }) => machine)).size).toBe(1000);
  expect(left.filter((entry) => !entry.reason.includes('AccessDeniedException'))).toEqual([]);
});

test('a short report is left whole', () => {
  const entries = ['a', 'b'].flatMap(entriesOf);
  expect(abridge(entries)).toEqual(entries);
});
