import type { Fallback, MachineEntry } from './schemas/requests.js';
import type { MachineSpec } from './schemas/spec.js';
import type { Cluster } from './schemas/cluster.js';

export function marketOf(spec: MachineSpec): NonNullable<MachineSpec['marketType']> {
  return spec.marketType ?? (spec.spotMarketOptions ? 'Spot' : 'OnDemand');
}

/** An instance stays with a host that was allocated for it. */
export function affinityOf(spec: MachineSpec): MachineSpec['hostAffinity'] {
  return spec.hostAffinity ?? (spec.dynamicHostAllocation && 'host');
}

function withFallback(spec: MachineSpec, fallback: Fallback): MachineSpec {
  const overlaid = { ...spec, ...fallback };
  if (fallback.marketType === 'OnDemand') delete overlaid.spotMarketOptions;
  return overlaid;
}

/** The specs to try, in order. */
export function candidateSpecs({ spec, fallbacks = [] }: Pick<MachineEntry, 'spec' | 'fallbacks'>): MachineSpec[] {
  return [spec, ...fallbacks.map((fallback) => withFallback(spec, fallback))];
}

export function namedInstanceId(spec: MachineSpec): string | undefined {
  return spec.instanceID ?? spec.providerID?.split('/').at(-1);
}

/** CAPA's: the images that the Cluster API project publishes. */
export const DEFAULT_LOOKUP = {
  imageLookupFormat: 'capa-ami-{{.BaseOS}}-?{{.K8sVersion}}-*',
  imageLookupOrg: '819546954734',
  imageLookupBaseOS: 'ubuntu-24.04',
};

/** The account of the role that the cluster assumes. With no role, only the worker knows the account. */
export function assumedAccount({ identity }: Cluster): string | undefined {
  return identity?.roleArn.split(':')[4];
}

/** The major, minor and patch numbers of a version such as `v1.34.3` or `3.5.16-0`. */
export function versionNumbers(version: string): [number, number, number] {
  const [major = 0, minor = 0, patch = 0] = (version.match(/\d+/g) ?? []).map(Number);
  return [major, minor, patch];
}

export function compareVersions(one: string, other: string): number {
  const [a, b] = [versionNumbers(one), versionNumbers(other)];
  return a[0] - b[0] || a[1] - b[1] || a[2] - b[2];
}
