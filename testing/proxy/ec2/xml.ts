import { xmlReply, type Reply } from '../reply.js';
import type { Exchange } from '../world.js';

/** An empty list parses as a string, which has no `item` either. */
export interface List<Item> {
  item?: Item[];
}

export interface Tagged {
  tagSet?: List<{ key: string; value: string }>;
}

export interface InstanceXml {
  instanceId: string;
  instanceState: { code: number; name: string };
  stateReason?: { code: string; message: string };
  reason?: string;
  clientToken?: string;
  placement: { availabilityZone: string; hostId?: string };
  groupSet?: unknown;
  networkInterfaceSet?: List<{ networkInterfaceId: string; groupSet: unknown }>;
}

export interface ReservationXml {
  instancesSet: List<InstanceXml>;
}

export function itemsOf<Item>(list: List<Item> | undefined): Item[] {
  return list?.item ?? [];
}

export function ec2Reply({ call }: Exchange, result: object): Reply {
  return xmlReply({ [`${call.action}Response`]: result });
}
