import pLimit from 'p-limit';
import { bucketsOfOldMachines } from '../../compat/0.1.0/activities.js';
import { RECORDS_IN_A_PAGE } from '../../contract/core/limits.js';
import { groupBy } from '../../contract/core/lists.js';
import { parseMemberName } from '../../contract/core/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Role } from '../../contract/schemas/requests.js';
import { asRemembered, type ClusterLedger, isBare } from '../../model/cluster.js';
import { type InstanceView, isEnding } from '../../model/instance.js';
import type { KnownUse } from '../../model/inventory.js';
import { incarnationsIn, isRetired, resourcesOf } from '../../model/ledger.js';
import { memberIds, poolOwning } from '../../model/pool.js';
import { instancesOnRecord, recordWorkflow } from '../../model/record.js';
import { ofKind, type Resource } from '../../model/resources.js';
import { type MachineState, machineState, type SeenMachine, taggedMachines } from '../../planning/machine-state.js';
import { otherManagerOfCluster } from '../../planning/manager.js';
import { type Claims, judgeClaims } from '../../planning/ownership.js';
import { type PoolState, poolState } from '../../planning/pool-state.js';
import { AwsError } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { describeInstance, instancesOfCluster, instancesOfMachine, instancesOfPool } from '../ec2/instances.js';
import type { ClusterSession } from '../engine.js';
import { readCluster } from '../records/cluster.js';
import { readRecord, recordOf, type StoredRecord } from '../records/store.js';
import { clockOf } from '../runtime/waiting.js';

export interface SurveyedMachine extends SeenMachine, MachineState, Omit<Claims, 'own'> {
  name: string;
  record: StoredRecord<'machine'>;
  /** The resources of every incarnation that the record or a tag still shows, retired ones included. */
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
  /** Instances that have the cluster's tags and are not the engine's. No machine or pool lists them. */
  copies: InstanceView[];
  /** Whether the search showed any live instance of the engine's, of whichever role. */
  hasInstances: boolean;
  /** The name of the namespace that manages the cluster, if that is another. */
  managedBy?: string;
}

export interface Scope {
  machines: string[];
  pools: string[];
}

interface SurveyOptions {
  /** More machines or pools to include, whose names the caller has seen on other resources. */
  alsoNamed?: string[];
  only?: Scope;
  /** Looks at the machines of this role alone. */
  role?: Role;
  /** Leaves out terminated instances, which after a delete are most of them. */
  liveOnly?: boolean;
  /** Goes by the records alone if EC2 cannot be read. */
  toleratesAwsErrors?: boolean;
  /** Does without Temporal's listing, which is its dearest call, and adds only machines that no apply has named. */
  isRoutine?: boolean;
}

const CONCURRENT_READS = 16;
const NAMES_WORTH_A_FILTER = 100;

/**
 * Reads EC2 first and the records second. A resource is recorded before it is made, so nothing that a create in
 * flight has made can look unrecorded.
 */
export async function surveyCluster(session: ClusterSession, options: SurveyOptions = {}): Promise<Survey> {
  const { engine, aws, cluster } = session;
  const { alsoNamed = [], only, role, toleratesAwsErrors, isRoutine } = options;
  const tolerate = (error: unknown): undefined => {
    if (!toleratesAwsErrors || !(error instanceof AwsError)) throw error;
  };
  const tagged = (await search(aws, cluster.name, options).catch(tolerate)) ?? [];
  const ledger = await readCluster(session);
  const ofMachine = groupBy(tagged, ({ facts }) => (role && facts?.role !== role ? undefined : facts?.machine));
  const ofPool = groupBy(tagged, ({ member }) => member?.pool);
  const machineNames = only?.machines ?? [
    ...ofMachine.keys(),
    ...Object.keys(ledger.machines).filter((name) => !role || ledger.machines[name] === role),
    ...alsoNamed.filter((machine) => !poolOwning(machine)),
    ...((role ?? isRoutine) ? [] : await namesOfOpenRecords(session)),
  ];
  const poolNames = only?.pools ?? [
    ...ofPool.keys(),
    ...ledger.pools,
    ...alsoNamed.flatMap((owner) => poolOwning(owner) ?? []),
  ];

  async function surveyMachine([name, record]: [string, StoredRecord<'machine'>]): Promise<SurveyedMachine> {
    const { own: found, ...claims } = judgeClaims(ofMachine.get(name) ?? [], record.ledger);
    const incarnations = incarnationsIn(record.ledger);
    const ids = resourcesOf(incarnations, 'instance').map(({ id }) => id);
    const shown = (await withMissing(aws, found, ids).catch(tolerate)) ?? found;
    // Only a read that lags can still show a retired instance as live.
    const instances = shown.filter(({ id, facts }) => !isRetired(record.ledger, id, facts?.incarnation ?? ''));
    const resources = [
      ...incarnations.flatMap((incarnation) => incarnation.resources),
      ...record.ledger.leftovers.map(({ resource }) => resource),
      ...taggedMachines(cluster, found).flatMap(({ incarnation }) => incarnation.resources),
    ];
    return {
      name,
      record,
      instances,
      resources,
      ...claims,
      ...machineState(cluster, { record, instances }, clockOf(engine)),
    };
  }

  async function surveyPool([name, record]: [string, StoredRecord<'pool'>]): Promise<SurveyedPool> {
    const { ledger, disruptions } = record;
    const found = ofPool.get(name) ?? [];
    const instances = (await withMissing(aws, found, memberIds(ledger)).catch(tolerate)) ?? found;
    return { name, record, state: poolState(ledger, { pool: name, instances, disruptions, ...clockOf(engine) }) };
  }

  const machineRecords = await readRecords(session, 'machine', machineNames);
  const poolRecords = await readRecords(session, 'pool', role ? [] : poolNames);
  const [machines, pools] = await Promise.all([
    Promise.all(machineRecords.map(surveyMachine)),
    Promise.all(poolRecords.map(surveyPool)),
  ]);
  const listed = new Set(
    [...machines.flatMap(({ instances }) => instances), ...pools.flatMap(({ state }) => state.members)].map(
      ({ id }) => id,
    ),
  );
  const copies = [
    ...tagged.filter(({ id, copyOf }) => copyOf && !listed.has(id)),
    ...machines.flatMap((machine) => machine.copies),
  ];
  const recordedIds = new Set([...machines, ...pools].flatMap(({ record }) => instancesOnRecord(record.ledger)));
  const recorded = [...tagged, ...machines.flatMap(({ instances }) => instances)].filter(({ id }) =>
    recordedIds.has(id),
  );
  return {
    managedBy: otherManagerOfCluster(engine.manager, tagged, ledger, recorded),
    ledger,
    machines,
    pools,
    copies,
    hasInstances: tagged.some((one) => !isEnding(one) && !copies.includes(one)),
  };
}

export async function surveyMachines(session: ClusterSession, names: string[]): Promise<SurveyedMachine[]> {
  return (await surveyCluster(session, { only: { machines: names, pools: [] } })).machines;
}

export function surveyMasters(session: ClusterSession, alsoNamed?: string[]): Promise<Survey> {
  return surveyCluster(session, { role: 'control-plane', alsoNamed });
}

function readRecords<Kind extends 'machine' | 'pool'>(
  { engine, aws, cluster }: ClusterSession,
  kind: Kind,
  names: string[],
): Promise<[string, StoredRecord<Kind>][]> {
  return pLimit(CONCURRENT_READS).map([...new Set(names)].sort(), async (name) => [
    name,
    await readRecord(engine, recordOf(kind, aws, cluster.name, name)),
  ]);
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

/** A name that has the shape of a member's may be a machine's as well, so both are surveyed. */
export function scopeOf(names: string[]): Scope {
  return { machines: names, pools: [...new Set(names.flatMap((name) => parseMemberName(name)?.pool ?? []))] };
}

/** Adds the recorded instances that a search by tags has missed, as it does when someone has removed their tags. */
export async function withMissing(aws: Aws, found: InstanceView[], ids: string[]): Promise<InstanceView[]> {
  const shown = new Set(found.map(({ id }) => id));
  const missing = await Promise.all(ids.filter((id) => !shown.has(id)).map((id) => describeInstance(aws, id)));
  return [...found, ...missing.filter((instance) => instance !== undefined)];
}

/** Finds records that the cluster's record does not list, by Temporal's listing. For a cluster of 0.1.0, that is all of them. */
async function namesOfOpenRecords({ engine: { temporal }, aws, cluster }: ClusterSession): Promise<string[]> {
  // The prefix is made of validated names, which hold nothing that a query reads as syntax.
  const prefix = recordOf('machine', aws, cluster.name, '').id;
  const query = `WorkflowType = '${recordWorkflow('machine')}' AND ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '${prefix}'`;
  const names: string[] = [];
  for await (const { memo } of temporal.workflow.list({ query, pageSize: RECORDS_IN_A_PAGE }))
    names.push(String(memo?.machine));
  return names;
}

export function instancesIn({ machines, pools }: Survey): InstanceView[] {
  const members = pools.flatMap(({ state }) => state.members);
  return [...machines.flatMap(({ instances }) => instances), ...members.flatMap(({ instance }) => instance ?? [])];
}

/** Everything that the machines' and pools' records and tags list. */
export function resourcesIn({ machines, pools }: Survey): Resource[] {
  const copies = pools.flatMap(({ state }) => state.ledger.copies.map(({ resource }) => resource));
  return [...machines.flatMap(({ resources }) => resources), ...copies];
}

export function knownUse(cluster: Cluster, survey: Survey): KnownUse {
  const resources = resourcesIn(survey);
  const buckets = [
    cluster.s3Bucket?.name ?? [],
    isBare(cluster) ? bucketsOfOldMachines(survey.machines.map(({ record }) => record.ledger)) : [],
    survey.ledger.buckets,
    ofKind(resources, 'object').map(({ bucket }) => bucket),
  ].flat();
  return { kinds: [...new Set(resources.map(({ kind }) => kind))], buckets: [...new Set(buckets)] };
}

export function rememberedCluster(cluster: Cluster, { ledger, machines, pools }: Survey): Cluster {
  const ofMachines = machines.map(({ record }) => record.ledger.machine?.cluster);
  const ofPools = pools.map(({ record }) => record.ledger.settings?.cluster);
  return asRemembered(cluster, [ledger.cluster, ...ofMachines, ...ofPools]);
}
