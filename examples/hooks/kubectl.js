// Hooks that make a rollout safe for Kubernetes. They have been run against a stand-in for kubectl, not a cluster.
// A hook that throws is tried again, and may in any case run twice.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** afterCreate: returns once each machine has joined the cluster and is Ready. */
export async function waitForNodes({ machines }, { signal } = {}) {
  const nodes = await nodesOf(machines, signal);
  if (nodes.length < machines.length) throw new Error(`${nodes.length} of ${machines.length} nodes have joined`);
  await kubectl(['wait', '--for=condition=Ready', '--timeout=2m', ...nodes.map((node) => `node/${node}`)], signal);
}

/** beforeDelete: moves the pods away. A machine that never joined has none. */
export async function drainNodes({ machines }, { signal } = {}) {
  const nodes = await nodesOf(machines, signal);
  if (nodes.length === 0) return;
  await kubectl(['drain', '--ignore-daemonsets', '--delete-emptydir-data', '--timeout=5m', ...nodes], signal);
}

/** By providerID, because a machine and its successor have the same name. */
async function nodesOf(machines, signal) {
  const wanted = new Set(machines.map(({ providerID }) => providerID));
  const { items } = JSON.parse(await kubectl(['get', 'nodes', '--output=json'], signal));
  return items.filter(({ spec }) => wanted.has(spec.providerID)).map(({ metadata }) => metadata.name);
}

async function kubectl(args, signal) {
  return (await promisify(execFile)('kubectl', args, { signal, maxBuffer: Infinity })).stdout;
}
