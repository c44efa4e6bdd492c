import type { Params } from '../call.js';
import { structuresOf, tagSpecification, tagsOf, toList, toStructures, without } from '../params.js';
import { Refusal, type Reply, resultOf } from '../reply.js';
import type { Exchange, Handler } from '../world.js';
import { countToLaunch, useCapacity } from './capacity.js';
import { disksFor } from './disks.js';
import { findInstance, type Instance, present, stateOf, stateXml } from './instance.js';
import { hideWhileNew } from './lag.js';
import { checkReferences, zoneNamedBy } from './look-ups.js';
import { oncePerToken } from './tokens.js';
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
  await checkReferences(exchange);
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
    instancesSet: { item: instances.map((one) => present(one, 'pending')) },
  });
}

function paramsForMoto({ params }: Exchange, disks: Params[], count: number): Params {
  // An interface made by a launch goes with its instance by default. In moto it stays.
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
    if (exchange.world.behaviour.replayAfterTermination === 'instance') return present(instance, 'terminated');
    throw new Refusal('IdempotentInstanceTerminated', 'The client token belongs to a terminated instance');
  });
  return ec2Reply(exchange, { ...reservation, instancesSet: { item } });
}
