import type { Params } from '../call.js';
import { structuresOf } from '../params.js';
import type { ImageDisk } from '../published.js';
import { Refusal } from '../reply.js';
import type { Exchange } from '../world.js';
import { askOnce } from './look-ups.js';
import { itemsOf, type List } from './xml.js';

/** The image's own mappings with the launch's laid over them, in a form that moto takes. moto ignores the image's. */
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
