import { clusterConfigurationOf } from '../../bootstrap/kubeadm/configuration.js';
import { renderKubeadm } from '../../bootstrap/kubeadm/render.js';
import { partsOf } from '../../bootstrap/kubeadm/spec.js';
import { type Payload, readPayload } from '../../bootstrap/payload.js';
import { type ClusterStart, userDataFormatOf } from '../../contract/bootstrap.js';
import { RequestError } from '../../contract/core/failures.js';
import type { ClusterKeys } from '../../contract/schemas/kubernetes.js';
import type { Bootstrap, MachineRequest } from '../../contract/schemas/requests.js';
import type { SnapshotLink } from '../../model/restore.js';
import { asPairs, digestOf } from '../../planning/digest.js';
import { unseal } from '../../sealing/seal.js';
import type { Engine } from '../engine.js';
import { openKubeadmSpec } from '../runtime/kubeadm-facts.js';

export type DataSubject = Pick<MachineRequest, 'cluster' | 'role' | 'spec' | 'kubernetesVersion'>;

export interface RenderTerms {
  joins?: boolean;
  /** Without them the data has placeholders, and serves only for checks. */
  keys?: ClusterKeys;
  snapshot?: SnapshotLink;
}

export interface RenderedPayload extends Payload {
  /** Rewording the spec does not change it. */
  rawDigest: string;
  start: ClusterStart;
  /** The data has a placeholder for a join token, which `beforeLaunch` must replace. */
  needsToken: boolean;
  /** For a master: what the cluster's `kubeadm-config` must say before it joins. */
  clusterConfiguration?: object;
}

/** Turns a KubeadmConfigSpec into the user data of one launch. */
export async function renderPayload(
  engine: Pick<Engine, 'keys'>,
  { cluster, role, spec: machineSpec, kubernetesVersion }: DataSubject,
  bootstrap: Bootstrap,
  { joins, keys, snapshot: link }: RenderTerms,
): Promise<RenderedPayload> {
  const { endpoint } = cluster.kubernetes ?? {};
  if (!endpoint || !kubernetesVersion)
    throw RequestError.at(
      'bootstrap',
      'is kubeadm data, which needs kubernetesVersion and cluster.kubernetes.endpoint',
    );
  const spec = await openKubeadmSpec(engine, bootstrap, role);
  const starts = role === 'control-plane' && !joins;
  // kubeadm refuses a host with capitals, which a balancer's name may have.
  const described = { name: cluster.name, kubernetes: { ...cluster.kubernetes, endpoint: endpoint.toLowerCase() } };
  const snapshot = link && { ...link, url: (await unseal(link.sealedUrl, engine.keys)).toString() };
  const launch = { cluster: described, role, kubernetesVersion, starts, keys, snapshot };
  const { format, data } = renderKubeadm(spec, launch);
  if (format !== userDataFormatOf('kubeadm', machineSpec))
    throw RequestError.at('bootstrap', "must have format: ignition if the machine's spec has ignition, and only then");

  const { file, bootstrapToken } = spec.joinConfiguration?.discovery ?? {};
  return {
    ...(await readPayload(format, data)),
    rawDigest: digestOf(asPairs(partsOf(spec))),
    start: { effect: starts ? 'starts' : 'joins', command: 'kubeadm init' },
    needsToken: !starts && !file && !bootstrapToken?.token,
    clusterConfiguration: role === 'control-plane' ? clusterConfigurationOf(spec, launch) : undefined,
  };
}
