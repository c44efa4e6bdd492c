import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { parse } from 'yaml';
import type { Adapter } from './adapter.js';
import { type Api, SYSTEM, unlessMissing, unlessPresent } from './api.js';
import { nameOf } from './nodes.js';

// What kubeadm keeps in a cluster, and what a join needs there.

export const CONFIG = { name: 'kubeadm-config', namespace: SYSTEM };

export interface ClusterConfiguration {
  apiVersion: string;
  kubernetesVersion: string;
  certificatesDir?: string;
  imageRepository?: string;
  dns?: { imageRepository?: string; imageTag?: string };
  etcd?: { local?: { imageTag?: string }; external?: object };
}

/** Returns `undefined` if kubeadm did not make the cluster. */
export async function readKubeadmConfig({ core }: Api): Promise<ClusterConfiguration | undefined> {
  const text = (await core.readNamespacedConfigMap(CONFIG).catch(unlessMissing))?.data?.ClusterConfiguration;
  return text ? (parse(text) as ClusterConfiguration) : undefined;
}

/** Recent API servers reach kubelets through this binding alone. `kubeadm init` and `upgrade` make it, and a join does not. */
export async function ensureKubeletAccess({ rbac }: Api): Promise<void> {
  const name = 'kubeadm:apiserver-kubelet-client';
  if (await rbac.readClusterRoleBinding({ name }).catch(unlessMissing)) return;
  const apiGroup = 'rbac.authorization.k8s.io';
  const body = {
    metadata: { name },
    roleRef: { apiGroup, kind: 'ClusterRole', name: 'system:kubelet-api-admin' },
    subjects: [{ apiGroup, kind: 'User', name: 'kube-apiserver-kubelet-client' }],
  };
  await rbac.createClusterRoleBinding({ body }).catch(unlessPresent);
}

/** The mirror pods of kubeadm's static pods, newest first. Those of a deleted Node linger, and are left out. */
export async function controlPlanePods({ core }: Api, nodes: V1Node[]): Promise<V1Pod[]> {
  const { items } = await core.listNamespacedPod({ namespace: SYSTEM, labelSelector: 'tier=control-plane' });
  const madeAt = ({ metadata }: V1Pod): number => metadata?.creationTimestamp?.getTime() ?? 0;
  return items
    .filter(({ spec }) => nodes.some((node) => nameOf(node) === spec?.nodeName))
    .sort((a, b) => madeAt(b) - madeAt(a));
}

export function ofComponent(pods: V1Pod[], component: string): V1Pod[] {
  return pods.filter(({ metadata }) => metadata?.labels?.component === component);
}

export function imageOf({ spec }: V1Pod): string {
  return spec?.containers[0]?.image ?? '';
}

const IMAGE_TAG = /:(v\d[^:@/]*)(@.*)?$/;

export function versionOf(pod: V1Pod): string {
  return IMAGE_TAG.exec(imageOf(pod))?.[1] ?? '';
}

/** Upgrades kube-proxy, which a join never does. Returns whether its image was changed. */
export async function setProxyVersion({ api, log }: Adapter, version: string): Promise<boolean> {
  const proxy = { name: 'kube-proxy', namespace: SYSTEM };
  const { name, image = '' } =
    (await api.apps.readNamespacedDaemonSet(proxy).catch(unlessMissing))?.spec?.template.spec?.containers[0] ?? {};
  const [, tag, digest] = IMAGE_TAG.exec(image) ?? [];
  if (!image || tag === version) return false;
  if (!tag || digest) {
    log(`kube-proxy runs ${image}, which is not a plain version, so it is left as it is.`);
    return false;
  }
  const containers = [{ name, image: image.replace(IMAGE_TAG, `:${version}`) }];
  await api.apps.patchNamespacedDaemonSet({ ...proxy, body: { spec: { template: { spec: { containers } } } } });
  log(`Gave kube-proxy ${version}.`);
  return true;
}
