import type { V1Node } from '@kubernetes/client-node';
import { hasEnded } from '../contract/core/ec2.js';
import type { HookMachine, Machine } from '../contract/schemas/results.js';
import type { Adapter } from './adapter.js';
import { type ClusterConfiguration, readKubeadmConfig } from './kubeadm.js';
import { type Host, hostOf, isMaster, isUp } from './nodes.js';

/** The cluster as it was read at one moment. */
export interface View {
  nodes: V1Node[];
  /** The machines that the hook was called for. */
  hosts: Host[];
  /** The masters that the engine lists. Empty unless the engine was asked. */
  masters: Machine[];
  /** Read only if the engine was asked, or a host is a master. */
  kubeadm?: ClusterConfiguration;
}

/** The engine is always asked about a machine that is not up, since another may have taken its address. */
export async function readView(
  adapter: Adapter,
  machines: HookMachine[],
  { asksEngine = machines.some(isMaster) } = {},
): Promise<View> {
  const listed = asksEngine || !machines.every(isUp) ? await adapter.machines() : [];
  const nodes = await adapter.api.listNodes({ isUrgent: !adapter.isWaiting });
  return {
    nodes,
    hosts: machines.map((machine) => hostOf(asListed(machine, listed), nodes, listed)),
    masters: listed.filter(isMaster),
    kubeadm: asksEngine || machines.some(isMaster) ? await readKubeadmConfig(adapter.api) : undefined,
  };
}

/** A hook's input does not change, though its instance may since have got an address, or ended. */
function asListed(machine: HookMachine, listed: Machine[]): HookMachine {
  const now = listed.find(({ instanceId }) => instanceId === machine.instanceId);
  if (!now || hasEnded(machine.state)) return machine;
  return { ...machine, state: now.state, addresses: now.addresses.length > 0 ? now.addresses : machine.addresses };
}
