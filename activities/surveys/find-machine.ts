import { memberName, parseMemberName } from '../../contract/core/pools.js';
import type { Loss, Machine } from '../../contract/schemas/results.js';
import { asRemembered } from '../../model/cluster.js';
import { type InstanceView, toMachine } from '../../model/instance.js';
import type { BootedData } from '../../model/inventory.js';
import { incarnationsIn, instanceOf, type MachineRef, registrationsOf, resourcesOf } from '../../model/ledger.js';
import { DATA_KINDS, ofKind, type Registration, type StoredData } from '../../model/resources.js';
import type { Aws } from '../aws/sessions.js';
import { describeInstance } from '../ec2/instances.js';
import type { ClusterSession, Engine } from '../engine.js';
import { readRecord, recordOf } from '../records/store.js';
import { listedMember, machinesOf } from './listing.js';
import { scopeOf, surveyCluster, type SurveyedPool } from './survey.js';

export interface FoundMachine {
  machine: Machine;
  instance?: InstanceView;
  registrations: Registration[];
  data?: { resource: StoredData; expiresAt?: number };
  /** Set if its data went at its ttl, and not because anyone said that it had booted. */
  dataExpiredAt?: number;
  losses?: Loss[];
}

/** What the records and EC2 show of one machine or pool member, given its name or its instance's id. */
export async function findMachine(session: ClusterSession, nameOrId: string): Promise<FoundMachine | undefined> {
  const named = await findByName(session, nameOrId);
  if (named || !/^i-[0-9a-f]+$/.test(nameOrId)) return named;
  const { facts, member } = (await describeInstance(session.aws, nameOrId)) ?? {};
  const name = member ? memberName(member.pool, nameOrId) : facts?.machine;
  return name ? findByName(session, name, nameOrId) : undefined;
}

async function findByName(
  session: ClusterSession,
  name: string,
  instanceId?: string,
): Promise<FoundMachine | undefined> {
  const { machines, pools } = await surveyCluster(session, { only: scopeOf([name]) });
  const [[surveyed], [pool]] = [machines, pools];
  const member = pool?.state.members.find(({ id }) => memberName(pool.name, id) === name);
  if (pool && member) {
    const { copies, losses } = pool.state.ledger;
    const data = copies.find(({ incarnation }) => member.instance?.member?.token.startsWith(incarnation));
    return { machine: listedMember(pool.name, member), instance: member.instance, registrations: [], data, losses };
  }
  const machine = surveyed && machinesOf(surveyed).find((one) => !instanceId || one.instanceId === instanceId);
  if (!surveyed || !machine) return pool && findLostMember(session.aws, pool, name);

  const { current, successor, instances } = surveyed;
  const incarnation = instanceOf(successor)?.id === machine.instanceId ? successor : current;
  const [resource] = ofKind(incarnation?.resources ?? [], ...DATA_KINDS);
  return {
    machine,
    instance: instances.find(({ id }) => id === machine.instanceId),
    registrations: incarnation ? registrationsOf(incarnation, session.cluster) : [],
    data: resource && { resource, expiresAt: incarnation?.dataExpiresAt },
    dataExpiredAt: incarnation?.dataExpiredAt,
  };
}

/** EC2 shows why a member ended for about an hour. */
async function findLostMember(
  aws: Aws,
  { name: pool, record, state }: SurveyedPool,
  name: string,
): Promise<FoundMachine | undefined> {
  const { losses } = state.ledger;
  if (!record.run || !losses.some((loss) => loss.name === name)) return undefined;
  const instance = await describeInstance(aws, parseMemberName(name)?.instanceId ?? '');
  return instance && { machine: { ...toMachine(name, instance, []), pool }, instance, registrations: [], losses };
}

/**
 * A machine's stored data, if its instances have all started while a create or a replacement still holds its lock.
 * That workflow may be waiting for the very hook that wants the data removed.
 */
export async function findBootedData(engine: Engine, { cluster, name }: MachineRef): Promise<BootedData | undefined> {
  const aws = await engine.aws.open(cluster);
  const { queue, ledger } = await readRecord(engine, recordOf('machine', aws, cluster.name, name));
  const [holder] = queue;
  if (holder?.intent !== 'create' || !ledger.machine) return undefined;
  const incarnations = incarnationsIn(ledger);
  for (const incarnation of incarnations.filter(({ stage }) => stage !== 'established')) {
    const id = instanceOf(incarnation)?.id;
    if (!id || (await describeInstance(aws, id))?.state !== 'running') return undefined;
  }
  const data = resourcesOf(incarnations, ...DATA_KINDS);
  return { cluster: asRemembered(cluster, [ledger.machine.cluster]), data, holderId: holder.workflowId };
}
