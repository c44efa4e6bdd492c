import { parseMemberName } from '../../contract/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { failure } from '../../model/failure.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import type { TaggedMachine } from '../../model/inventory.js';
import { forget, type Incarnation, type MachineRef } from '../../model/ledger.js';
import { ofKind, type Resource, storedData } from '../../model/resources.js';
import { clientToken, type MachineFacts } from '../../model/tags.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { readRecord, recordOf } from '../records/store.js';
import { keepTrying, isOutOfRetries } from '../runtime/waiting.js';
import { addresses } from './addresses.js';
import { findByToken } from './allocations.js';
import { describeInstance, instancesOfMachine } from './instances.js';

/** What EC2's tags alone say of a name, newest first. A delete gives `patienceMs`, and may be of a pool's member. */
export async function findMachineByTags(
  engine: Engine,
  { cluster, name }: MachineRef,
  patienceMs?: number,
): Promise<TaggedMachine[]> {
  const aws = await engine.aws.open(cluster);
  const limit = { deadline: Date.now() + (patienceMs ?? Infinity), outlastThrottling: true };
  const [instances, members] = await keepTrying(engine, limit, () =>
    Promise.all([
      instancesOfMachine(aws, cluster.name, name),
      patienceMs === undefined ? [] : memberNamed(engine, aws, cluster, name),
    ]),
  ).catch((error: unknown) => {
    if (!isOutOfRetries(error)) throw error;
    throw failure('Timeout', `Could not search EC2 for machine ${name}: ${error.message}. Try again.`);
  });
  const tagged = taggedMachines(cluster, instances);
  const [successor] = tagged.filter(({ isSuccessor }) => isSuccessor);
  const [address] = ofKind(successor?.incarnation.resources ?? [], 'address');
  // A delete looks for every address itself.
  if (successor && address && patienceMs === undefined && !(await findByToken(addresses, aws, address.token))) {
    forget(successor.incarnation, address);
    successor.incarnation.awaitsAddress = true;
  }
  return [...tagged, ...members];
}

/** Newest first. Two live incarnations are a replacement that was under way. */
export function taggedMachines(cluster: Cluster, instances: InstanceView[]): TaggedMachine[] {
  const tagged = instances
    .flatMap((instance) => (instance.facts ? [taggedMachine(cluster, instance, instance.facts)] : []))
    .sort((a, b) => (a.incarnation.id < b.incarnation.id ? 1 : -1));
  const [newest, older] = tagged.filter(({ isEnding }) => !isEnding);
  if (newest && older && older.incarnation.id !== newest.incarnation.id) newest.isSuccessor = true;
  return tagged;
}

export function taggedMachine(cluster: Cluster, instance: InstanceView, facts: MachineFacts): TaggedMachine {
  const { incarnation: id, role, digest, ttlMs, data, extras, token } = facts;
  const resources: Resource[] = [
    { kind: 'instance', id: instance.id, incarnation: id, launchedAt: instance.launchedAt },
    ...(data ? [storedData(data, role, facts)] : []),
    ...extras.map((kind) => ({ kind, token: kind === 'host' ? token : clientToken(id, kind) })),
  ];
  const dataExpiresAt = data && instance.launchedAt + ttlMs;
  return {
    incarnation: { id, role, digest, cluster, stage: 'established', resources, ttlMs, dataExpiresAt, warnings: [] },
    instanceId: instance.id,
    token,
    isEnding: isEnding(instance),
  };
}

/** A member is deleted as a machine that has nothing but its instance. Its pool then finds it gone. */
async function memberNamed(engine: Engine, aws: Aws, cluster: Cluster, name: string): Promise<TaggedMachine[]> {
  const { pool, instanceId: id } = parseMemberName(name) ?? {};
  if (!pool || !id) return [];
  const [{ ledger }, instance] = await Promise.all([
    readRecord(engine, recordOf('pool', aws, cluster.name, pool)),
    describeInstance(aws, id),
  ]);
  const isTagged = instance?.member?.cluster === cluster.name && instance.member.pool === pool;
  if (!isTagged && !ledger.members.includes(id)) return [];
  const launchedAt = instance?.launchedAt ?? ledger.launches.find(({ ids }) => ids.includes(id))?.at ?? 0;
  const resources = [{ kind: 'instance' as const, id, incarnation: id, launchedAt }];
  const incarnation: Incarnation = {
    id,
    role: 'node',
    digest: '',
    cluster,
    stage: 'established',
    resources,
    ttlMs: 0,
    warnings: [],
  };
  return [{ incarnation, instanceId: id, token: id, isEnding: instance !== undefined && isEnding(instance) }];
}
