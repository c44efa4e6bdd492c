import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { stepToBar, stepToLeave, stepToMakeRoom } from '../../kubernetes/etcd-steps.js';
import { RunningHooks } from '../../kubernetes/running-hooks.js';

/**
 * One letter for each master. A running one is a healthy Voter, a Sick voter, a learNer, a Placeholder, or has no
 * member (-). One that has ended is a Dead voter, a Quitting voter that still answers, or left a learner (n) or a placeholder (p).
 */
function clusterOf(letters: string, mostLearners = 1) {
  const all = [...letters].map((letter, index) => {
    const address = `10.0.0.${index}`;
    const state = letter === 'Q' ? 'shutting-down' : 'Dnp'.includes(letter) ? 'terminated' : 'running';
    const addresses = state === 'terminated' ? [] : [{ type: 'InternalIP', address }];
    const member = { id: `${index}`, name: `m${index}`, peerHosts: [address], alarms: [] };
    return {
      ...{ letter, address },
      machine: { name: `m${index}`, instanceId: `i-${index}`, role: 'control-plane', state, addresses },
      member: { ...member, isLearner: /[np]/i.test(letter), isHealthy: 'VQN'.includes(letter) },
    };
  });
  const membersLike = (pattern) => all.filter(({ letter }) => pattern.test(letter)).map(({ member }) => member);
  return {
    etcd: { members: membersLike(/[^-p]/i), placeholders: membersLike(/p/i), mostLearners },
    masters: all.map(({ machine }) => machine),
    hosts: (index, reason?) => [{ machine: { ...all[index].machine, reason }, addresses: [all[index].address] }],
  };
}

function inWords(step) {
  if (!step) return 'done';
  if (step.kind === 'remove') return `remove ${step.member.id}`;
  if (step.kind === 'bar') return step.mayBeRefused ? 'try to bar' : 'bar';
  return step.patienceMs === 0 ? 'refuse' : 'wait';
}

test.each([
  ['VVVV', 0, 'replaced', 'remove 0'],
  ['VVVD', 0, 'replaced', 'refuse'],
  ['VVVQ', 0, 'replaced', 'refuse'],
  ['VVVS', 0, 'replaced', 'wait'],
  ['VVVVS', 0, 'pruned', 'wait'],
  ['VVVVS', 0, 'deleted', 'remove 0'],
  ['VVVD', 3, 'replaced', 'remove 3'],
  ['-VVD', 3, 'withdrawn', 'remove 3'],
  ['VVDV', 3, 'withdrawn', 'remove 3'],
  ['SVVVS', 0, 'replaced', 'remove 0'],
  ['VVQ', 0, 'deleted', 'wait'],
  ['VN', 1, 'withdrawn', 'remove 1'],
  ['VP', 1, 'withdrawn', 'done'],
])('leaving: of %s, master %i goes as %s: %s', (letters, index, reason, step) => {
  const { etcd, hosts, masters } = clusterOf(letters);
  expect(inWords(stepToLeave(etcd, hosts(index, reason), masters))).toBe(step);
});

test.each([
  ['V-', 1, 'bar'],
  ['VP', 1, 'done'],
  ['VP', 2, 'bar'],
  ['Vp', 1, 'done'],
  ['VVD-', 1, 'try to bar'],
  ['S-', 1, 'bar'],
  ['VN-', 1, 'wait'],
  ['VP-', 1, 'wait'],
  ['Vn-', 1, 'remove 1'],
  ['Vp-', 1, 'remove 1'],
])('barring the last of %s, where etcd takes %i learners: %s', (letters, mostLearners, step) => {
  const { etcd, hosts, masters } = clusterOf(letters, mostLearners);
  expect(inWords(stepToBar(etcd, hosts(letters.length - 1), masters))).toBe(step);
});

test.each([
  ['VVV', [], 'done'],
  ['VVVP', [], 'wait'],
  ['VVVp', [], 'remove 3'],
  ['PVV', [], 'remove 0'],
  ['VVVn', [], 'remove 3'],
  ['VVVN', [], 'wait'],
  ['SVV', [], 'remove 0'],
  ['VVS', [], 'wait'],
  ['-VVD', [], 'remove 3'],
  ['-VVD', ['10.0.0.3'], 'wait'],
])("room for the first one's successor in %s, with Ready Nodes at %j: %s", (letters, ready, step) => {
  const { etcd, hosts, masters } = clusterOf(letters);
  expect(inWords(stepToMakeRoom(etcd, hosts(0), masters, ready))).toBe(step);
});

test("a hook that is stopped has made its last write when the stop returns, and another machine's runs on", async () => {
  const running = new RunningHooks();
  const writes = [];
  const start = (id) =>
    running.run([id], { signal: new AbortController().signal, report: () => undefined }, async ({ signal }) => {
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
      await sleep(10);
      writes.push(id);
    });
  for (const id of ['i-1', 'i-2']) void start(id);
  await running.stop(['i-1']);
  expect(writes).toEqual(['i-1']);
});
