import type { Cluster } from '../contract/schemas/cluster.js';
import type { Role } from '../contract/schemas/requests.js';
import type { CleanupEntry } from '../contract/schemas/results.js';
import { chunkNames, type DataOwner, objectKey, secretPrefix } from './stored-names.js';
import type { StoreLocation } from './tags.js';

// The shapes in this file are stored in workflow histories and memos. If you change one, convert its old form in compat/.

/** A `RunInstances` call, fixed before it is first sent so that every replay of its token is the same call. */
export interface FrozenLaunch {
  kind: 'launch';
  token: string;
  /** The call's parameters as JSON, less the user data. */
  parameters: string;
  sealedUserData: string;
  /** After this the user data points at nothing, so the call is no longer worth sending. */
  usableUntil?: number;
  /** Set if this replaces a launch that went stale, to when the first one did. It keeps that launch's place in the queue. */
  replacesSince?: number;
  /** After a teardown that could not settle it: the last time that a send may have reached EC2. */
  doubtSince?: number;
}

export interface InstanceResource {
  kind: 'instance';
  id: string;
  incarnation: string;
  launchedAt: number;
  /** Noted while it runs, because EC2 shows no disks for an instance that has ended. */
  keptVolumeIds?: string[];
}

export interface StoredObject {
  kind: 'object';
  bucket: string;
  key: string;
}

export interface StoredChunks {
  kind: 'secret' | 'parameter';
  prefix: string;
  count: number;
}

/** An Elastic IP or a dedicated host. Without an id it is found by its token tag. */
export interface Allocation {
  kind: 'address' | 'host';
  token: string;
  id?: string;
  /** When it was allocated. While it is unsettled, the latest time that it can have been. */
  allocatedAt?: number;
  /** The call may have been sent, and its outcome is not known. */
  unsettled?: boolean;
}

export type Registration =
  | { kind: 'target'; instanceId: string; arn: string; port?: number; privateIp?: string }
  | { kind: 'classic-target'; instanceId: string; balancer: string };

/** The tags that an adoption adds to an instance that the engine did not launch. */
export interface AdoptionTags {
  kind: 'tags';
  instanceId: string;
  incarnation: string;
  keys: string[];
}

export type StoredData = StoredObject | StoredChunks;
export type Resource = FrozenLaunch | InstanceResource | StoredData | Allocation | Registration | AdoptionTags;
export type ResourceOf<Kind extends Resource['kind']> = Resource & { kind: Kind };

export const DATA_KINDS = ['object', 'secret', 'parameter'] as const;

export const REGISTRATION_KINDS = ['target', 'classic-target'] as const;

export function ofKind<Kind extends Resource['kind']>(resources: Resource[], ...kinds: Kind[]): ResourceOf<Kind>[] {
  return resources.filter((resource): resource is ResourceOf<Kind> => kinds.includes(resource.kind as Kind));
}

/** How a report names the resource: one id, or one for each chunk. */
export function resourceIds(resource: Resource): string[] {
  switch (resource.kind) {
    case 'launch':
      return [resource.token];
    case 'instance':
      return [resource.id];
    case 'object':
      return [`s3://${resource.bucket}/${resource.key}`];
    case 'secret':
    case 'parameter':
      return chunkNames(resource.prefix, resource.count);
    case 'address':
    case 'host':
      return [resource.id ?? resource.token];
    case 'target':
      return [resource.arn];
    case 'classic-target':
      return [resource.balancer];
    case 'tags':
      return [resource.instanceId];
  }
}

export function entriesFor(resource: Resource, outcome: CleanupEntry['outcome'], reason?: string): CleanupEntry[] {
  return resourceIds(resource).map((id) => ({ kind: resource.kind, id, outcome, ...(reason && { reason }) }));
}

export function storedData(location: StoreLocation, role: Role, owner: DataOwner): StoredData {
  if (location.store === 's3') return { kind: 'object', bucket: location.bucket, key: objectKey(role, owner) };
  const kind = location.store === 'secrets-manager' ? 'secret' : 'parameter';
  return { kind, prefix: secretPrefix(location.store, owner), count: location.count };
}

export function registrationsFor(cluster: Cluster, role: Role, instanceId: string, privateIp?: string): Registration[] {
  if (role !== 'control-plane') return [];
  const { controlPlaneTargetGroups: groups = [], controlPlaneClassicLoadBalancers: balancers = [] } = cluster;
  return [
    ...groups.map((group) => ({ kind: 'target' as const, instanceId, privateIp, ...group })),
    ...balancers.map((balancer) => ({ kind: 'classic-target' as const, instanceId, balancer })),
  ];
}

/** Whether the cluster has asked that a failure to delete this kind be reported and nothing more. */
export function isBestEffort(cluster: Cluster, kind: string): boolean {
  if (kind === 'volume') return true;
  if (kind === 'secret' || kind === 'parameter') return cluster.bestEffortDeleteSecrets === true;
  const flags = [
    cluster.s3Bucket?.bestEffortDeleteObjects,
    cluster.preserveBootstrapIgnition,
    cluster.bestEffortDeleteIgnition,
  ];
  return (kind === 'object' || kind === 'bucket') && flags.includes(true);
}

/** Tells one registration of an instance from its others. */
export function registrationKey(registration: Registration): string {
  return registration.kind === 'target' ? `${registration.arn} ${registration.port ?? ''}` : registration.balancer;
}

/** The name of a target group, or of a classic balancer. */
export function balancerName(id: string): string {
  return id.split('/')[1] ?? id;
}

export function locationOf(data: StoredData): StoreLocation {
  if (data.kind === 'object') return { store: 's3', bucket: data.bucket };
  return { store: data.kind === 'secret' ? 'secrets-manager' : 'ssm-parameter-store', count: data.count };
}

/** The data volumes that an instance has left, as its image says it should. They fail no delete. */
export function keptVolumeEntries(ids: string[] = []): CleanupEntry[] {
  const reason = 'its image says to keep it. It costs money until you delete it';
  return ids.map((id) => ({ kind: 'volume', id, outcome: 'left-behind', reason }));
}
