import { dataFieldsIn } from './bootstrap.js';
import { isObject } from './core/objects.js';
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

/** Where a request, which need not be valid, holds a secret in plain text. */
export function unsealedPathsIn(request: unknown): string[] {
  const cluster = isObject(request) && request.cluster;
  const parts = isObject(cluster) && isObject(cluster.kubernetes) ? cluster.kubernetes : {};
  const isPlain = (value: unknown): boolean => (typeof value === 'string' ? !!value && !isSealed(value) : !!value);
  return [
    ...dataFieldsIn(request).flatMap(({ data, path }) => (data.text ? `${path}.text` : [])),
    ...SEALED_PARTS.flatMap((part) => (isPlain(parts[part]) ? `cluster.kubernetes.${part}` : [])),
  ];
}

export function withoutSealedParts(cluster: Cluster): Cluster {
  if (!cluster.kubernetes) return cluster;
  const { addons, keys, ...kubernetes } = cluster.kubernetes;
  return { ...cluster, kubernetes };
}
