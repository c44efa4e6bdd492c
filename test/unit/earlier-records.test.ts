import { expect, test } from 'vitest';
import { inTodaysShapes } from '../../compat/0.3.0/records.js';

const settings = (edition) => ({ replicas: 5, revision: 'r2', edition, alike: ['r1'] });

const poolOf030 = () => ({
  queue: [{ runId: 'holder' }],
  ledger: {
    revision: 7,
    settings: settings('second'),
    lastProven: { settings: settings('first'), source: { runId: 'earlier' } },
    members: ['i-old', 'i-next', 'i-new', 'i-failed', 'i-stopped', 'i-impaired'],
    successors: ['i-next'],
    unchecked: ['i-new'],
    withdrawn: ['i-failed'],
    leaving: ['i-old', 'i-failed'],
    shrunk: ['i-old'],
    impaired: ['i-impaired'],
    unhealthySince: { 'i-stopped': 10, 'i-impaired': 20 },
    addresses: { 'i-old': '10.0.0.1' },
    keptVolumes: { 'i-old': ['vol-1'] },
    gone: { 'i-lost': 30 },
    lost: [{ id: 'i-lost' }],
    launches: [{ token: 't', isUnchecked: true }],
    setback: { count: 2 },
  },
});

test("a pool's record of 0.3.0 keeps all that it knew, and the order of its members", () => {
  const state = inTodaysShapes('pool', poolOf030());
  const today = (generation) => ({ replicas: 5, revision: 'r2', generation, equivalentRevisions: ['r1'] });
  expect(state).toEqual({
    queue: [{ runId: 'holder' }],
    disruptions: [{ instanceId: 'i-impaired', source: 'status', reason: 'impaired', since: 20 }],
    ledger: {
      revision: 7,
      settings: today('second'),
      rollbackTo: { settings: today('first'), source: { runId: 'earlier' } },
      members: {
        'i-old': { isLeaving: true, isCountedOut: true, address: '10.0.0.1', keptVolumeIds: ['vol-1'] },
        'i-next': { stage: 'successor' },
        'i-new': { stage: 'joining' },
        'i-failed': { stage: 'withdrawn', isLeaving: true },
        'i-stopped': { stoppedSince: 10 },
        'i-impaired': {},
      },
      gone: { 'i-lost': 30 },
      lost: [{ id: 'i-lost' }],
      launches: [{ token: 't', awaitsAfterCreate: true }],
      backoff: { count: 2 },
    },
  });
  expect(Object.keys(state.ledger.members)).toEqual(poolOf030().ledger.members);
  expect(inTodaysShapes('pool', structuredClone(state))).toEqual(state);
});

test('a machine and its successor keep the generations that plans have seen', () => {
  const ledger = { machine: { id: 'a', edition: 'updated' }, successor: { id: 'b' } };
  expect(inTodaysShapes('machine', { queue: [], ledger }).ledger).toStrictEqual({
    machine: { id: 'a', generation: 'updated' },
    successor: { id: 'b' },
  });
});
