import type { V1Node, V1Pod } from '@kubernetes/client-node';
import type { HookMachine, Machine } from '../contract/schemas/results.js';
import { hasEnded } from '../contract/core/ec2.js';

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
  const launchedAt = machine.launchedAt ? Date.parse(machine.launchedAt) : 0;
  const node =
    nodes.find((one) => instanceIdOf(one) === machine.instanceId) ??
    nodes.find(
      (one) =>
        !instanceIdOf(one) &&
        addressesOf(one).some((address) => own.includes(address)) &&
        lastHeardAt(one) >= launchedAt,
    );
  const known = privateAddressesOf(machine).length > 0 || !node ? privateAddressesOf(machine) : addressesOf(node);
  return { machine, node, addresses: notTakenBy(others.filter(isMaster), known) };
}

function instanceIdOf({ spec }: V1Node): string | undefined {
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

export function isReady(object: V1Node | V1Pod): boolean {
  return readinessOf(object) === 'True';
}
