import { parseMemberName } from '../../contract/core/pools.js';
import { failure } from '../../model/failure.js';
import { isEnding } from '../../model/instance.js';
import type { Deletable, TaggedMachine } from '../../model/inventory.js';
import { forget, type Incarnation, type MachineRef } from '../../model/ledger.js';
import { ofKind } from '../../model/resources.js';
import { taggedMachines } from '../../planning/machine-state.js';
import { type Claims, copyWarnings, disputeMessage, isPresumed, judgeClaims } from '../../planning/ownership.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { claimMachine } from '../records/machine.js';
import { readRecord, recordOf } from '../records/store.js';
import { keepTrying, unlessCancelled, untilDeadline } from '../runtime/waiting.js';
import { addresses } from './addresses.js';
import { findByToken } from './allocations.js';
import { describeInstance, instancesOfMachine } from './instances.js';

/** The incarnations that EC2's tags show for a name, newest first. */
export async function findMachineByTags(engine: Engine, ref: MachineRef): Promise<TaggedMachine[]> {
  const session = await openCluster(engine, ref);
  return keepTrying(engine, { deadline: Infinity }, () => searchByTags(session, ref.name));
}

/** What EC2's tags show for the name in a delete, which may be that of a pool's member. */
export async function findDeletableByTags(engine: Engine, ref: MachineRef, timeoutMs: number): Promise<Deletable> {
  const session = await openCluster(engine, ref);
  const search = async (): Promise<Deletable> => {
    const [{ own, copies }, member] = await Promise.all([claimsOn(session, ref.name), memberNamed(session, ref.name)]);
    return {
      tagged: [...taggedMachines(ref.cluster, own), ...member.tagged],
      warnings: [...copyWarnings(copies), ...member.warnings],
    };
  };
  return untilDeadline(engine, Date.now() + timeoutMs, search, (error) =>
    failure('Timeout', `Could not search EC2 for machine ${ref.name}: ${error.message}. Try again.`),
  );
}

/**
 * `claimMachine`, and for a create that finds no machine on record, the search that it needs next. That saves an activity.
 * If the search fails, the lock is held all the same, and the workflow searches with `findMachineByTags`.
 */
export async function claimAndSearch(
  ...args: Parameters<typeof claimMachine>
): Promise<Awaited<ReturnType<typeof claimMachine>> & { tagged?: TaggedMachine[] }> {
  const [engine, ref, intent] = args;
  const held = await claimMachine(...args);
  if (intent !== 'create' || held.ledger.machine) return held;
  const search = openCluster(engine, ref).then((session) => searchByTags(session, ref.name));
  return { ...held, tagged: await unlessCancelled(search).catch(() => undefined) };
}

async function claimsOn({ engine, aws, cluster }: ClusterSession, name: string): Promise<Claims> {
  const instances = await instancesOfMachine(aws, cluster.name, name);
  if (!instances.some((one) => one.copyOf ?? isPresumed(one))) return { own: instances, copies: [], disputed: [] };
  return judgeClaims(instances, (await readRecord(engine, recordOf('machine', aws, cluster.name, name))).ledger);
}

async function searchByTags(session: ClusterSession, name: string): Promise<TaggedMachine[]> {
  const { aws, cluster } = session;
  const { own, disputed } = await claimsOn(session, name);
  if (disputed.length > 0) throw failure('Conflict', disputeMessage(name, disputed));
  const tagged = taggedMachines(cluster, own);
  const [successor] = tagged.filter(({ isSuccessor }) => isSuccessor);
  const [address] = ofKind(successor?.incarnation.resources ?? [], 'address');
  // A successor whose own address does not exist was waiting for its predecessor's.
  if (successor && address && !(await findByToken(addresses, aws, address.token))) {
    forget(successor.incarnation, address);
    successor.incarnation.awaitsAddress = true;
  }
  return tagged;
}

/** A member is deleted as a machine that has nothing but its instance. Its pool then finds it gone. */
async function memberNamed({ engine, aws, cluster }: ClusterSession, name: string): Promise<Deletable> {
  const { pool, instanceId: id } = parseMemberName(name) ?? {};
  if (!pool || !id) return { tagged: [], warnings: [] };
  const [{ ledger }, instance] = await Promise.all([
    readRecord(engine, recordOf('pool', aws, cluster.name, pool)),
    describeInstance(aws, id),
  ]);
  const isTagged = instance?.member?.cluster === cluster.name && instance.member.pool === pool;
  if (!isTagged && !(id in ledger.members))
    return { tagged: [], warnings: copyWarnings(instance?.copyOf ? [instance] : []) };
  const launchedAt = instance?.launchedAt ?? ledger.launches.find(({ ids }) => ids.includes(id))?.at ?? 0;
  const resources = [{ kind: 'instance' as const, id, incarnation: id, launchedAt }];
  const blank = { digest: '', ttlMs: 0, warnings: [] };
  const incarnation: Incarnation = { ...blank, id, role: 'node', cluster, stage: 'established', resources };
  const tagged = [{ incarnation, instanceId: id, token: id, isEnding: instance !== undefined && isEnding(instance) }];
  return { tagged, warnings: [] };
}
