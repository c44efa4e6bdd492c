import { ApiException } from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { readNodeHealth } from '../../kubernetes/health.js';

const NOT_READY = ['False', 'Unknown'].map((status) => ({ type: 'Ready', status }));
const at = (address) => [{ type: 'InternalIP', address }];
const machine = (n, more = {}) => ({
  name: `m-${n}`,
  instanceId: `i-${n}`,
  state: 'running',
  addresses: at(`10.0.0.${n}`),
  launchedAt: new Date(1000).toISOString(),
  ...more,
});
const ready = (status, more = {}) => ({ type: 'Ready', status, lastHeartbeatTime: new Date(2000), ...more });
const node = (n, ...conditions) => ({
  spec: { providerID: `aws:///a/i-${n}` },
  status: { conditions, addresses: at(`10.0.0.${n}`) },
});
const unnamed = (...given) => ({ ...node(...given), spec: {} });
const read = (nodes, machines, wanted = NOT_READY) =>
  readNodeHealth({ listNodes: () => Promise.resolve(nodes) }, machines, wanted);
const has = (status, type = 'Ready') => ({ conditions: [{ instanceId: 'i-2', type, status }], missing: [] });
const [FINE, MISSING] = [[], ['i-2']].map((missing) => ({ conditions: [], missing }));
const OLD = { lastHeartbeatTime: new Date(0) };

test.each([
  ['is Ready', [node(2, ready('True'))], {}, FINE],
  ['is not Ready', [node(2, ready('False'))], {}, has('False')],
  ['has no Ready condition', [node(2)], {}, has('Unknown')],
  ['is known by its address', [unnamed(2, ready('Unknown'))], {}, has('Unknown')],
  ['has registered again', [node(2, ready('Unknown', OLD)), node(2, ready('True'))], {}, FINE],
  ['never came', [], {}, MISSING],
  ["is its address's earlier owner's", [unnamed(2, ready('Unknown', OLD))], {}, MISSING],
  ["is another instance's, at its address", [node(3, ready('False'))], { addresses: at('10.0.0.3') }, MISSING],
  ['cannot be told from the others', [unnamed(2, ready('True'))], { addresses: [] }, FINE],
  ['never came, and all others name their instance', [], { addresses: [] }, MISSING],
  ['is yet to come', [], { state: 'pending' }, FINE],
  ['has stopped with its instance', [node(2, ready('Unknown'))], { state: 'stopped' }, FINE],
])('a machine whose Node %s', async (_, nodes, more, report) => {
  expect(await read([node(1, ready('True')), ...nodes], [machine(1), machine(2, more)])).toEqual(report);
});

test('only the conditions that are wanted are reported, and one that a Node lacks is healthy', async () => {
  const nodes = [node(1, ready('True')), node(2, ready('False'), { type: 'KernelDeadlock', status: 'True' })];
  const wanted = ['True', 'Unknown'].map((status) => ({ type: 'KernelDeadlock', status, timeout: '1m' }));
  expect(await read(nodes, [machine(1), machine(2)], wanted)).toEqual(has('True', 'KernelDeadlock'));
});

test.each([
  [[], 'no Node is Ready'],
  [[node(1, ready('Unknown'))], 'no Node is Ready'],
  [
    [node(1, ready('False', { message: 'NetworkReady=false reason:NetworkPluginNotReady' }))],
    'no Node is Ready, because no network plugin runs',
  ],
])('with no Node Ready there is no verdict: %#', async (nodes, problem) => {
  expect(await read(nodes, [machine(1), machine(2)])).toEqual({ problem });
});

test('a cluster with no machine and no Node has no problem', async () => {
  expect(await read([], [])).toEqual(FINE);
});

test.each([
  [new Error('ECONNRESET'), 'cannot be reached'],
  [new ApiException(500, '', '{"message":"etcdserver: no leader"}', {}), 'cannot be reached'],
  [new ApiException(403, '', '', {}), 'refuses to list Nodes'],
])('with no listing there is no verdict: %#', async (error, failure) => {
  const api = { server: 'https://api', listNodes: () => Promise.reject(error) };
  expect(await readNodeHealth(api, [machine(1)], NOT_READY)).toEqual({
    problem: `the Kubernetes API at https://api ${failure}`,
  });
});
