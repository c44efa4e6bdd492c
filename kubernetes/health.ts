import type { V1Node } from '@kubernetes/client-node';
import type { NodeCondition, NodeReport } from '../contract/schemas/health.js';
import type { Machine } from '../contract/schemas/results.js';
import { type Api, hasCode } from './api.js';
import { instanceIdOf, isReady, lacksNetworkPlugin, nodeFinder, privateAddressesOf } from './nodes.js';

/** The cluster's Nodes, or why they could not be listed. */
export type NodeListing = V1Node[] | { problem: string };

/** What is wrong with the Nodes of the running machines, from one listing. It never throws: no view is no verdict. */
export async function readNodeHealth(api: Api, machines: Machine[], wanted: NodeCondition[]): Promise<NodeReport> {
  return judgeNodes(await readNodes(api), machines, wanted);
}

/** A `problem` quotes no error, so that it reads the same for as long as an outage lasts. */
export function readNodes(api: Api): Promise<NodeListing> {
  return api.listNodes().catch((error: unknown) => {
    const failure = hasCode(error, 401, 403) ? 'refuses to list Nodes' : 'cannot be reached';
    return { problem: `the Kubernetes API at ${api.server} ${failure}` };
  });
}

export function judgeNodes(nodes: NodeListing, machines: Machine[], wanted: NodeCondition[]): NodeReport {
  if ('problem' in nodes) return nodes;
  const running = machines.filter(({ state }) => state === 'running');
  // With no Node Ready the fault is the cluster's, and a successor would fare no better.
  if (running.length > 0 && !nodes.some(isReady))
    return { problem: `no Node is Ready${nodes.some(lacksNetworkPlugin) ? ', because no network plugin runs' : ''}` };

  const findNode = nodeFinder(nodes);
  const allNameTheirInstance = nodes.every(instanceIdOf);
  const report: Required<Omit<NodeReport, 'problem'>> = { conditions: [], missing: [] };
  for (const machine of running) {
    const { instanceId } = machine;
    const addresses = privateAddressesOf(machine);
    const node = findNode(machine, addresses);
    if (node) report.conditions.push(...conditionsOf(node, wanted).map((condition) => ({ instanceId, ...condition })));
    // A large cluster is listed with no addresses, and a Node with no providerID may then be any machine's.
    else if (addresses.length > 0 || allNameTheirInstance) report.missing.push(instanceId);
  }
  return report;
}

function conditionsOf({ status }: V1Node, wanted: NodeCondition[]): NodeCondition[] {
  const statuses = new Map([['Ready', 'Unknown']]);
  for (const condition of status?.conditions ?? []) statuses.set(condition.type, condition.status);
  return wanted.filter((one) => statuses.get(one.type) === one.status).map(({ type, status }) => ({ type, status }));
}
