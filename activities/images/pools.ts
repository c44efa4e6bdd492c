import { RequestError } from '../../contract/core/failures.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import type { Fields } from '../../model/fields.js';
import type { PoolSettings } from '../../model/pool.js';
import type { Described } from '../../planning/fields.js';
import type { Member } from '../../planning/pool-state.js';
import type { Aws } from '../aws/sessions.js';
import { SharedResults } from '../aws/shared-results.js';
import { architectureOf, type Catalog, resolveImage } from './lookup.js';

// A pool keeps the image that its lookup first found, for each architecture, until it is rolled.

type Images = NonNullable<PoolSettings['images']>;

/** Bypasses the session's cache, which can be a minute old and so miss a new or withdrawn image. */
export function withFreshLookups({ region, clients }: Aws): Catalog {
  return { region, clients, lookups: new SharedResults({ max: 1000 }) };
}

/** Returns the spec with the pool's image. An image that `images` lacks is looked up and added to it. */
export async function pinImage(
  aws: Catalog,
  { cluster, kubernetesVersion }: Described,
  spec: MachineSpec,
  images: Images,
): Promise<MachineSpec> {
  if (spec.ami?.id) return spec;
  const architecture = await architectureOf(aws, spec.instanceType ?? '');
  images[architecture] ??= (await resolveImage(aws, cluster, spec, kubernetesVersion)).imageId;
  return { ...spec, ami: { id: images[architecture] } };
}

/** For a pool whose record has no images: takes the image of the oldest member of each architecture. */
export async function imagesOf(aws: Catalog, fields: Fields, members: Member[]): Promise<Images> {
  const images: Images = {};
  const instances = fields['spec.ami.id'] ? [] : members.flatMap(({ instance }) => instance ?? []);
  for (const { instanceType, imageId } of instances.sort((a, b) => a.launchedAt - b.launchedAt))
    images[await architectureOf(aws, instanceType)] ??= imageId;
  return images;
}

/** Warns if the pool's image has been withdrawn, or if its lookup would now find another. */
export async function imageWarnings(
  aws: Catalog,
  pool: Described & { name: string },
  images: Images,
): Promise<string[]> {
  const { cluster, name, spec, kubernetesVersion } = pool;
  const find = (by: MachineSpec): Promise<string | undefined> =>
    resolveImage(aws, cluster, by, kubernetesVersion).then(
      ({ imageId }) => imageId,
      (error: unknown) => (error instanceof RequestError ? undefined : Promise.reject(error as Error)),
    );

  const own = spec.ami?.id ?? images[await architectureOf(aws, spec.instanceType ?? '')];
  const [found, newest] = await Promise.all([own && find({ ami: { id: own } }), find(spec)]);
  const roll = `\`millwright replace ${name}\` rolls it onto ${newest ?? ''}`;
  if (found)
    return newest && newest !== own ? [`pool ${name} keeps image ${found}, and there is a newer one. ${roll}`] : [];
  if (!own) return newest ? [] : [`pool ${name} can no longer launch, since its lookup finds no image`];
  return [
    `pool ${name} can no longer launch or heal, since its image ${own} has been withdrawn. ${newest ? roll : 'Give it another'}`,
  ];
}
