import type { Params } from '../call.js';
import { listOf, structuresOf, tagSpecification, tagsOf, toList, toStructures } from '../params.js';
import { Refusal, resultOf, type Reply } from '../reply.js';
import type { Exchange, Handler } from '../world.js';
import { present } from './describe.js';
import { observe, stateOf, type Instance } from './instance.js';
import { hideWhileNew } from './lag.js';
import { oncePerToken } from './tokens.js';
import { ec2Reply, itemsOf, type List, type ReservationXml } from './xml.js';

export const runInstances: Handler = async (exchange) =>
  oncePerToken(
    exchange,
    await zoneOf(exchange),
    () => launch(exchange),
    (first) => replay(exchange, first),
  );

export const forgetLookUps: Handler = ({ world, forward }) => {
  world.lookUps.clear();
  return forward();
};

async function launch(exchange: Exchange): Promise<Reply> {
  const { params, ask } = exchange;
  await checkReferences(exchange);
  // An interface made by a launch goes with its instance by default. In moto it stays.
  const interfaces = structuresOf(params, 'NetworkInterface').map((nic) =>
    nic.NetworkInterfaceId ? nic : { DeleteOnTermination: 'true', ...nic },
  );
  // moto drops a volume's IOPS, and then refuses the types that need them.
  const disks = structuresOf(params, 'BlockDeviceMapping').map((disk) =>
    disk['Ebs.Iops'] && disk['Ebs.VolumeType']?.startsWith('io') ? { ...disk, 'Ebs.VolumeType': 'gp3' } : disk,
  );
  const reservation = await ask<ReservationXml>('RunInstances', {
    ...params,
    ...toStructures('BlockDeviceMapping', disks),
    ...toStructures('NetworkInterface', interfaces),
  });

  for (const xml of itemsOf(reservation.instancesSet)) {
    const instance = observe(exchange, xml);
    await completeLaunch(exchange, instance);
    present(xml, instance, 'pending');
  }
  return ec2Reply(exchange, reservation);
}

async function completeLaunch(exchange: Exchange, instance: Instance): Promise<void> {
  const { call, params, world, direct, ask } = exchange;
  const pending = world.startDelay('pendingMs', direct);
  instance.settledState = 'running';
  instance.launch = { tags: tagsOf(tagSpecification(params, 'instance') ?? {}), token: params.ClientToken, pending };
  hideWhileNew(exchange, instance.id);

  const { ResourceType, ...interfaceTags } = tagSpecification(params, 'network-interface') ?? {};
  if (ResourceType) {
    const given = structuresOf(params, 'NetworkInterface').map(({ NetworkInterfaceId }) => NetworkInterfaceId);
    const created = toList(
      'ResourceId',
      instance.interfaceIds.filter((id) => !given.includes(id)),
    );
    world.interfaceTagging.push({ region: call.region, params: { ...created, ...interfaceTags } });
  }

  const reason = direct ? undefined : world.behaviour.dieAtLaunch;
  if (reason) {
    world.configure({ dieAtLaunch: undefined });
    instance.termination = { shuttingDown: pending, lag: world.startDelay('lagMs', direct), reason };
    await ask('TerminateInstances', toList('InstanceId', [instance.id]));
  } else if (params.DisableApiTermination === 'true') {
    instance.isProtected = true;
    await ask('ModifyInstanceAttribute', { InstanceId: instance.id, 'DisableApiTermination.Value': 'true' });
  }
}

function replay(exchange: Exchange, first: Reply): Reply {
  const { instances, behaviour } = exchange.world;
  const reservation = resultOf<ReservationXml>(first);
  for (const xml of itemsOf(reservation.instancesSet)) {
    const instance = instances.get(xml.instanceId)!;
    if (stateOf(instance) !== 'terminated') continue;
    if (behaviour.replayAfterTermination === 'error') {
      throw new Refusal('IdempotentInstanceTerminated', 'The client token belongs to a terminated instance');
    }
    present(xml, instance, 'terminated');
  }
  return ec2Reply(exchange, reservation);
}

async function zoneOf(exchange: Exchange): Promise<string | undefined> {
  const { params } = exchange;
  const subnet = params.SubnetId ?? params['NetworkInterface.1.SubnetId'];
  if (!subnet) return params['Placement.AvailabilityZone'];
  type Subnets = { subnetSet: List<{ availabilityZone: string }> };
  const { subnetSet } = await askOnce<Subnets>(exchange, 'DescribeSubnets', { 'SubnetId.1': subnet });
  return itemsOf(subnetSet)[0]?.availabilityZone;
}

async function checkReferences(exchange: Exchange): Promise<void> {
  const { ImageId = '', 'IamInstanceProfile.Name': profile } = exchange.params;
  if (!exchange.world.published.images.has(ImageId)) {
    const { imagesSet } = await askOnce<{ imagesSet: List<unknown> }>(exchange, 'DescribeImages', {
      'ImageId.1': ImageId,
    });
    if (itemsOf(imagesSet).length === 0)
      throw new Refusal('InvalidAMIID.NotFound', `The image '${ImageId}' does not exist`);
  }

  for (const group of structuresOf(exchange.params, 'NetworkInterface').flatMap((nic) =>
    listOf(nic, 'SecurityGroupId'),
  )) {
    await askOnce(exchange, 'DescribeSecurityGroups', { 'GroupId.1': group });
  }

  // moto insists that the profile exists. Making it here spares every test an IAM client.
  if (!profile) return;
  await askOnce(exchange, 'CreateInstanceProfile', { InstanceProfileName: profile }, 'iam').catch((error) => {
    if (error.code !== 'EntityAlreadyExists') throw error;
  });
}

async function askOnce<Result>(exchange: Exchange, action: string, params: Params, service?: 'iam'): Promise<Result> {
  const { lookUps } = exchange.world;
  const key = JSON.stringify([exchange.call.region, action, params]);
  if (!lookUps.has(key)) lookUps.set(key, await exchange.ask(action, params, service));
  return lookUps.get(key) as Result;
}
