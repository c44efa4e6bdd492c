import pLimit from 'p-limit';
import { RECORDS_IN_A_PAGE } from '../../contract/limits.js';
import { groupBy } from '../../contract/lists.js';
import { parseMemberName } from '../../contract/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Role } from '../../contract/schemas/requests.js';
import type { ClusterLedger } from '../../model/cluster.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import { type Incarnation, incarnationsIn, isRetired, type Ledger } from '../../model/ledger.js';
import { poolOwning } from '../../model/pool.js';
import { recordWorkflow } from '../../model/record.js';
import { ofKind, type Resource } from '../../model/resources.js';
import { type PoolState, poolState } from '../../planning/pool-state.js';
import { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { describeInstance, instancesOfCluster, instancesOfMachine, instancesOfPool } from '../ec2/instances.js';
import { taggedMachine, taggedMachines } from '../ec2/tag-search.js';
import type { Engine } from '../engine.js';
import { readCluster } from '../records/cluster.js';
import { readRecord, recordOf, type StoredRecord } from '../records/store.js';
import { clockOf } from '../runtime/waiting.js';

/** What EC2 and the record each say of one machine name. */
export interface SurveyedMachine {
  name: string;
  record: StoredRecord<'machine'>;
  /** Without those of retired incarnations, which only a lagging read can show as live. */
  instances: InstanceView[];
  /** Of every incarnation that the record or a tag still tells of. */
  resources: Resource[];
}

export interface SurveyedPool {
  name: string;
  record: StoredRecord<'pool'>;
  state: PoolState;
}

export interface Survey {
  ledger: ClusterLedger;
  machines: SurveyedMachine[];
  pools: SurveyedPool[];
  /** Whether the search showed any live instance, of whichever role. */
  hasInstances: boolean;
}

export interface Scope {
  machines: string[];
  pools: string[];
}

export interface SurveyOptions {
  /** Owners that the caller has seen on other resources. */
  alsoNamed?: string[];
  only?: Scope;
  /** Looks at the machines of this role alone. */
  role?: Role;
  /** Leaves out terminated instances, which after a delete are most of them. */
  liveOnly?: boolean;
  /** Goes by the records alone if EC2 cannot be read. */
  toleratesAwsErrors?: boolean;
}

const CONCURRENT_READS = 16;
const NAMES_WORTH_A_FILTER = 100;

/**
 * Reads EC2 first and the records second. A resource is recorded before it is made, so nothing that a create in
 * flight has made can look unrecorded.
 */
export async function surveyCluster(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  options: SurveyOptions = {},
): Promise<Survey> {
  const { alsoNamed = [], only, role, toleratesAwsErrors } = options;
  const tolerate = (error: unknown): undefined => {
    if (!toleratesAwsErrors || !(error instanceof AwsError)) throw error;
  };
  const tagged = (await search(aws, cluster.name, options).catch(tolerate)) ?? [];
  const ledger = await readCluster(engine, aws, cluster.name);
  const ofMachine = groupBy(tagged, ({ facts }) => (role && facts?.role !== role ? undefined : facts?.machine));
  const ofPool = groupBy(tagged, ({ member }) => member?.pool);

  const names = only?.machines ?? [
    ...ofMachine.keys(),
    ...Object.keys(ledger.machines).filter((name) => !role || ledger.machines[name] === role),
    ...alsoNamed.filter((machine) => !poolOwning(machine)),
    ...(role ? [] : await namesOfOpenRecords(engine, aws, cluster.name)),
  ];
  const poolNames = role
    ? []
    : (only?.pools ?? [...ofPool.keys(), ...ledger.pools, ...alsoNamed.flatMap((owner) => poolOwning(owner) ?? [])]);
  const read = <Kind extends 'machine' | 'pool'>(
    kind: Kind,
    all: string[],
  ): Promise<{ name: string; record: StoredRecord<Kind> }[]> =>
    pLimit(CONCURRENT_READS).map([...new Set(all)].sort(), async (name) => ({
      name,
      record: await readRecord(engine, recordOf(kind, aws, cluster.name, name)),
    }));

  const machines = (await read('machine', names)).map(async ({ name, record }) => {
    const resources = incarnationsIn(record.ledger).flatMap((incarnation) => incarnation.resources);
    const found = ofMachine.get(name) ?? [];
    const ids = ofKind(resources, 'instance').map(({ id }) => id);
    const instances = (await withMissing(aws, found, ids).catch(tolerate)) ?? found;
    return {
      name,
      record,
      instances: instances.filter(({ id, facts }) => !isRetired(record.ledger, id, facts?.incarnation ?? '')),
      resources: [
        ...resources,
        ...record.ledger.leftovers.map(({ resource }) => resource),
        ...found.flatMap((instance) =>
          instance.facts ? taggedMachine(cluster, instance, instance.facts).incarnation.resources : [],
        ),
      ],
    };
  });
  const pools = (await read('pool', poolNames)).map(async ({ name, record }) => {
    const found = ofPool.get(name) ?? [];
    const instances = (await withMissing(aws, found, record.ledger.members).catch(tolerate)) ?? found;
    return { name, record, state: poolState(record.ledger, { pool: name, instances, ...clockOf(engine) }) };
  });
  const [surveyedMachines, surveyedPools] = await Promise.all([Promise.all(machines), Promise.all(pools)]);
  return { ledger, machines: surveyedMachines, pools: surveyedPools, hasInstances: !tagged.every(isEnding) };
}

async function search(aws: Aws, cluster: string, { only, liveOnly = false }: SurveyOptions): Promise<InstanceView[]> {
  if (!only || only.machines.length + only.pools.length > NAMES_WORTH_A_FILTER)
    return instancesOfCluster(aws, cluster, liveOnly);
  const searches = [
    ...only.machines.map((name) => instancesOfMachine(aws, cluster, name)),
    ...only.pools.map((pool) => instancesOfPool(aws, cluster, pool)),
  ];
  return (await Promise.all(searches)).flat();
}

/** A name that looks like a member's may be either. */
export function scopeOf(names: string[]): Scope {
  return { machines: names, pools: [...new Set(names.flatMap((name) => parseMemberName(name)?.pool ?? []))] };
}

/** Adds the recorded instances that a search by tags has missed, as it does when someone has removed their tags. */
export async function withMissing(aws: Aws, found: InstanceView[], ids: string[]): Promise<InstanceView[]> {
  const shown = new Set(found.map(({ id }) => id));
  const missing = await Promise.all(ids.filter((id) => !shown.has(id)).map((id) => describeInstance(aws, id)));
  return [...found, ...missing.filter((instance) => instance !== undefined)];
}

/** A second look, and the only one for the machines of 0.1.0, which are in no cluster's record. */
async function namesOfOpenRecords({ temporal }: Engine, aws: Aws, cluster: string): Promise<string[]> {
  // The prefix is made of validated names, which hold nothing that a query reads as syntax.
  const prefix = recordOf('machine', aws, cluster, '').id;
  const query = `WorkflowType = '${recordWorkflow('machine')}' AND ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '${prefix}'`;
  const names: string[] = [];
  for await (const { memo } of temporal.workflow.list({ query, pageSize: RECORDS_IN_A_PAGE }))
    names.push(String(memo?.machine));
  return names;
}

/** Those on record or, when Temporal has no memory of one, the live ones that tags tell of. */
export function incarnationsOf(
  cluster: Cluster,
  { record: { ledger }, instances }: SurveyedMachine,
): Pick<Ledger, 'machine' | 'successor'> {
  if (ledger.machine) return ledger;
  const [newest, older] = taggedMachines(cluster, instances).filter(
    ({ incarnation, isEnding }) => !isEnding && !ledger.retired.includes(incarnation.id),
  );
  return newest?.isSuccessor && older
    ? { machine: older.incarnation, successor: newest.incarnation }
    : { machine: newest?.incarnation };
}

export function currentIncarnation(cluster: Cluster, machine: SurveyedMachine): Incarnation | undefined {
  return incarnationsOf(cluster, machine).machine;
}
