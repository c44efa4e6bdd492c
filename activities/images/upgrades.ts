import { RequestError } from '../../contract/core/failures.js';
import type { Change } from '../../contract/schemas/results.js';
import type { AcceptedCreate } from '../../model/requests.js';
import type { Described } from '../../planning/fields.js';
import { type Catalog, resolveImage } from './lookup.js';

type VersionChange = Pick<Change, 'kind' | 'name' | 'action' | 'fields'>;

/** The parts of a kubeadm spec that can run or fetch something, and so could install Kubernetes. */
const MAY_INSTALL = /^bootstrap\.(preKubeadmCommands|postKubeadmCommands|bootCommands|ignition\.containerLinuxConfig)/;

/** Refuses such a change if the data certainly installs nothing. Only data that is made from a kubeadm spec can be judged. */
export async function sameImageRefusals(
  aws: Catalog,
  request: AcceptedCreate,
  change: VersionChange,
  presentImages: unknown[],
): Promise<string[]> {
  const { kubeadm } = request;
  if (!kubeadm || Object.keys(kubeadm.fields).some((path) => MAY_INSTALL.test(path))) return [];
  return (await sameImageWarnings(aws, request, change, presentImages)).map(
    (warning) => `The ${warning}. Give it an image that has that version, or preKubeadmCommands that install it.`,
  );
}

/** Warns of a change of version that would launch one of `presentImages` again. The kubelet comes from the image. */
export async function sameImageWarnings(
  aws: Catalog,
  request: Described,
  { kind, name, action, fields }: VersionChange,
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
