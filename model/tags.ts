import type { Role } from '../contract/schemas/requests.js';
import type { SecretStore } from '../contract/bootstrap.js';
import type { Tags } from '../contract/core/ec2.js';
import type { DataOwner } from './stored-names.js';

/** These keys and their values outlive releases: add to `record`, and change nothing. */
export const TAG = {
  cluster: 'millwright/cluster',
  machine: 'millwright/machine',
  /** On a pool's member, in place of `machine`. */
  pool: 'millwright/pool',
  /** `<incarnation>-<attempt>`: the client token of the call that made the resource. */
  token: 'millwright/token',
  digest: 'millwright/digest',
  /** On a pool's member, in place of `digest`: a digest of all that only a replacement can change. */
  revision: 'millwright/revision',
  store: 'millwright/store',
  /** `key=value` words, so that a later release can say more without using up more of EC2's 50 tags. */
  record: 'millwright/record',
  /** On a bucket, once it is fully set up: a digest of the grants in its policy. */
  grants: 'millwright/grants',
} as const;

export type StoreLocation = { store: 's3'; bucket: string } | { store: SecretStore; count: number };

/** What an instance's tags say: enough to delete the machine with no other memory. */
export interface MachineFacts extends DataOwner {
  token: string;
  role: Role;
  digest: string;
  data?: StoreLocation;
  ttlMs: number;
  /** Made for the machine, and found by their own tags. */
  extras: ('address' | 'host')[];
  /** This and the next two are absent on an instance from before 0.3.0. A digest of what only a replacement can change. */
  launchDigest?: string;
  kubernetesVersion?: string;
  /** As it was launched, so that a change by hand shows. */
  instanceType?: string;
  /** The one instance that these tags are for. Set where its client token does not show that, as for an adopted one. */
  instanceId?: string;
  /** The Temporal namespace that manages it, as `planning/manager.ts` writes that. Absent on an instance from before 0.4.0. */
  manager?: string;
}

/** Stands for the attempt in the token of an instance that the engine did not launch. */
export const ADOPTED = 'adopted';

export function clientToken(incarnation: string, attempt: number | string): string {
  return `${incarnation}-${attempt}`;
}

export function isAdoptionToken(token: string): boolean {
  return token.endsWith(`-${ADOPTED}`);
}

export function incarnationOf(token: string): string {
  return token.replace(/-.*/, '');
}

export function ownerTags(cluster: string, machine: string, token: string): Tags {
  return { [TAG.cluster]: cluster, [TAG.machine]: machine, [TAG.token]: token };
}

export function readOwner(tags: Tags): (DataOwner & { token: string }) | undefined {
  const { [TAG.cluster]: cluster, [TAG.machine]: machine, [TAG.token]: token } = tags;
  if (!cluster || !machine || !token) return undefined;
  return { cluster, machine, token, incarnation: incarnationOf(token) };
}

export function factTags(facts: MachineFacts): Tags {
  const { cluster, machine, token, role, digest, data, ttlMs, extras, launchDigest, kubernetesVersion, instanceType } =
    facts;
  const words = {
    v: 1,
    role,
    ttl: ttlMs,
    extras: extras.join('+'),
    type: instanceType,
    launch: launchDigest,
    k8s: kubernetesVersion,
    instance: facts.instanceId,
  };
  const record = Object.entries(words)
    .flatMap(([key, value]) => (value === undefined ? [] : `${key}=${value}`))
    .join(' ');
  return {
    ...ownerTags(cluster, machine, token),
    [TAG.digest]: digest,
    [TAG.store]: data ? `${data.store}:${data.store === 's3' ? data.bucket : data.count}` : 'none',
    [TAG.record]: facts.manager ? withManager(record, facts.manager) : record,
  };
}

const LONGEST_VALUE = 256;

/** The manager comes last in `record`, where a long name can be cut short. */
export function withManager(record: string, manager: string): string {
  return `${record.replace(/ ns=\S*/, '')} ns=${manager}`.slice(0, LONGEST_VALUE);
}

export function readFacts(tags: Tags): MachineFacts | undefined {
  const owner = readOwner(tags);
  if (!owner) return undefined;
  const record = new Map((tags[TAG.record] ?? '').split(' ').map((word) => word.split('=') as [string, string]));
  const extras = record.get('extras')?.split('+') ?? [];
  return {
    ...owner,
    role: record.get('role') === 'control-plane' ? 'control-plane' : 'node',
    digest: tags[TAG.digest] ?? '',
    data: readStore(tags[TAG.store] ?? ''),
    ttlMs: Number(record.get('ttl')) || 0,
    extras: extras.filter((extra) => extra === 'address' || extra === 'host'),
    launchDigest: record.get('launch'),
    kubernetesVersion: record.get('k8s'),
    instanceType: record.get('type'),
    instanceId: record.get('instance'),
    manager: record.get('ns'),
  };
}

function readStore(value: string): StoreLocation | undefined {
  const [store, detail = ''] = value.split(':');
  if (store === 's3') return { store, bucket: detail };
  if (store === 'secrets-manager' || store === 'ssm-parameter-store') return { store, count: Number(detail) || 0 };
  return undefined;
}

/** What a member's tags say: enough to delete its pool, or take it over, with no other memory. */
export interface MemberFacts {
  cluster: string;
  pool: string;
  /** Its incarnation is that of the stored copy that the member booted from. */
  token: string;
  revision: string;
  data?: StoreLocation;
  ttlMs: number;
  instanceType?: string;
  manager?: string;
}

export function memberTags({ pool, revision, ...facts }: MemberFacts): Tags {
  const asMachine = { ...facts, machine: '', incarnation: '', role: 'node' as const, digest: '', extras: [] };
  const { [TAG.machine]: _machine, [TAG.digest]: _digest, ...shared } = factTags(asMachine);
  return { ...shared, [TAG.pool]: pool, [TAG.revision]: revision };
}

export function readMemberFacts(tags: Tags): MemberFacts | undefined {
  const { [TAG.pool]: pool = '', [TAG.revision]: revision = '' } = tags;
  const facts = readFacts({ ...tags, [TAG.machine]: pool });
  if (!facts) return undefined;
  const { cluster, token, data, ttlMs, instanceType, manager } = facts;
  return { cluster, pool, token, revision, data, ttlMs, instanceType, manager };
}

/** An incarnation's id begins with the time at which its request was accepted. */
export function startOf(incarnation: string): number {
  return parseInt(incarnation.slice(0, 9), 36);
}
