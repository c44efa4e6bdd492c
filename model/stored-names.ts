import type { SecretStore } from '../contract/bootstrap.js';
import type { Role } from '../contract/schemas/requests.js';

/** One life of a machine, from a create to its delete. Stored data is named after it, so names are never reused. */
export interface DataOwner {
  cluster: string;
  machine: string;
  incarnation: string;
}

/** CAPA's node policies allow reading and deleting under the first segment of each. */
export const SECRET_ROOTS: Record<SecretStore, string> = {
  'secrets-manager': 'aws.cluster.x-k8s.io/millwright',
  'ssm-parameter-store': '/cluster.x-k8s.io/millwright',
};

export function clusterSecretPrefix(store: SecretStore, cluster: string): string {
  return `${SECRET_ROOTS[store]}/${cluster}/`;
}

export function secretPrefix(store: SecretStore, { cluster, machine, incarnation }: DataOwner): string {
  return `${clusterSecretPrefix(store, cluster)}${machine}/${incarnation}`;
}

/**
 * Outside `SECRET_ROOTS`, so that no instance's policy reaches it. The cluster's name does not come last, because Secrets
 * Manager adds `-` and six characters to an ARN: the name for `prod-europe` would read as the ARN for `prod`.
 */
export function keysSecretName(cluster: string): string {
  return `millwright/keys/${cluster}/authorities`;
}

export function chunkNames(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}/${index}`);
}

export function parseChunkName(store: SecretStore, name: string): (DataOwner & { index: number }) | undefined {
  const root = `${SECRET_ROOTS[store]}/`;
  const match = name.startsWith(root)
    ? /^([^/]+)\/([^/]+)\/([0-9a-z]+)\/(\d{1,4})$/.exec(name.slice(root.length))
    : null;
  if (!match) return undefined;
  const [, cluster = '', machine = '', incarnation = '', index] = match;
  return { cluster, machine, incarnation, index: Number(index) };
}

export function objectKey(role: Role, { cluster, machine, incarnation }: DataOwner): string {
  return `${role}/${machine}/millwright/${cluster}/${incarnation}`;
}

export function parseObjectKey(key: string): DataOwner | undefined {
  const match = /^(?:control-plane|node)\/([^/]+)\/millwright\/([^/]+)\/([0-9a-z]+)$/.exec(key);
  if (!match) return undefined;
  const [, machine = '', cluster = '', incarnation = ''] = match;
  return { cluster, machine, incarnation };
}
