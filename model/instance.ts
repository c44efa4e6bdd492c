import { hasEnded, type Tags } from '../contract/core/ec2.js';
import type { MachineState } from '../contract/core/kinds.js';
import type { Change, Machine } from '../contract/schemas/results.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import type { Fields } from './fields.js';
import type { Failure } from './messages.js';
import { type MachineFacts, type MemberFacts, TAG } from './tags.js';

export interface InstanceView {
  id: string;
  state: MachineState;
  stateReason?: { code: string; message: string };
  zone: string;
  instanceType: string;
  launchedAt: number;
  imageId: string;
  subnetId: string;
  vpcId: string;
  marketType: string;
  /** The primary interface comes first. */
  interfaces: { id: string; outlivesInstance: boolean }[];
  volumeIds: string[];
  /** The volumes that are deleted with the instance, other than its root volume. */
  dataVolumes: NonNullable<Change['destroys']>;
  /** How it was launched, by the paths of a spec, as far as a describe tells. */
  shown: Fields;
  /** The disks that it was launched with, and that outlive it. */
  keptVolumeIds?: string[];
  /** The groups of the primary interface. */
  securityGroupIds: string[];
  metadataOptions: NonNullable<MachineSpec['instanceMetadataOptions']>;
  addresses: Machine['addresses'];
  tags: Tags;
  clientToken?: string;
  /** What its tags say, if it is a machine's. */
  facts?: MachineFacts;
  /** What its tags say, if it is a pool's. */
  member?: MemberFacts;
  /** Set in place of `facts` and `member` if its tags were written for another instance. */
  copyOf?: { kind: 'machine' | 'pool'; name: string };
}

export function isEnding({ state }: InstanceView): boolean {
  return hasEnded(state);
}

export function describeState(instance: Pick<InstanceView, 'state' | 'stateReason'> | undefined): string {
  if (!instance) return 'gone';
  const reason = instance.stateReason;
  return reason
    ? `${instance.state} (${reason.message.includes(reason.code) ? '' : `${reason.code}: `}${reason.message})`
    : instance.state;
}

export function toMachine(name: string, instance: InstanceView, warnings: string[]): Machine {
  const { id, zone, instanceType, state, addresses, imageId, subnetId, marketType, launchedAt, facts, member } =
    instance;
  return {
    name,
    instanceId: id,
    providerID: `aws:///${zone}/${id}`,
    availabilityZone: zone,
    instanceType,
    state,
    addresses,
    warnings,
    role: member ? 'node' : facts?.role,
    pool: member?.pool,
    imageId,
    subnetId,
    marketType,
    launchedAt: new Date(launchedAt).toISOString(),
    ...(instance.keptVolumeIds && { keptVolumeIds: instance.keptVolumeIds }),
  };
}

/** EC2's reason for an instance that it accepted, and then found no room for. */
export const LATE_CAPACITY_REFUSAL = 'Server.InsufficientInstanceCapacity';

export function diedAtLaunch(id: string, instance?: InstanceView): Failure {
  const awsCode = instance?.stateReason?.code;
  const message = `Instance ${id} was launched, but is ${describeState(instance)}.`;
  if (awsCode === LATE_CAPACITY_REFUSAL) return { type: 'NoCapacity', message, details: { awsCode } };
  const advice = /Initiated|Spot/.test(awsCode ?? '')
    ? 'Find out what ends new instances, then try again.'
    : "Check the volumes' KMS key and the account's volume quotas, then try again.";
  return { type: 'LaunchFailed', message: `${message} ${advice}`, details: { awsCode } };
}

export function privateIpOf(machine: Pick<Machine, 'addresses'> | undefined): string | undefined {
  return machine?.addresses.find(({ type }) => type === 'InternalIP')?.address;
}

export function publicIpOf(machine: Pick<Machine, 'addresses'> | undefined): string | undefined {
  return machine?.addresses.find(({ type }) => type === 'ExternalIP')?.address;
}

/** Whether someone has taken a live instance out of the cluster, by removing or changing the cluster's tag. */
export function isDisowned(instance: InstanceView | undefined, cluster: string): boolean {
  return instance !== undefined && !isEnding(instance) && instance.tags[TAG.cluster] !== cluster;
}

export function disownedMessage(id: string, cluster: string): string {
  return (
    `instance ${id} no longer has the tag ${TAG.cluster}=${cluster}, so it is left alone. ` +
    'Put the tag back, or have the engine forget it with `millwright release`'
  );
}
