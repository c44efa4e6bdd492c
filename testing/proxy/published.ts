import { splitFilters } from './ec2/filters.js';
import { ec2Reply } from './ec2/xml.js';
import { listOf } from './params.js';
import type { Handler, World } from './world.js';

// moto cannot make an image with a given owner, architecture or age, or a parameter under /aws/.

/** With the names that EC2's replies use. */
export interface PublicImage {
  imageId: string;
  name: string;
  imageOwnerId: string;
  architecture: string;
  creationDate: string;
  imageState: string;
  virtualizationType: string;
  rootDeviceName: string;
}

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

const FIELD_BY_FILTER: Record<string, keyof PublicImage> = {
  name: 'name',
  architecture: 'architecture',
  state: 'imageState',
  'virtualization-type': 'virtualizationType',
};

export function publish({ published }: World, { images = [], parameters = {} }: Publications): void {
  for (const image of images) published.images.set(image.imageId, { ...USUAL, ...image });
  for (const [name, value] of Object.entries(parameters)) published.parameters.set(name, value);
}

/** Answers for the ids and the owners of published images. */
export const describeImages: Handler = async (exchange) => {
  const [ids, owners] = [listOf(exchange.params, 'ImageId'), listOf(exchange.params, 'Owner')];
  const named = [...exchange.world.published.images.values()].filter(
    ({ imageId, imageOwnerId }) => ids.includes(imageId) || owners.includes(imageOwnerId),
  );
  if (named.length === 0) return exchange.forward();
  const { passes } = splitFilters<PublicImage>(exchange.params, (name) => (image) => [image[FIELD_BY_FILTER[name]!]]);
  return ec2Reply(exchange, { imagesSet: { item: named.filter(passes) } });
};

export const getParameter: Handler = async ({ params: { Name = '' }, world, forward }) => {
  const Value = world.published.parameters.get(Name);
  if (Value === undefined) return forward();
  const body = JSON.stringify({ Parameter: { Name, Type: 'String', Value } });
  return { status: 200, headers: { 'content-type': 'application/x-amz-json-1.1' }, body };
};
