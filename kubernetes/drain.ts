import type { V1Node, V1Pod } from '@kubernetes/client-node';
import type { Machine } from '../contract/schemas/results.js';
import { NotYet } from './adapter.js';
import { type Api, describeError, hasCode, statusOf, unlessMissing } from './api.js';
import { nameOf, readinessOf } from './nodes.js';

/** Marks a cordon as the adapter's own, which it may lift again. */
const CORDONED = 'millwright/cordoned';

export async function cordon({ core }: Api, node: V1Node): Promise<void> {
  if (node.spec?.unschedulable) return;
  const body = { metadata: { annotations: { [CORDONED]: 'true' } }, spec: { unschedulable: true } };
  await core.patchNode({ name: nameOf(node), body }).catch(unlessMissing);
}

/** Lifts the adapter's own cordon from a node that stays after all. Anyone else's cordon is left. */
export async function uncordon({ core }: Api, name: string): Promise<void> {
  if (!(await core.readNode({ name })).metadata?.annotations?.[CORDONED]) return;
  await core.patchNode({
    name,
    body: { metadata: { annotations: { [CORDONED]: null } }, spec: { unschedulable: null } },
  });
}

/** One round of evictions. Throws `NotYet` while pods or their volumes are left. */
export async function drain(api: Api, machine: Machine, node: V1Node): Promise<void> {
  const { items: pods } = await api.core.listPodForAllNamespaces({ fieldSelector: `spec.nodeName=${nameOf(node)}` });
  const stays = await Promise.all(pods.map((pod) => belongsToNode(api, pod)));
  const going = pods.filter((_, index) => !stays[index]);
  const refusals = await Promise.all(going.map((pod) => evict(api, pod)));
  // A dead node has no kubelet to confirm that pods have stopped or volumes are unmounted, so neither is awaited.
  if (machine.state !== 'running' || readinessOf(node) === 'Unknown') return;

  const [first] = going;
  const obstacle =
    refusals.find(Boolean) ??
    (first ? `waiting for pod ${fullNameOf(first)} to stop` : await attachedVolume(api, node, pods));
  if (obstacle) throw new NotYet(`${machine.name}: ${obstacle}`);
}

/** Whether the pod stays. A mirror pod cannot be evicted, and a live DaemonSet would put its pod straight back. */
async function belongsToNode({ apps }: Api, { metadata = {} }: V1Pod): Promise<boolean> {
  if (metadata.annotations?.['kubernetes.io/config.mirror']) return true;
  const owner = metadata.ownerReferences?.find(({ controller, kind }) => controller && kind === 'DaemonSet');
  if (!owner) return false;
  const daemonSet = { name: owner.name, namespace: metadata.namespace ?? '' };
  return (await apps.readNamespacedDaemonSet(daemonSet).catch(unlessMissing)) !== undefined;
}

/** Evicts the pod. Returns the reason if a disruption budget forbids that for now. */
async function evict({ core }: Api, pod: V1Pod): Promise<string | undefined> {
  const { name = '', namespace = '', uid, deletionTimestamp } = pod.metadata ?? {};
  if (deletionTimestamp) return undefined;
  try {
    // The uid protects a StatefulSet's next pod, which has the same name and may already run elsewhere.
    const body = { metadata: { name, namespace }, deleteOptions: { preconditions: { uid } } };
    await core.createNamespacedPodEviction({ name, namespace, body });
  } catch (error) {
    if (hasCode(error, 404, 409)) return undefined;
    if (!hasCode(error, 429, 500)) throw error;
    return `pod ${fullNameOf(pod)} cannot be evicted: ${statusOf(error).details?.causes?.[0]?.message ?? describeError(error)}`;
  }
  return undefined;
}

/** The volumes of the pods that stay never detach, so they are not waited for. */
async function attachedVolume({ core }: Api, { status }: V1Node, staying: V1Pod[]): Promise<string | undefined> {
  let attached = (status?.volumesAttached ?? []).map(({ name }) => name);
  if (attached.length === 0) return undefined;
  for (const { metadata: { namespace = '' } = {}, spec } of staying) {
    const claims = spec?.volumes?.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []) ?? [];
    for (const name of claims) {
      const volumeName = (await core.readNamespacedPersistentVolumeClaim({ name, namespace })).spec?.volumeName;
      const handle = volumeName && (await core.readPersistentVolume({ name: volumeName })).spec?.csi?.volumeHandle;
      if (handle) attached = attached.filter((volume) => !volume.endsWith(`^${handle}`));
    }
  }
  return attached[0] && `waiting for volume ${attached[0]} to detach`;
}

function fullNameOf({ metadata }: V1Pod): string {
  return `${metadata?.namespace ?? ''}/${metadata?.name ?? ''}`;
}
