import { gunzipSync } from 'node:zlib';
import { keysSecretName } from '../../model/stored-names.js';
import { userDataOf } from './account.js';
import { machine } from './requests.js';
import type { Rig } from './rig.js';

// Machines with kubeadm data, on an emulator that runs no host. Their consoles say how kubeadm fared, and their API is down.

export const KUBEADM_SUCCEEDED = '\nmillwright: kubeadm succeeded\n';

export const kubeadmCluster = (rig: Rig, kubernetes = {}) =>
  rig.cluster({ kubernetes: { endpoint: '127.0.0.1:1', podCIDRs: ['10.244.0.0/16'], ...kubernetes } });

export const kubeadmMaster = (kubeadm = {}, options = {}) => ({
  ...machine({ role: 'control-plane', store: 'secrets-manager', kubernetesVersion: 'v1.34.3', ...options }),
  bootstrap: { format: 'kubeadm', text: JSON.stringify(kubeadm) },
});

export async function storedKeysOf({ aws }: Rig, cluster) {
  return JSON.parse((await aws.secrets.getSecretValue({ SecretId: keysSecretName(cluster.name) })).SecretString);
}

/** What the instance would fetch from Secrets Manager. */
export async function fetchedDataOf({ aws }: Pick<Rig, 'aws'>, instanceId: string) {
  const userData = (await userDataOf(aws, instanceId)).toString();
  const { prefix, count } = JSON.parse(/^\{"store".*$/m.exec(userData)[0]);
  const chunks = [];
  for (let index = 0; index < count; index++)
    chunks.push((await aws.secrets.getSecretValue({ SecretId: `${prefix}/${index}` })).SecretBinary);
  return gunzipSync(Buffer.concat(chunks)).toString();
}
