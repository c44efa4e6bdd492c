import type { Cluster } from './schemas/cluster.js';
import type { WorkflowName } from './schemas/requests.js';

/** The fields of `cluster.kubernetes` that are sealed. They are large, so nothing but the request itself holds them. */
export const SEALED_PARTS = ['addons', 'keys'] as const;

export type SealedPart = (typeof SEALED_PARTS)[number];

/** No other workflow needs the sealed parts. */
export const LAUNCHING_WORKFLOWS: WorkflowName[] = [
  'applyCluster',
  'restoreCluster',
  'createMachine',
  'createMachines',
  'planCluster',
  'replaceMachine',
];

/** Whether a value has the form of a compact JWE with no encrypted key, which JSON never has. */
export function isSealed(value: string): boolean {
  return /^[\w-]+\.\.[\w-]+\.[\w-]+\.[\w-]+$/.test(value);
}

export function withoutSealedParts(cluster: Cluster): Cluster {
  if (!cluster.kubernetes) return cluster;
  const { addons, keys, ...kubernetes } = cluster.kubernetes;
  return { ...cluster, kubernetes };
}
