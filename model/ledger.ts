import type { Cluster } from '../contract/schemas/cluster.js';
import type { Heal } from '../contract/schemas/health.js';
import type { DrainTimeouts, Role } from '../contract/schemas/requests.js';
import type { Machine } from '../contract/schemas/results.js';
import type { Applied } from './fields.js';
import {
  type AdoptionTags,
  DATA_KINDS,
  type InstanceResource,
  ofKind,
  type Registration,
  REGISTRATION_KINDS,
  registrationsFor,
  type Resource,
  resourceIds,
  type ResourceOf,
} from './resources.js';

// The shapes in this file are stored in workflow histories and memos. If you change one, convert its old form in compat/.

export interface ClusterRef {
  cluster: Cluster;
}

/** A machine or a pool. */
export interface MachineRef extends ClusterRef {
  name: string;
}

/** A machine or a pool, as its record has it. */
export interface Dated {
  /** When the newest request began that has changed it. Absent before 0.4.0, and if it is known only from tags. */
  requestedAt?: number;
}

/** One life of a machine, from a launch or adoption to its delete or replacement. */
export interface Incarnation extends Dated {
  id: string;
  role: Role;
  digest: string;
  /** As it was last applied, for work that has no request, or one that gives only names. */
  cluster: Cluster;
  /** Absent if 0.1.0 made it, or if it is known only from its tags. */
  applied?: Applied;
  /** A digest of the bootstrap data in the request that launched it. Absent before 0.3.0, and if it is known only from tags. */
  bootstrapDigest?: string;
  /** Set anew by each update. Default: `id`. */
  generation?: string;
  /** An update has begun and not ended, so the instance may have some of it. */
  isHalfUpdated?: boolean;
  /**
   * `making`: no caller has been given this machine, so a failure rolls it back.
   * `established`: it may be a live node, and only a delete removes it.
   * `removing`: a rollback or delete has begun, and whoever comes next finishes it.
   */
  stage: 'making' | 'established' | 'removing';
  /** A caller was given this machine before its cleanup began, so it may still be a live node. */
  wasInUse?: boolean;
  /** It was made by a batch that rolls back on failure. */
  isRevocable?: boolean;
  /** A caller other than its maker has been given it, so its maker's batch may not roll it back. */
  isShared?: boolean;
  /** It was launched as a machine of a new cluster, and not into a running one. */
  isFounder?: boolean;
  /** A successor that is to have its predecessor's Elastic IP. */
  awaitsAddress?: boolean;
  /** For a successor: whether its request has a `beforeDelete`. Absent if 0.2.0 launched it. */
  hasBeforeDelete?: boolean;
  /** A successor that is known only from its tags, and has yet to pass its gate again. */
  isFromTags?: boolean;
  /** Written ahead: each is listed before the call that makes it. */
  resources: Resource[];
  /** All that a rollback removes, for an instance that the engine did not launch. */
  adoption?: AdoptionTags;
  drainTimeouts?: DrainTimeouts;
  /** With this, the record keeps the request that healing launches from. */
  heal?: Exclude<Heal, false>;
  /** For a master with kubeadm data: how long its certificates last. */
  certificateDays?: number;
  ttlMs: number;
  dataExpiresAt?: number;
  /** When its data was removed for being past its ttl. */
  dataExpiredAt?: number;
  warnings: string[];
  /** What the create returned. Absent while something is still to be attached. */
  ready?: { machine: Machine; at: number };
}

export interface Leftover {
  resource: Resource;
  /** Each delete tries the resource again, but it neither fails a delete nor keeps the record open. */
  forgiven: boolean;
}

/** All that the engine remembers about one machine name. */
export interface Ledger {
  /** Rises with each write, so that a write that arrives late cannot undo a newer one. */
  revision: number;
  /** Tells a writer that holds no lock whether its write was the one that the record took. */
  writeId?: string;
  machine?: Incarnation;
  /** While `machine` is being replaced. It is `established` once it has passed its gate. */
  successor?: Incarnation;
  leftovers: Leftover[];
  /** Recent incarnations that are over, and `<incarnation>/<instance id>` for their instances, which reads may still show. */
  retired: string[];
  /** When the latest delete began. A create that began earlier was in flight, however late it reaches the lock. */
  deletedAt?: number;
}

export function incarnationsIn({ machine, successor }: Partial<Ledger> = {}): Incarnation[] {
  return [machine, successor].filter((incarnation) => incarnation !== undefined);
}

export function instanceOf(incarnation: Incarnation | undefined): InstanceResource | undefined {
  return ofKind(incarnation?.resources ?? [], 'instance')[0];
}

export function forget(incarnation: Incarnation, resource: Resource): void {
  incarnation.resources = incarnation.resources.filter((other) => other !== resource);
}

/** Takes removed data out of the ledger. Data that stays is still listed, for its ttl and the delete to try again. */
export function forgetData(ledger: Ledger, goneIds: string[], dataExpiredAt?: number): void {
  for (const incarnation of incarnationsIn(ledger)) {
    const gone = ofKind(incarnation.resources, ...DATA_KINDS).filter((data) =>
      resourceIds(data).every((id) => goneIds.includes(id)),
    );
    for (const data of gone) forget(incarnation, data);
    if (gone.length > 0) Object.assign(incarnation, { dataExpiresAt: undefined, dataExpiredAt });
  }
}

export function hasNothingLeft({ machine, leftovers }: Ledger): boolean {
  return !machine && leftovers.every(({ forgiven }) => forgiven);
}

/** Whether an instance is of a retired incarnation. Tags can be copied, so it goes by instance id where the ledger has one. */
export function isRetired({ retired }: Ledger, instanceId: string, incarnation: string): boolean {
  const instances = retired.filter((entry) => entry.startsWith(`${incarnation}/`));
  return instances.length > 0 ? instances.includes(`${incarnation}/${instanceId}`) : retired.includes(incarnation);
}

/** Whether the ledger has the instance, or the launch that made it. */
export function isOnRecord(ledger: Ledger | undefined, instanceId: string, token?: string): boolean {
  const resources = incarnationsIn(ledger).flatMap((incarnation) => incarnation.resources);
  return ofKind(resources, 'instance', 'launch').some((it) =>
    it.kind === 'instance' ? it.id === instanceId : it.token === token,
  );
}

/** Tags do not say which balancers a machine joined, so a machine known only from tags is assumed to be in the cluster's. */
export function registrationsOf({ stage, ready, role, resources }: Incarnation, cluster: Cluster): Registration[] {
  const recorded = ofKind(resources, ...REGISTRATION_KINDS);
  if (stage !== 'established' || ready || recorded.length > 0) return recorded;
  return ofKind(resources, 'instance').flatMap(({ id }) => registrationsFor(cluster, role, id));
}

/** Enters the assumed registrations in the ledger, so that a teardown removes them. */
export function assumeRegistered(incarnation: Incarnation, cluster: Cluster): void {
  incarnation.resources = [...new Set([...incarnation.resources, ...registrationsOf(incarnation, cluster)])];
}

export function otherDataMessage(machine: string): string {
  return `machine ${machine} was made with other bootstrap data than this request's. Only a new instance gets the new data`;
}

const RETIRED_TO_REMEMBER = 40;

/** Forgets an incarnation and its instances. If it was the machine, its successor takes its place. */
export function retire(
  ledger: Ledger,
  incarnation: Incarnation,
  instances: Pick<InstanceResource, 'id' | 'incarnation'>[],
): void {
  if (incarnation === ledger.machine) ledger.machine = ledger.successor;
  ledger.successor = undefined;
  const entries = instances.flatMap(({ id, incarnation: owner }) => [owner, `${owner}/${id}`]);
  ledger.retired = [...new Set([...ledger.retired, incarnation.id, ...entries])].slice(-RETIRED_TO_REMEMBER);
}

/** The resources of all these incarnations that are of the given kinds. */
export function resourcesOf<Kind extends Resource['kind']>(
  incarnations: Incarnation[],
  ...kinds: Kind[]
): ResourceOf<Kind>[] {
  return incarnations.flatMap(({ resources }) => ofKind(resources, ...kinds));
}
