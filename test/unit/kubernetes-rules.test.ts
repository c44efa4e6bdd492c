import { describe, expect, test } from 'vitest';
import {
  inLeavingOrder,
  lostQuorum,
  memberAt,
  obstacleToJoining,
  obstacleToLeaving,
} from '../../kubernetes/etcd-rules.js';
import { obstacleToVersion } from '../../kubernetes/etcd-versions.js';
import { etcdKindOf } from '../../kubernetes/masters.js';
import { hostOf } from '../../kubernetes/nodes.js';

/** One letter for each member: Leader, healthy Voter, Dead voter, or learner (N). */
const membersOf = (letters: string, more = {}) =>
  [...letters].map((letter, index) => ({
    ...{ id: `${index}`, name: `m${index}`, peerHosts: [`10.0.0.${index}`], alarms: [], version: '3.5.21' },
    ...{ isLeader: letter === 'L', isLearner: letter === 'N', isHealthy: letter !== 'D', ...more },
  }));

describe('etcd', () => {
  test.each([
    ['L', [0], false],
    ['LV', [0], true],
    ['LN', [0], false],
    ['LN', [1], true],
    ['LVD', [2], true],
    ['LVD', [1], false],
    ['LVVD', [0], true],
    ['LVVDD', [3], true],
    ['LVVDD', [0], false],
    ['LVV', [0, 1], true],
    ['LVD', [0, 1], false],
  ])('of %s, members %j may leave: %s', (letters, leaving, may) => {
    const members = membersOf(letters);
    expect(
      obstacleToLeaving(
        members,
        leaving.map((index) => members[index]),
      ) === undefined,
    ).toBe(may);
  });

  test('the dead leave first, and the leader last', () => {
    expect(inLeavingOrder(membersOf('LVD')).map(({ name }) => name)).toEqual(['m2', 'm1', 'm0']);
  });

  test.each([
    [membersOf('LVV'), undefined],
    [membersOf('LN'), expect.stringMatching(/m1 .* still a learner/)],
    [membersOf('LVD'), expect.stringMatching(/m2 .* not healthy/)],
    [membersOf('L', { alarms: ['NOSPACE'] }), expect.stringContaining('NOSPACE')],
  ])('joining, case %#', (members, obstacle) => {
    expect(obstacleToJoining(members)).toEqual(obstacle);
  });

  test('a member that has not started is found by its peer URL', () => {
    expect(memberAt(membersOf('LN', { name: '' }), ['10.0.0.1']).id).toBe('1');
  });

  test.each([
    ['3.5.16', 'v1.34.3', undefined, false],
    ['3.5.25', 'v1.34.3', undefined, false],
    ['3.5.26', 'v1.34.3', undefined, true],
    ['3.6.4', 'v1.35.0', undefined, true],
    ['3.5.16', 'v1.33.9', undefined, true],
    ['3.5.16', 'v1.34.3', '3.5.26-0', true],
    ['3.5.16', 'v1.33.4', '3.6.4-0', false],
    ['3.6.8', 'v1.37.0', undefined, false],
    ['3.6.11', 'v1.37.0', undefined, true],
    ['3.6.8', 'v1.37.0', '3.6.11-0', true],
    ['3.5.26', 'v1.37.0', undefined, false],
    ['3.6.4', 'v1.34.3', '3.5.26-0', false],
    ['3.6.4', 'v1.33.4', undefined, false],
    ['3.8.1', 'v1.41.0', undefined, true],
    ['3.7.1', 'v1.41.0', '3.9.0-0', false],
  ])('%s may be joined by a master of %s, with the tag %s pinned: %s', (version, kubernetes, pinned, may) => {
    expect(obstacleToVersion(membersOf('LVV', { version }), kubernetes, pinned) === undefined).toBe(may);
  });

  test.each([
    [['running', 'running', 'terminated'], false],
    [['running', 'stopped', 'terminated'], true],
    [['running', 'terminated'], true],
    [[], false],
  ])('masters that are %j have lost their quorum: %s', (states, isLost) => {
    const machines = states.map((state, index) => ({
      name: `m${index}`,
      instanceId: `i-${index}`,
      role: 'control-plane',
      state,
    }));
    expect(lostQuorum(machines) !== undefined).toBe(isLost);
  });

  const server = (kubeletVersion, ...roles) => ({
    metadata: { labels: Object.fromEntries(roles.map((role) => [`node-role.kubernetes.io/${role}`, 'true'])) },
    status: { nodeInfo: { kubeletVersion } },
  });
  test.each([
    ['kubeadm', { kubeadm: {}, nodes: [] }, 'stacked'],
    ['kubeadm with external etcd', { kubeadm: { etcd: { external: {} } }, nodes: [] }, 'elsewhere'],
    ['k3s with a database', { nodes: Array(2).fill(server('v1.33.4+k3s1', 'control-plane')) }, 'elsewhere'],
    ['k3s on SQLite', { nodes: [server('v1.33.4+k3s1', 'control-plane')] }, 'unknown'],
    ['RKE2', { nodes: Array(3).fill(server('v1.33.4+rke2r1', 'control-plane', 'etcd')) }, 'unknown'],
    ['Talos', { nodes: Array(3).fill(server('v1.33.4', 'control-plane')) }, 'unknown'],
  ])('of %s', (_, view, kind) => {
    expect(etcdKindOf(view)).toBe(kind);
  });
});

describe("a machine's Node", () => {
  const addresses = [{ type: 'InternalIP', address: '10.0.0.5' }];
  const machine = { instanceId: 'i-1', state: 'running', addresses, launchedAt: '2030-01-02T00:00:00Z' };
  const node = (providerID, heardAt) => ({
    spec: { providerID },
    status: { addresses, conditions: [{ type: 'Ready', lastHeartbeatTime: new Date(heardAt) }] },
  });

  test.each([
    ['has its providerID', node('aws:///us-east-1a/i-1', '2030-01-01'), true],
    ["has its address, and another's providerID", node('aws:///us-east-1a/i-2', '2030-01-03'), false],
    ['has its address, and was heard of since the launch', node(undefined, '2030-01-03'), true],
    ["has its address, and k3s's own providerID", node('k3s://a', '2030-01-03'), true],
    ['had its address before the launch', node(undefined, '2030-01-01'), false],
  ])('one that %s', (_, candidate, isIts) => {
    expect(hostOf(machine, [candidate]).node).toBe(isIts ? candidate : undefined);
  });

  test("a lost machine has neither the Node nor the etcd member of its address's next owner", () => {
    const next = { ...machine, instanceId: 'i-2', role: 'control-plane' };
    expect(hostOf({ ...machine, state: 'terminated' }, [node(undefined, '2030-01-03')], [next])).toMatchObject({
      node: undefined,
      addresses: [],
    });
  });

  test('a lost master keeps its etcd member when a worker, which runs no etcd, takes its address', () => {
    const worker = { ...machine, instanceId: 'i-2', role: 'node' };
    expect(hostOf({ ...machine, state: 'terminated' }, [node(undefined, '2030-01-03')], [worker])).toMatchObject({
      node: undefined,
      addresses: ['10.0.0.5'],
    });
  });
});
