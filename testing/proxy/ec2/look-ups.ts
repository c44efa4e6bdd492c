import type { Params } from '../call.js';
import { listOf, structuresOf } from '../params.js';
import { Refusal } from '../reply.js';
import type { Exchange, Handler, ImageDisk, Scope } from '../world.js';
import { instanceWithInterface, stateOf } from './instance.js';
import { itemsOf, type List } from './xml.js';

export const forgetLookUps: Handler = ({ world, forward }) => {
  world.lookUps.clear();
  return forward();
};

async function askOnce<Result>(scope: Scope, action: string, params: Params, service?: 'iam'): Promise<Result> {
  const { lookUps } = scope.world;
  const key = JSON.stringify([scope.region, action, params]);
  if (!lookUps.has(key)) lookUps.set(key, await scope.ask(action, params, service));
  return lookUps.get(key) as Result;
}

/** The zone that a launch names, by its subnet or outright. */
export async function zoneNamedBy(exchange: Exchange): Promise<string | undefined> {
  const { params, world } = exchange;
  const subnet = params.SubnetId ?? params['NetworkInterface.1.SubnetId'];
  if (!subnet) return params['Placement.AvailabilityZone'];
  type Subnets = { subnetSet: List<{ availabilityZone: string }> };
  const { subnetSet } = await askOnce<Subnets>(exchange, 'DescribeSubnets', { 'SubnetId.1': subnet });
  return world.localZones.get(subnet) ?? itemsOf(subnetSet)[0]?.availabilityZone;
}

/** Refuses a launch whose interfaces name a missing security group, or are in use. */
export async function checkInterfaces(exchange: Exchange): Promise<void> {
  for (const nic of structuresOf(exchange.params, 'NetworkInterface')) {
    for (const group of listOf(nic, 'SecurityGroupId')) {
      await askOnce(exchange, 'DescribeSecurityGroups', { 'GroupId.1': group });
    }
    const holder = nic.NetworkInterfaceId && instanceWithInterface(exchange, nic.NetworkInterfaceId);
    if (holder && stateOf(holder) !== 'terminated') {
      throw new Refusal('InvalidNetworkInterface.InUse', `Interface: [${nic.NetworkInterfaceId ?? ''}] in use.`);
    }
  }
}

/** Makes the launch's instance profile in moto, so that tests need not, unless it is listed as missing. */
export async function ensureInstanceProfile(exchange: Exchange): Promise<void> {
  const profile = exchange.params['IamInstanceProfile.Name'];
  if (!profile) return;
  if (exchange.world.behaviour.missingProfiles.includes(profile)) {
    const message = `Value (${profile}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name`;
    throw new Refusal('InvalidParameterValue', message);
  }
  await askOnce(exchange, 'CreateInstanceProfile', { InstanceProfileName: profile }, 'iam').catch((error: unknown) => {
    if (!(error instanceof Refusal && error.code === 'EntityAlreadyExists')) throw error;
  });
}

/** Merges the launch's block device mappings over the image's, which moto would ignore. */
export async function disksFor(exchange: Exchange): Promise<Params[]> {
  const disks = new Map<string | undefined, Params>();
  for (const { deviceName, volumeSize = 8, deleteOnTermination = true } of await imageDisks(exchange)) {
    disks.set(deviceName, {
      DeviceName: deviceName,
      'Ebs.VolumeSize': String(volumeSize),
      'Ebs.DeleteOnTermination': String(deleteOnTermination),
    });
  }

  for (const given of structuresOf(exchange.params, 'BlockDeviceMapping')) {
    const disk: Params = { 'Ebs.DeleteOnTermination': 'true', ...disks.get(given.DeviceName), ...given };
    // moto drops a volume's IOPS, and then refuses the types that need them.
    if (disk['Ebs.Iops'] && disk['Ebs.VolumeType']?.startsWith('io')) disk['Ebs.VolumeType'] = 'gp3';
    if ('NoDevice' in given || 'VirtualName' in given) disks.delete(given.DeviceName);
    else disks.set(given.DeviceName, disk);
  }
  return [...disks.values()];
}

async function imageDisks(exchange: Exchange): Promise<ImageDisk[]> {
  const { ImageId = '' } = exchange.params;
  const published = exchange.world.published.images.get(ImageId);
  if (published) return published.disks;

  type Images = { imagesSet: List<{ rootDeviceName: string }> };
  const [image] = itemsOf((await askOnce<Images>(exchange, 'DescribeImages', { 'ImageId.1': ImageId })).imagesSet);
  if (!image) throw new Refusal('InvalidAMIID.NotFound', `The image '${ImageId}' does not exist`);
  return [{ deviceName: image.rootDeviceName, volumeSize: 15 }];
}
