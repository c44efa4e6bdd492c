import { splitFilters } from './ec2/filters.js';
import { ec2Reply } from './ec2/xml.js';
import { listOf } from './params.js';
import type { Reply } from './reply.js';
import type { Handler, PublicImage, World } from './world.js';

// moto cannot make an image with a given owner, architecture or age, or a parameter under /aws/.

export interface Publications {
  images?: (Partial<PublicImage> & { imageId: string })[];
  parameters?: Record<string, string>;
}

const USUAL = {
  name: 'unnamed',
  imageOwnerId: '111111111111',
  architecture: 'x86_64',
  creationDate: '2020-01-01T00:00:00.000Z',
  imageState: 'available',
  virtualizationType: 'hvm',
  rootDeviceName: '/dev/sda1',
};

const FIELD_BY_FILTER: Record<string, Exclude<keyof PublicImage, 'disks'>> = {
  'image-id': 'imageId',
  name: 'name',
  architecture: 'architecture',
  state: 'imageState',
  'virtualization-type': 'virtualizationType',
};

export function publish({ published }: World, { images = [], parameters = {} }: Publications): void {
  for (const image of images) {
    const disks = [{ deviceName: image.rootDeviceName ?? USUAL.rootDeviceName }];
    published.images.set(image.imageId, { ...USUAL, disks, ...image });
  }
  for (const [name, value] of Object.entries(parameters)) published.parameters.set(name, value);
}

/** Answers from the published images if the call names their ids or owners, and otherwise asks moto. */
export const describeImages: Handler = async (exchange) => {
  const [ids, owners] = [listOf(exchange.params, 'ImageId'), listOf(exchange.params, 'Owner')];
  const named = [...exchange.world.published.images.values()].filter(
    ({ imageId, imageOwnerId }) => ids.includes(imageId) || owners.includes(imageOwnerId),
  );
  if (named.length === 0) return withoutKeptVolumes(await exchange.forward());
  const { passes } = splitFilters<PublicImage>(exchange.params, (name) => {
    const field = FIELD_BY_FILTER[name];
    return (image) => [field && image[field]];
  });
  return ec2Reply(exchange, { imagesSet: { item: named.filter(passes).map(imageXml) } });
};

function imageXml({ disks, ...image }: PublicImage): object {
  const item = disks.map(({ deviceName, ...ebs }) => ({
    deviceName,
    ebs: { snapshotId: 'snap-0123456789abcdef0', volumeSize: 8, deleteOnTermination: true, ...ebs },
  }));
  return { ...image, rootDeviceType: 'ebs', blockDeviceMapping: { item } };
}

/** moto's built-in images wrongly say that their volumes outlive the instance. */
function withoutKeptVolumes({ status, body }: Reply): Reply {
  const corrected = body.toString().replaceAll('<deleteOnTermination>false', '<deleteOnTermination>true');
  return { status, headers: { 'content-type': 'text/xml' }, body: corrected };
}

export const getParameter: Handler = async ({ params: { Name = '' }, world, forward }) => {
  const Value = world.published.parameters.get(Name);
  if (Value === undefined) return forward();
  const body = JSON.stringify({ Parameter: { Name, Type: 'String', Value } });
  return { status: 200, headers: { 'content-type': 'application/x-amz-json-1.1' }, body };
};
