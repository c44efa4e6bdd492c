import type { V1ResourceAttributes } from '@kubernetes/client-node';
import { SYSTEM } from './api.js';
import { UPLOAD } from './certificates.js';

// Every right that a hook needs. examples/adapter-rbac.yaml grants these, and one that a drain can do without: to delete any pod.

function rights(verbs: string[], resource: string, where: Record<string, string> = {}): V1ResourceAttributes[] {
  return verbs.map((verb) => ({ verb, resource, ...where }));
}

const RBAC = 'rbac.authorization.k8s.io';

export const IN_ANY_CLUSTER = [
  ...rights(['get', 'list', 'patch', 'delete'], 'nodes'),
  ...rights(['list'], 'pods'),
  ...rights(['create'], 'pods', { subresource: 'eviction' }),
  ...rights(['get'], 'daemonsets', { group: 'apps' }),
  ...rights(['get'], 'persistentvolumeclaims'),
  ...rights(['get'], 'persistentvolumes'),
  ...rights(['get'], 'configmaps', { namespace: SYSTEM, name: 'kubeadm-config' }),
];

export const WITH_KUBEADM = [
  ...rights(['update'], 'configmaps', { namespace: SYSTEM, name: 'kubeadm-config' }),
  ...rights(['create'], 'secrets', { namespace: SYSTEM }),
  ...rights(['delete'], 'secrets', UPLOAD),
  ...rights(['create'], 'pods', { namespace: SYSTEM }),
  ...rights(['get', 'delete'], 'pods', UPLOAD),
  ...rights(['patch'], 'daemonsets', { group: 'apps', namespace: SYSTEM, name: 'kube-proxy' }),
  ...rights(['get', 'patch'], 'deployments', { group: 'apps', namespace: SYSTEM, name: 'coredns' }),
  ...rights(['get'], 'clusterrolebindings', { group: RBAC, name: 'kubeadm:apiserver-kubelet-client' }),
  ...rights(['create'], 'clusterrolebindings', { group: RBAC }),
  ...rights(['bind'], 'clusterroles', { group: RBAC, name: 'system:kubelet-api-admin' }),
];

export const WITH_STACKED_ETCD = rights(['get', 'create'], 'pods', { subresource: 'exec', namespace: SYSTEM });

export function describeRight({ verb = '', resource, subresource, name, namespace }: V1ResourceAttributes): string {
  const what = [resource, subresource].filter(Boolean).join('/');
  return [verb, what, name, namespace && `in ${namespace}`].filter(Boolean).join(' ');
}
