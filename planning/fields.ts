import type { Cluster } from '../contract/schemas/cluster.js';
import type { Role } from '../contract/schemas/requests.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import { isObject } from '../contract/validation/parse.js';
import type { Fields } from '../model/fields.js';
import type { AcceptedCreate, KubeadmFacts } from '../model/requests.js';
import type { MachineFacts } from '../model/tags.js';
import { digestOf, essentialSpec } from './digest.js';

export interface Described {
  cluster: Cluster;
  role: Role;
  spec: MachineSpec;
  kubernetesVersion?: string;
  kubeadm?: KubeadmFacts;
}

/** A longer value is stored as its digest, so that a ledger stays small whatever the request. */
const LONGEST_VALUE = 2000;

/** Everything in a request that affects an instance once it exists, by path. */
export function fieldsOf(described: Described, longest = LONGEST_VALUE): Fields {
  const { cluster, role, spec, kubernetesVersion, kubeadm } = described;
  const {
    additionalTags,
    securityGroups: groups,
    controlPlaneTargetGroups,
    controlPlaneClassicLoadBalancers,
  } = cluster;
  const ofControlPlane = {
    securityGroups: groups,
    controlPlaneTargetGroups: controlPlaneTargetGroups?.map(({ arn, port }) => (port ? `${arn}=${port}` : arn)).sort(),
    controlPlaneClassicLoadBalancers: controlPlaneClassicLoadBalancers?.toSorted(),
  };
  const ofNode = { securityGroups: { ...groups, controlplane: undefined } };
  const ofCluster = flatten({ additionalTags, ...(role === 'node' ? ofNode : ofControlPlane) }, 'cluster');
  const entries: [string, unknown][] = [
    ['role', role],
    ...flatten(versionOf({ kubernetesVersion }), 'kubernetesVersion'),
    // An adopted machine is the same machine once its request stops naming its instance.
    ...flatten(essentialSpec({ ...spec, providerID: undefined, instanceID: undefined }), 'spec'),
    ...Object.entries(kubeadm?.fields ?? {}),
    ...ofCluster.filter(([, value]) => typeof value !== 'object' || Object.keys(value ?? {}).length > 0),
  ];
  return Object.fromEntries(
    entries.map(([path, value]) => [
      path,
      JSON.stringify(value).length > longest ? `sha256:${digestOf(value)}` : value,
    ]),
  );
}

export function versionOf({ kubernetesVersion }: Pick<Described, 'kubernetesVersion'>): string | undefined {
  return kubernetesVersion?.replace(/^v?/, 'v');
}

function flatten(value: unknown, path: string): [string, unknown][] {
  if (value === undefined) return [];
  if (isObject(value) && Object.keys(value).length > 0) {
    return Object.entries(value).flatMap(([key, item]) => flatten(item, `${path}.${key}`));
  }
  return [[path, value]];
}

/** The part of an instance's tags that comes from its request. */
export function factsOf(request: AcceptedCreate): Omit<MachineFacts, 'token' | 'extras'> {
  const { cluster, name, incarnation, role, digest, launchDigest, ttlMs } = request;
  const kubernetesVersion = versionOf(request);
  return { cluster: cluster.name, machine: name, incarnation, role, digest, launchDigest, ttlMs, kubernetesVersion };
}
