import type { V1Node } from '@kubernetes/client-node';
import { versionNumbers } from '../contract/spec.js';
import { isReady, lacksNetworkPlugin, nameOf } from './nodes.js';

// Whether a new Node is what was asked for.

/** Taints that say that a Node cannot run pods yet, each with its cause. Any other taint is the user's own. */
const UNFIT_TAINTS: [RegExp, string][] = [
  [/^node\.cloudprovider\.kubernetes\.io\//, 'the cloud controller manager has not initialized it'],
  [/^node\.kubernetes\.io\/(not-ready|unreachable|out-of-service)$/, 'Kubernetes does not count it as ready'],
  [/^node\.kubernetes\.io\/network-unavailable$/, 'its network is not set up'],
  [/^node\.kubernetes\.io\/(disk|memory|pid)-pressure$/, 'it is short of that resource'],
  [/^node\.kubernetes\.io\/unschedulable$/, 'it has been cordoned'],
  [/^readiness\.k8s\.io\//, 'a readiness rule is not met'],
  [/\/agent-not-ready$/, "that driver's agent has not started on it"],
];

/** Why the Node cannot take over from another yet. */
export function obstacleToServing(node: V1Node): string | undefined {
  const cause = lacksNetworkPlugin(node) ? ', because no network plugin runs on it' : '';
  if (!isReady(node)) return `Node ${nameOf(node)} is not Ready${cause}`;
  const keys = (node.spec?.taints ?? []).filter(({ effect }) => effect !== 'PreferNoSchedule').map(({ key }) => key);
  for (const [pattern, why] of UNFIT_TAINTS) {
    const key = keys.find((one) => pattern.test(one));
    if (key) return `Node ${nameOf(node)} still has the taint ${key}, because ${why}`;
  }
  return undefined;
}

/** The kubelet's version, if it is not the one that was asked for. A request with no patch number takes any. */
export function unexpectedKubelet({ status }: V1Node, asked: string): string | undefined {
  const actual = status?.nodeInfo?.kubeletVersion ?? asked;
  const length = /^v?\d+\.\d+\.\d/.test(asked) ? 3 : 2;
  const numbers = (version: string): string => versionNumbers(version).slice(0, length).join('.');
  return numbers(actual) === numbers(asked) ? undefined : actual;
}
