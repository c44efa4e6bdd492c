import { memberName, parseMemberName } from '../../contract/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Loss, Machine } from '../../contract/schemas/results.js';
import { asRemembered } from '../../model/cluster.js';
import { type InstanceView, toMachine } from '../../model/instance.js';
import type { BootedData } from '../../model/inventory.js';
import { assumeRegistered, incarnationsIn, instanceOf, type MachineRef } from '../../model/ledger.js';
import { DATA_KINDS, ofKind, type Registration, REGISTRATION_KINDS, type StoredData } from '../../model/resources.js';
import type { Aws } from '../aws/sessions.js';
import { describeInstance } from '../ec2/instances.js';
import type { Engine } from '../engine.js';
import { readRecord, recordOf } from '../records/store.js';
import { clockOf } from '../runtime/waiting.js';
import { asMachine, machinesOf } from './listing.js';
import { incarnationsOf, scopeOf, surveyCluster, type SurveyedPool } from './survey.js';

export interface FoundMachine {
  machine: Machine;
  instance?: InstanceView;
  registrations: Registration[];
  data?: { resource: StoredData; expiresAt?: number };
  /** Set if its data went at its ttl, and not because anyone said that it had booted. */
  dataExpiredAt?: number;
  losses?: Loss[];
}

/** All that the records and EC2 say of one machine, or of one member of a pool. */
export async function findMachine(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  name: string,
  instanceId?: string,
): Promise<FoundMachine | undefined> {
  const {
    machines: [surveyed],
    pools: [pool],
  } = await surveyCluster(engine, aws, cluster, { only: scopeOf([name]) });
  const member = pool?.state.members.find(({ id }) => memberName(pool.name, id) === name);
  if (pool && member) {
    const { copies, losses } = pool.state.ledger;
    const data = copies.find(({ incarnation }) => member.instance?.member?.token.startsWith(incarnation));
    return { machine: asMachine(pool.name, member), instance: member.instance, registrations: [], data, losses };
  }

  const machine =
    surveyed && machinesOf(surveyed, clockOf(engine)).find((one) => !instanceId || one.instanceId === instanceId);
  if (!surveyed || !machine) return pool && lostMember(aws, pool, name);
  const { machine: current, successor } = incarnationsOf(cluster, surveyed);
  const incarnation = instanceOf(successor)?.id === machine.instanceId ? successor : current;
  if (incarnation) assumeRegistered(incarnation, cluster);
  const [resource] = ofKind(incarnation?.resources ?? [], ...DATA_KINDS);
  return {
    machine,
    instance: surveyed.instances.find(({ id }) => id === machine.instanceId),
    registrations: ofKind(incarnation?.resources ?? [], ...REGISTRATION_KINDS),
    data: resource && { resource, expiresAt: incarnation?.dataExpiresAt },
    dataExpiredAt: incarnation?.dataExpiredAt,
  };
}

/** EC2 shows why a member ended for about an hour. */
async function lostMember(
  aws: Aws,
  { name: pool, record, state }: SurveyedPool,
  name: string,
): Promise<FoundMachine | undefined> {
  const { losses } = state.ledger;
  if (!record.run || !losses.some((loss) => loss.name === name)) return undefined;
  const instance = await describeInstance(aws, parseMemberName(name)?.instanceId ?? '');
  return instance && { machine: { ...toMachine(name, instance, []), pool }, instance, registrations: [], losses };
}

/** `id` may be any word. */
export async function findByInstanceId(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  id: string,
): Promise<FoundMachine | undefined> {
  const { facts, member } = (/^i-[0-9a-f]+$/.test(id) ? await describeInstance(aws, id) : undefined) ?? {};
  const name = member ? memberName(member.pool, id) : facts?.machine;
  return name ? findMachine(engine, aws, cluster, name, id) : undefined;
}

/**
 * A machine's stored data, if its instances have all started while a create or a replacement still holds its lock.
 * That workflow may be waiting for the very hook that wants the data removed.
 */
export async function findBootedData(engine: Engine, { cluster, name }: MachineRef): Promise<BootedData | undefined> {
  const aws = await engine.aws.open(cluster);
  const {
    queue: [holder],
    ledger,
  } = await readRecord(engine, recordOf('machine', aws, cluster.name, name));
  if (holder?.intent !== 'create' || !ledger.machine) return undefined;
  const incarnations = incarnationsIn(ledger);
  for (const incarnation of incarnations.filter(({ stage }) => stage !== 'established')) {
    const id = instanceOf(incarnation)?.id;
    if (!id || (await describeInstance(aws, id))?.state !== 'running') return undefined;
  }
  return {
    cluster: asRemembered(cluster, [ledger.machine.cluster]),
    data: ofKind(
      incarnations.flatMap(({ resources }) => resources),
      ...DATA_KINDS,
    ),
    holderId: holder.workflowId,
  };
}
