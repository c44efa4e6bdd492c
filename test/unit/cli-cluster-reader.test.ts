import { expect, test, vi } from 'vitest';
import { ClusterReader } from '../../cli/cluster-reader.js';
import { runOne } from '../../cli/run.js';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { fitMachines } from '../../model/reports.js';

vi.mock('../../cli/run.js', () => ({ runOne: vi.fn() }));

test('the masters of a cluster that is too large to list in full are still known', async () => {
  const machines = Array.from({ length: 4000 }, (_, index) => ({
    name: `m${index}`,
    role: index < 3997 ? 'node' : 'control-plane',
    addresses: [],
    providerID: 'x'.repeat(500),
  }));
  vi.mocked(runOne).mockImplementation(async (_session, workflow, { names }) =>
    workflow === 'planCluster'
      ? { changes: machines.map(({ name }) => ({ kind: 'machine', name })) }
      : fitMachines(
          machines.filter(({ name }) => names?.includes(name) ?? true),
          MAX_LIST_BYTES,
        ),
  );
  const listing = await new ClusterReader({}, { name: 'large' }, {}).listing(['m3999']);
  const masters = listing.machines.filter(({ role }) => role === 'control-plane');
  expect(masters.map(({ name }) => name).sort()).toEqual(['m3997', 'm3998', 'm3999']);
});

test('a listing that warns of something else, such as a copy, is whole', async () => {
  const whole = { machines: [{ name: 'm0', role: 'node' }], warnings: ['a copy is left alone'] };
  vi.mocked(runOne).mockResolvedValue(whole);
  expect(await new ClusterReader({}, { name: 'copied' }, {}).listing(['m0'])).toEqual(whole);
});
