import { renderKubeadm } from '../../bootstrap/kubeadm/render.js';
import { readKubeadmSpec } from '../../bootstrap/kubeadm/spec.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { ClusterKeys } from '../../contract/schemas/kubernetes.js';
import type { MachineInput } from '../inputs.js';

/** Stands for an endpoint that the files have yet to give. */
export const SOME_ENDPOINT = 'ENDPOINT:6443';

/** What a machine with kubeadm data would run, with no server. Without `keys`, it has placeholders for them. */
export function renderOffline(
  data: string | Uint8Array,
  { name = 'cluster', kubernetes }: Partial<Cluster>,
  { role, kubernetesVersion = '' }: Pick<MachineInput, 'role' | 'kubernetesVersion'>,
  launch: { starts: boolean; keys?: ClusterKeys },
): ReturnType<typeof renderKubeadm> {
  const cluster = { name, kubernetes: { endpoint: SOME_ENDPOINT, ...kubernetes } };
  return renderKubeadm(readKubeadmSpec(Buffer.from(data), role), { cluster, role, kubernetesVersion, ...launch });
}
