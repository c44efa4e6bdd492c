import type { Params } from '../call.js';
import { toList } from '../params.js';
import { Refusal } from '../reply.js';
import type { Instance, Scope, World } from '../world.js';
import { notFound } from './lag.js';
import { type InstanceXml, itemsOf, type List, type ReservationXml } from './xml.js';

export interface Launch {
  instanceId: string;
  /** The current tags. */
  tags: Params;
  /** The tags in the launch call. */
  launchTags: Params;
  token?: string;
  launchIndex: number;
  instanceType: string;
  zone: string;
  subnetId?: string;
  market: 'spot' | 'on-demand';
  state: string;
  launchedAt: number;
  terminatedAt?: number;
}

const STATE_CODES: Params = {
  pending: '0',
  running: '16',
  'shutting-down': '32',
  terminated: '48',
  stopping: '64',
  stopped: '80',
};

const BY_USER = {
  code: 'Client.UserInitiatedShutdown',
  message: 'Client.UserInitiatedShutdown: User initiated shutdown',
};

/** What a terminated instance no longer has. */
const DISMANTLED = {
  vpcId: undefined,
  subnetId: undefined,
  privateIpAddress: undefined,
  privateDnsName: '',
  ipAddress: undefined,
  dnsName: '',
  groupSet: {},
  networkInterfaceSet: {},
  blockDeviceMapping: {},
};

export function stateXml(name: string): InstanceXml['instanceState'] {
  return { code: Number(STATE_CODES[name]), name };
}

export function stateOf({ pending, stopping, termination, xml }: Instance, behindMs = 0): string {
  const seenAt = Date.now() - behindMs;
  if (termination && seenAt >= termination.shuttingDown.endsAt) return 'terminated';
  // An instance that dies at launch goes from pending straight to terminated.
  if (termination?.shuttingDown === pending) return 'pending';
  if (termination && seenAt >= termination.shuttingDown.startedAt) return 'shutting-down';
  if (stopping && Date.now() < stopping.endsAt) return 'stopping';
  const leftPendingBy = termination?.shuttingDown.startedAt ?? Date.now();
  return leftPendingBy < pending.endsAt ? 'pending' : xml.instanceState.name;
}

/** The state that a describe shows, which trails a termination by the lag. */
export function shownStateOf(instance: Instance, { direct }: Scope): string {
  const lag = direct ? undefined : instance.termination?.lag;
  return stateOf(instance, lag ? lag.endsAt - lag.startedAt : 0);
}

/** The instance as DescribeInstances would show it in the given state. */
export function xmlInState(instance: Instance, state: string): InstanceXml {
  const { xml, corrections, condition, tags, token, reason, spotRequest } = instance;
  const isUp = state === 'pending' || state === 'running';
  return {
    ...xml,
    ...corrections,
    ...(condition.launchTime && { launchTime: condition.launchTime.toISOString() }),
    instanceState: stateXml(state),
    stateReason: isUp ? undefined : (reason ?? BY_USER),
    reason: isUp ? '' : `${reason ? 'Service' : 'User'} initiated`,
    clientToken: token,
    spotInstanceRequestId: spotRequest?.id,
    tagSet: { item: Object.entries(tags).map(([key, value]) => ({ key, value })) },
    groupSet: itemsOf(xml.networkInterfaceSet)[0]?.groupSet ?? xml.groupSet,
    ...(state === 'terminated' && DISMANTLED),
  };
}

export function instancesIn({ world, region }: Scope): Instance[] {
  return [...world.instances.values()].filter((instance) => instance.region === region);
}

export function findInstance({ world, region }: Scope, id = ''): Instance {
  const instance = world.instances.get(id);
  if (instance?.region !== region) throw notFound(id);
  return instance;
}

export function incorrectState({ id }: Instance): Refusal {
  return new Refusal('IncorrectInstanceState', `The instance '${id}' is not in a valid state for this operation`);
}

/** The instance that has the interface, or that had it last. */
export function instanceWithInterface(scope: Scope, id?: string): Instance | undefined {
  return instancesIn(scope).findLast(({ xml }) =>
    itemsOf(xml.networkInterfaceSet).some(({ networkInterfaceId }) => networkInterfaceId === id),
  );
}

export async function askForInstances({ ask }: Scope, params: Params): Promise<InstanceXml[]> {
  const { reservationSet } = await ask<{ reservationSet: List<ReservationXml> }>('DescribeInstances', params);
  return itemsOf(reservationSet).flatMap(({ instancesSet }) => itemsOf(instancesSet));
}

/** Reads instances again after moto has changed them. */
export async function refreshInstances(scope: Scope, instances: (Instance | undefined)[]): Promise<void> {
  const ids = new Set(instances.flatMap((instance) => (instance && !instance.termination ? instance.id : [])));
  if (ids.size === 0) return;
  for (const xml of await askForInstances(scope, toList('InstanceId', [...ids]))) {
    const instance = findInstance(scope, xml.instanceId);
    instance.xml = xml;
    if (xml.instanceState.name !== 'running' || !instance.reason) continue;
    // An instance that AWS stopped has been started again.
    instance.reason = undefined;
    delete instance.spotRequest?.notice;
  }
}

export function launchesIn(world: World): Launch[] {
  return [...world.instances.values()].map((instance) => {
    const { id, tags, launchTags, token, zone, xml, pending, termination } = instance;
    const state = stateOf(instance);
    return {
      instanceId: id,
      tags,
      launchTags,
      token,
      launchIndex: Number(xml.amiLaunchIndex),
      instanceType: xml.instanceType,
      zone,
      subnetId: xml.subnetId,
      market: xml.instanceLifecycle === 'spot' ? 'spot' : 'on-demand',
      state,
      launchedAt: pending.startedAt,
      terminatedAt: state === 'terminated' ? termination?.shuttingDown.endsAt : undefined,
    };
  });
}
