import { RequestError } from '../../contract/core/failures.js';
import type { Change } from '../../contract/schemas/results.js';
import type { Described } from '../../planning/fields.js';
import { type Catalog, resolveImage } from './lookup.js';

/** Warns of a change of version that would launch one of `presentImages` again. The kubelet comes from the image. */
export async function sameImageWarnings(
  aws: Catalog,
  request: Described,
  { kind, name, action, fields }: Change,
  presentImages: unknown[],
): Promise<string[]> {
  const { from, to } = fields.find(({ path }) => path === 'kubernetesVersion') ?? {};
  if (action === 'create' || typeof from !== 'string' || typeof to !== 'string') return [];
  const imageId = await imageIdFor(aws, request);
  if (!imageId || !presentImages.includes(imageId)) return [];
  return [
    `${kind} ${name} goes from Kubernetes ${from} to ${to} on the same image, ${imageId}. ` +
      'Its kubelet keeps the old version, unless its bootstrap data installs the new one',
  ];
}

/** A lookup that finds nothing is reported by the checks of the launch. */
async function imageIdFor(aws: Catalog, { cluster, spec, kubernetesVersion }: Described): Promise<string | undefined> {
  try {
    return spec.ami?.id ?? (await resolveImage(aws, cluster, spec, kubernetesVersion)).imageId;
  } catch (error) {
    if (error instanceof RequestError) return undefined;
    throw error;
  }
}
