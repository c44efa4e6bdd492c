import type { StateReason } from '../behaviour.js';
import type { Call } from '../call.js';
import { type Reply, xmlReply } from '../reply.js';

/** An empty list parses as a string, which has no `item` either. */
export interface List<Item> {
  item?: Item[];
}

export interface Tagged {
  tagSet?: List<{ key: string; value: string }>;
}

export interface InterfaceXml {
  networkInterfaceId: string;
  groupSet?: unknown;
  status?: string;
  attachment?: { instanceId?: string; deleteOnTermination: string };
}

export interface InstanceXml extends Tagged {
  instanceId: string;
  instanceType: string;
  imageId: string;
  amiLaunchIndex: string;
  instanceState: { code: number; name: string };
  instanceLifecycle?: string;
  spotInstanceRequestId?: string;
  stateReason?: StateReason;
  reason?: string;
  clientToken?: string;
  launchTime?: string;
  placement: { availabilityZone: string; hostId?: string };
  vpcId?: string;
  subnetId?: string;
  privateIpAddress?: string;
  iamInstanceProfile?: unknown;
  metadataOptions?: Record<string, string>;
  groupSet?: unknown;
  networkInterfaceSet?: List<InterfaceXml>;
  blockDeviceMapping?: List<{ ebs: { volumeId: string; deleteOnTermination: string } }>;
}

export interface ReservationXml {
  reservationId: string;
  ownerId: string;
  instancesSet: List<InstanceXml>;
}

export function itemsOf<Item>(list: List<Item> | undefined): Item[] {
  return list?.item ?? [];
}

export function ec2Reply({ call }: { call: Call }, result: object): Reply {
  return xmlReply({ [`${call.action}Response`]: result });
}
