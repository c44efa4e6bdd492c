import type { Fallback, MachineEntry } from './schemas/requests.js';
import type { MachineSpec } from './schemas/spec.js';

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
