import type { Capacity } from '../behaviour.js';
import type { Params } from '../call.js';
import { structuresOf, tagsOf, tagSpecification, toList, toStructures, without } from '../params.js';
import { Refusal, type Reply, resultOf } from '../reply.js';
import type { Exchange, Handler, Instance } from '../world.js';
import { findInstance, stateOf, stateXml, xmlInState } from './instance.js';
import { hideWhileNew } from './lag.js';
import { checkInterfaces, disksFor, ensureInstanceProfile, zoneNamedBy } from './look-ups.js';
import { newSpotRequest } from './spot.js';
import { NO_CAPACITY, oncePerToken } from './tokens.js';
import { ec2Reply, type InstanceXml, itemsOf, type ReservationXml } from './xml.js';

export const runInstances: Handler = async (exchange) => {
  const zone = await zoneNamedBy(exchange);
  return oncePerToken(
    exchange,
    zone,
    () => launch(exchange, zone),
    (first) => replay(exchange, first),
  );
};

async function launch(exchange: Exchange, namedZone: string | undefined): Promise<Reply> {
  const disks = await disksFor(exchange);
  await checkInterfaces(exchange);
  await ensureInstanceProfile(exchange);
  const zone = namedZone ?? `${exchange.region}a`;
  const count = countToLaunch(exchange, zone);
  const { instancesSet, ...reservation } = await exchange.ask<ReservationXml>(
    'RunInstances',
    paramsForMoto(exchange, disks, count),
  );
  useCapacity(exchange, zone, count);

  const xmls = itemsOf(instancesSet);
  const instances = xmls.map((xml) => {
    const instance = newInstance(exchange, xml, reservation);
    // moto gives the profile to a call's first instance alone.
    instance.corrections.iamInstanceProfile = xmls[0]?.iamInstanceProfile;
    exchange.world.instances.set(instance.id, instance);
    hideWhileNew(exchange, instance.id);
    return instance;
  });
  exchange.world.unsentTags.push({ region: exchange.region, params: exchange.params, instances });
  await dieIfDue(exchange, instances);
  return ec2Reply(exchange, {
    ...reservation,
    instancesSet: { item: instances.map((one) => xmlInState(one, 'pending')) },
  });
}

function paramsForMoto({ params }: Exchange, disks: Params[], count: number): Params {
  // By default AWS deletes a launch's new interfaces with the instance, and moto keeps them.
  const interfaces = structuresOf(params, 'NetworkInterface').map((nic) =>
    nic.NetworkInterfaceId ? nic : { DeleteOnTermination: 'true', ...nic },
  );
  return {
    ...without(params, /^(TagSpecification|BlockDeviceMapping|DisableApi)/),
    ...toStructures('BlockDeviceMapping', disks),
    ...toStructures('NetworkInterface', interfaces),
    // moto launches MinCount.
    MinCount: String(count),
  };
}

function newInstance(exchange: Exchange, xml: InstanceXml, reservation: Instance['reservation']): Instance {
  const { params, world, region, direct } = exchange;
  const zone = world.localZones.get(xml.subnetId ?? '') ?? xml.placement.availabilityZone;
  const tags = tagsOf(tagSpecification(params, 'instance') ?? {});
  const kept = itemsOf(xml.networkInterfaceSet).filter((nic) => nic.attachment?.deleteOnTermination !== 'true');
  return {
    id: xml.instanceId,
    region,
    zone,
    reservation,
    xml: { ...xml, instanceState: stateXml('running') },
    corrections: { placement: { ...xml.placement, availabilityZone: zone } },
    keptInterfaces: params['NetworkInterface.1.DeviceIndex'] ? kept.map((nic) => nic.networkInterfaceId) : [],
    tags,
    launchTags: tags,
    token: params.ClientToken,
    pending: world.startDelay('pendingMs', direct),
    initializing: world.startDelay('initializingMs', direct),
    protection: {
      disableApiTermination: params.DisableApiTermination === 'true',
      disableApiStop: params.DisableApiStop === 'true',
    },
    condition: direct ? {} : { impairedSince: new Date(), ...world.behaviour.newInstances },
    spotRequest: newSpotRequest(params, xml.instanceId),
  };
}

async function dieIfDue({ world, direct, ask }: Exchange, instances: Instance[]): Promise<void> {
  if (direct || !world.behaviour.dieAtLaunch) return;
  const { launches = 1, ...reason } = world.behaviour.dieAtLaunch;
  world.configure({ dieAtLaunch: launches > 1 ? { ...reason, launches: launches - 1 } : undefined });
  for (const instance of instances) {
    instance.reason = reason;
    instance.termination = { shuttingDown: instance.pending, lag: world.startDelay('lagMs', direct) };
  }
  const ids = instances.map(({ id }) => id);
  await ask('TerminateInstances', toList('InstanceId', ids));
}

function replay(exchange: Exchange, first: Reply): Reply {
  const reservation = resultOf(first) as ReservationXml;
  const item = itemsOf(reservation.instancesSet).map((xml) => {
    const instance = findInstance(exchange, xml.instanceId);
    if (stateOf(instance) !== 'terminated') return xml;
    if (exchange.world.behaviour.replayAfterTermination === 'instance') return xmlInState(instance, 'terminated');
    throw new Refusal('IdempotentInstanceTerminated', 'The client token belongs to a terminated instance');
  });
  return ec2Reply(exchange, { ...reservation, instancesSet: { item } });
}

/** How many instances the capacity allows, up to MaxCount. Throws if that is fewer than MinCount. */
function countToLaunch(exchange: Exchange, zone: string): number {
  const { MinCount, MaxCount, InstanceType = '' } = exchange.params;
  const count = Math.min(Number(MaxCount), ...limitsOn(exchange, zone).map(({ instances }) => instances));
  if (count >= Number(MinCount)) return count;
  throw new Refusal(NO_CAPACITY, `We currently do not have sufficient ${InstanceType} capacity in ${zone}.`);
}

function useCapacity(exchange: Exchange, zone: string, count: number): void {
  const { world } = exchange;
  const used = limitsOn(exchange, zone);
  const capacity = world.behaviour.capacity.map((limit) =>
    used.includes(limit) ? { ...limit, instances: limit.instances - count } : limit,
  );
  world.behaviour = { ...world.behaviour, capacity };
}

function limitsOn({ params, world, direct }: Exchange, launchZone: string): Capacity[] {
  if (direct || params.DryRun === 'true') return [];
  const launchMarket = params['InstanceMarketOptions.MarketType'] === 'spot' ? 'spot' : 'on-demand';
  return world.behaviour.capacity.filter(
    ({ instanceType = params.InstanceType, zone = launchZone, market = launchMarket }) =>
      instanceType === params.InstanceType && zone === launchZone && market === launchMarket,
  );
}
