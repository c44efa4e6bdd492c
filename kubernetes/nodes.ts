import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { hasEnded } from '../contract/core/ec2.js';
import type { HookMachine, Machine } from '../contract/schemas/results.js';

// Matches Nodes to machines. Names and addresses are reused, so neither alone proves a match.

/** A machine and its Node, if it has one. */
export interface Host {
  machine: HookMachine;
  node?: V1Node;
  /** Where its etcd member would be: the private addresses that no other live master has since taken. */
  addresses: string[];
}

export function isMaster({ role }: Machine): boolean {
  return role === 'control-plane';
}

export function isUp({ state }: Machine): boolean {
  return state === 'running' || state === 'pending';
}

export function privateAddressesOf({ addresses }: Pick<Machine, 'addresses'>): string[] {
  return addresses.filter(({ type }) => type === 'InternalIP').map(({ address }) => address);
}

/** Finds a machine's Node. `live` are the cluster's instances, which may have taken an ended machine's address. */
export function hostOf(machine: HookMachine, nodes: V1Node[], live: Machine[] = []): Host {
  const others = live.filter(({ instanceId, state }) => instanceId !== machine.instanceId && !hasEnded(state));
  const notTakenBy = (machines: Machine[], addresses: string[]): string[] =>
    addresses.filter((address) => !machines.some((other) => privateAddressesOf(other).includes(address)));
  const own = notTakenBy(others, privateAddressesOf(machine));
  const node = nodeFinder(nodes)(machine, own);
  const known = privateAddressesOf(machine).length > 0 || !node ? privateAddressesOf(machine) : addressesOf(node);
  return { machine, node, addresses: notTakenBy(others.filter(isMaster), known) };
}

/** Indexes the Nodes by instance, and those that name no instance by address. Of two, the last heard of wins. */
export function nodeFinder(nodes: V1Node[]): (machine: Machine, addresses: string[]) => V1Node | undefined {
  const index = new Map<string, V1Node>();
  for (const node of nodes) {
    const instanceId = instanceIdOf(node);
    for (const key of instanceId ? [instanceId] : addressesOf(node))
      if (lastHeardAt(node) >= lastHeardAt(index.get(key) ?? node)) index.set(key, node);
  }
  return ({ instanceId, launchedAt }, addresses) =>
    index.get(instanceId) ??
    addresses
      .flatMap((address) => index.get(address) ?? [])
      .find((node) => !launchedAt || lastHeardAt(node) >= Date.parse(launchedAt));
}

export function instanceIdOf({ spec }: V1Node): string | undefined {
  return /^aws:\/\/.*\/(i-\w+)$/.exec(spec?.providerID ?? '')?.[1];
}

export function addressesOf({ status }: V1Node): string[] {
  return privateAddressesOf({ addresses: status?.addresses ?? [] });
}

/** A Node that was last heard of before the launch belongs to the address's earlier owner. */
function lastHeardAt({ status, metadata }: V1Node): number {
  const heartbeat = status?.conditions?.find(({ type }) => type === 'Ready')?.lastHeartbeatTime;
  return (heartbeat ?? metadata?.creationTimestamp)?.getTime() ?? 0;
}

export function nameOf({ metadata }: V1Node | V1Pod): string {
  return metadata?.name ?? '';
}

/** `True`, `False`, or `Unknown` for a node that has stopped reporting. */
export function readinessOf({ status }: V1Node | V1Pod): string {
  return status?.conditions?.find(({ type }) => type === 'Ready')?.status ?? 'False';
}

export function lacksNetworkPlugin({ status }: V1Node): boolean {
  return status?.conditions?.find(({ type }) => type === 'Ready')?.message?.includes('NetworkPluginNotReady') ?? false;
}

export function isReady(object: V1Node | V1Pod): boolean {
  return readinessOf(object) === 'True';
}
