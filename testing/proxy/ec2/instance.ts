import type { Params } from '../call.js';
import { toList } from '../params.js';
import type { Delay, Exchange, World } from '../world.js';
import { itemsOf, type InstanceXml, type List, type ReservationXml } from './xml.js';

/** moto changes an instance's state at once. This holds the times at which AWS would have. */
export interface Instance {
  id: string;
  region: string;
  zone: string;
  hostId?: string;
  interfaceIds: string[];
  /** What moto last said, short of a termination made here. */
  settledState: string;
  isProtected?: boolean;
  /** Absent if the instance was made behind the proxy's back. */
  launch?: { tags: Params; token?: string; pending: Delay };
  termination?: { shuttingDown: Delay; lag: Delay; reason?: { code: string; message: string } };
}

export interface Launch {
  instanceId: string;
  /** As given in the launch call. */
  tags: Params;
  token?: string;
  launchedAt: number;
  terminatedAt?: number;
}

const STATE_CODES: Params = { pending: '0', running: '16', 'shutting-down': '32', terminated: '48', stopped: '80' };

export function stateXml(name: string): InstanceXml['instanceState'] {
  return { code: Number(STATE_CODES[name]), name };
}

export function stateOf({ launch, termination, settledState }: Instance, behindMs = 0): string {
  const seenAt = Date.now() - behindMs;
  if (termination && seenAt >= termination.shuttingDown.endsAt) return 'terminated';
  // One that dies at launch never runs.
  if (termination?.reason) return 'pending';
  if (termination && seenAt >= termination.shuttingDown.startedAt) return 'shutting-down';
  const leftPendingBy = termination?.shuttingDown.startedAt ?? Date.now();
  return launch && leftPendingBy < launch.pending.endsAt ? 'pending' : settledState;
}

/** The state that a describe shows, which trails a termination by the lag. */
export function shownStateOf(instance: Instance, { direct }: Exchange): string {
  const lag = direct ? undefined : instance.termination?.lag;
  return stateOf(instance, lag ? lag.endsAt - lag.startedAt : 0);
}

/** Brings the record of an instance up to date with what moto says of it. */
export function observe({ world, call }: Exchange, xml: InstanceXml): Instance {
  const instance = world.instances.get(xml.instanceId) ?? {
    id: xml.instanceId,
    region: call.region,
    zone: xml.placement.availabilityZone,
    hostId: xml.placement.hostId,
    interfaceIds: itemsOf(xml.networkInterfaceSet).map(({ networkInterfaceId }) => networkInterfaceId),
    settledState: xml.instanceState.name,
  };
  world.instances.set(instance.id, instance);
  if (instance.termination) return instance;
  if (xml.instanceState.name !== 'terminated') instance.settledState = xml.instanceState.name;
  else
    instance.termination = {
      shuttingDown: world.startDelay('shuttingDownMs', true),
      lag: world.startDelay('lagMs', true),
    };
  return instance;
}

/** Throws NotFound if any id is unknown. Asks moto only about strangers, unless the state must be `fresh`. */
export async function findInstances(exchange: Exchange, ids: string[], { fresh = false } = {}): Promise<Instance[]> {
  const { world, call, ask } = exchange;
  const unsure = ids.filter((id) => fresh || world.instances.get(id)?.region !== call.region);
  for (const id of unsure) {
    const found = await ask<{ reservationSet: List<ReservationXml> }>('DescribeInstances', toList('InstanceId', [id]));
    for (const { instancesSet } of itemsOf(found.reservationSet)) {
      for (const xml of itemsOf(instancesSet)) observe(exchange, xml);
    }
  }
  return ids.map((id) => world.instances.get(id)!);
}

export function launchesIn(world: World): Launch[] {
  return [...world.instances.values()].flatMap((instance) => {
    if (!instance.launch) return [];
    const { tags, token, pending } = instance.launch;
    const terminatedAt = stateOf(instance) === 'terminated' ? instance.termination?.shuttingDown.endsAt : undefined;
    return { instanceId: instance.id, tags, token, launchedAt: pending.startedAt, terminatedAt };
  });
}
