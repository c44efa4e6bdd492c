import type { Machine } from '../contract/schemas/results.js';
import type { Tags } from '../contract/tags.js';
import type { MachineFacts } from './tags.js';

export interface InstanceView {
  id: string;
  state: string;
  stateReason?: { code: string; message: string };
  zone: string;
  instanceType: string;
  launchedAt: number;
  primaryInterfaceId?: string;
  hasManyInterfaces: boolean;
  addresses: Machine['addresses'];
  tags: Tags;
  /** Absent if the engine does not own the instance. */
  facts?: MachineFacts;
}

export function toMachine(name: string, instance: InstanceView, warnings: string[]): Machine {
  const { id, zone, instanceType, state, addresses } = instance;
  const providerID = `aws:///${zone}/${id}`;
  return { name, instanceId: id, providerID, availabilityZone: zone, instanceType, state, addresses, warnings };
}

export function isEnding({ state }: InstanceView): boolean {
  return state === 'shutting-down' || state === 'terminated';
}

export function describeState(instance: InstanceView | undefined): string {
  if (!instance) return 'gone';
  const reason = instance.stateReason;
  return reason
    ? `${instance.state} (${reason.message.includes(reason.code) ? '' : `${reason.code}: `}${reason.message})`
    : instance.state;
}
