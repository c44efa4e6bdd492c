import type { V1Node, V1Pod, V1Volume } from '@kubernetes/client-node';
import { type Api, unlessMissing } from './api.js';

/** A volume that is attached to the Node and will detach. Those of the `staying` pods never do. */
export async function findDetachingVolume(api: Api, { status }: V1Node, staying: V1Pod[]): Promise<string | undefined> {
  let attached = (status?.volumesAttached ?? []).map(({ name }) => name);
  for (const pod of staying) {
    for (const volume of pod.spec?.volumes ?? []) {
      const id = attached.length > 0 && (await idOf(api, pod, volume));
      if (id) attached = attached.filter((name) => !name.endsWith(`^${id}`) && !name.endsWith(`/${id}`));
    }
  }
  return attached[0];
}

/** The end of the volume's name in a Node's status: a CSI handle, or the `vol-…` of an in-tree `aws://zone/vol-…`. */
async function idOf({ core }: Api, { metadata = {} }: V1Pod, volume: V1Volume): Promise<string | undefined> {
  const { name: podName = '', namespace = '' } = metadata;
  const name = volume.ephemeral ? `${podName}-${volume.name}` : volume.persistentVolumeClaim?.claimName;
  const claim = name
    ? await core.readNamespacedPersistentVolumeClaim({ name, namespace }).catch(unlessMissing)
    : undefined;
  const bound = claim?.spec?.volumeName;
  const source = bound ? (await core.readPersistentVolume({ name: bound }).catch(unlessMissing))?.spec : undefined;
  return source?.csi?.volumeHandle ?? (source ?? volume).awsElasticBlockStore?.volumeID.split('/').at(-1);
}
