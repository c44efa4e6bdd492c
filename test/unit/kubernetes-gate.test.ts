import { expect, test } from 'vitest';
import { obstacleToServing, unexpectedKubelet } from '../../kubernetes/gate.js';

test.each([
  ['node.cloudprovider.kubernetes.io/uninitialized', 'NoSchedule', /cloud controller/],
  ['node.kubernetes.io/not-ready', 'NoExecute', /not count it as ready/],
  ['node.kubernetes.io/network-unavailable', 'NoSchedule', /network/],
  ['node.kubernetes.io/disk-pressure', 'NoSchedule', /disk-pressure/],
  ['ebs.csi.aws.com/agent-not-ready', 'NoExecute', /ebs\.csi.*agent/],
  ['readiness.k8s.io/gpu', 'NoSchedule', /readiness rule/],
  ['readiness.k8s.io/gpu', 'PreferNoSchedule', /^passes$/],
  ['node-role.kubernetes.io/control-plane', 'NoSchedule', /^passes$/],
  ['node.kubernetes.io/lifecycle', 'NoSchedule', /^passes$/],
  ['example.com/gpu', 'NoSchedule', /^passes$/],
])('a Ready Node with the taint %s:%s', (key, effect, outcome) => {
  const node = { spec: { taints: [{ key, effect }] }, status: { conditions: [{ type: 'Ready', status: 'True' }] } };
  expect(obstacleToServing(node) ?? 'passes').toMatch(outcome);
});

test.each([
  ['v1.34.3', 'v1.33.4', true],
  ['v1.33.5', 'v1.33.4', true],
  ['1.33', 'v1.33.4', false],
  ['v1.33.4', 'v1.33.4-eks-113cf36', false],
])('%s was asked for, and the kubelet %s is reported: %s', (asked, kubeletVersion, isReported) => {
  expect(unexpectedKubelet({ status: { nodeInfo: { kubeletVersion } } }, asked) !== undefined).toBe(isReported);
});
