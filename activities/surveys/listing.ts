import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { jsonBytes } from '../../contract/core/lists.js';
import { memberName } from '../../contract/core/pools.js';
import type { HookMachine, Machine, PoolSummary, ResultOf } from '../../contract/schemas/results.js';
import { phaseOf } from '../../model/display.js';
import type { Disruption } from '../../model/disruptions.js';
import { toMachine } from '../../model/instance.js';
import { type ClusterRef, incarnationsIn, instanceOf } from '../../model/ledger.js';
import type { LostMember } from '../../model/pool.js';
import { fitMachines } from '../../model/reports.js';
import { isUnseenInState } from '../../planning/disruptions.js';
import { copyWarnings } from '../../planning/ownership.js';
import type { Member } from '../../planning/pool-state.js';
import { summaryOf } from '../../planning/pool-summary.js';
import type { ClusterSession, Engine } from '../engine.js';
import { readPromptly } from '../runtime/waiting.js';
import { scopeOf, type Survey, surveyCluster, type SurveyedMachine, type SurveyedPool } from './survey.js';

/** The cluster's machines and its pools with their members, or those that are named, or one pool's. */
export async function describeMachines(
  engine: Engine,
  ref: ClusterRef,
  names?: string[],
  { pool, bytes = MAX_LIST_BYTES }: { pool?: string; bytes?: number } = {},
): Promise<ResultOf<'listMachines'>> {
  const survey = await readPromptly(engine, ref, (session) =>
    pool ? surveyCluster(session, { only: { machines: [], pools: [pool] } }) : surveyNamed(session, names),
  );
  const pools = poolsIn(survey, names);
  const ofCopies = copyWarnings(survey.copies);
  const listed = fitMachines(machinesIn(survey, names), bytes - jsonBytes([pools, ofCopies]));
  const warnings = [...(listed.warnings ?? []), ...ofCopies];
  return { ...listed, ...(warnings.length > 0 && { warnings }), ...(pools.length > 0 && { pools }) };
}

/** Surveys only the named machines and members. If a name is neither, it may be a pool or an instance id, and all are surveyed. */
export async function surveyNamed(session: ClusterSession, names?: string[]): Promise<Survey> {
  const survey = await surveyCluster(session, { only: names && scopeOf(names) });
  const found = new Set(machinesIn(survey).map(({ name }) => name));
  return (names ?? []).every((name) => found.has(name)) ? survey : surveyCluster(session);
}

export function machinesIn({ machines, pools }: Survey, names?: string[]): Machine[] {
  const wanted = names && new Set(names);
  return [...machines.flatMap(machinesOf), ...pools.flatMap(membersOf)].filter(({ name, pool, instanceId }) =>
    [name, pool, instanceId].some((word) => word && (wanted?.has(word) ?? true)),
  );
}

export function membersOf({ name, state }: SurveyedPool): Machine[] {
  return state.members.map((member) => listedMember(name, member));
}

export function listedMember(pool: string, member: Member): Machine {
  return withDisruptions(asMachine(pool, member), member.disruptions);
}

export function poolsIn({ pools }: Survey, names?: string[]): PoolSummary[] {
  const unrecorded = 'it has no record, and does not heal until it is applied';
  return pools.flatMap(({ name, state }) => {
    const { members } = state;
    const { settings } = state.ledger;
    if (names?.includes(name) === false || (!settings && members.length === 0)) return [];
    const summary = summaryOf(name, state, Date.now());
    return settings ? summary : { ...summary, replicas: members.length, outdated: 0, detail: unrecorded };
  });
}

/** One entry for each instance of the name, the current one first. A machine that has no instance yet is shown by its phase. */
export function machinesOf({
  name,
  record,
  instances,
  current,
  instanceState,
  isReadLagging,
  lockedFor,
}: SurveyedMachine): Machine[] {
  const { machine } = record.ledger;
  const { ready, role, warnings = [] } = machine ?? {};
  const phase = machine || lockedFor === 'create' ? phaseOf(record) : undefined;
  const ownId = ready?.machine.instanceId ?? instanceOf(current)?.id;
  const shown = instances
    .filter(({ id, state }) => state !== 'terminated' || id === ready?.machine.instanceId)
    .map((instance) => ({ ...toMachine(name, instance, warnings), role: role ?? instance.facts?.role }));
  const own = shown.find(({ instanceId }) => instanceId === ownId);
  const others = shown.filter((other) => other !== own);

  function ownAsKnown(): Machine | undefined {
    if (isReadLagging) return ready?.machine;
    if (own) return own;
    if (ready) return { ...ready.machine, state: 'terminated', addresses: [] };
    const isComing = phase && phase !== 'deleting' && others.length === 0;
    const hasEnded = ownId !== undefined && instanceState === 'gone';
    return isComing ? { ...notShown(name, ownId), role, ...(hasEnded && { state: 'terminated' }) } : undefined;
  }
  return [ownAsKnown() ?? [], others]
    .flat()
    .map((each) => withDisruptions(phase && phase !== 'ready' ? { ...each, phase } : each, record.disruptions));
}

function withDisruptions(machine: Machine, all: Disruption[] = []): Machine {
  const disruptions = all
    .filter((one) => one.instanceId === machine.instanceId && isUnseenInState(one))
    .map(({ reason, since, deadline }) => ({
      reason,
      since: new Date(since).toISOString(),
      deadline: deadline ? new Date(deadline).toISOString() : undefined,
    }));
  return disruptions.length > 0 ? { ...machine, disruptions } : machine;
}

/** For hooks, which find a Node by its address. EC2 forgets an instance's addresses when it ends, and the record does not. */
export function machinesWithAddresses(surveyed: SurveyedMachine): Machine[] {
  const recorded = incarnationsIn(surveyed.record.ledger).flatMap(({ ready }) => ready?.machine ?? []);
  const shown = machinesOf(surveyed).filter(({ instanceId }) => instanceId);
  const stateOf = (instanceId: string): Machine['state'] =>
    surveyed.instances.find(({ id }) => id === instanceId)?.state ?? 'terminated';
  const addressesOf = (id: string): Machine['addresses'] =>
    recorded.find(({ instanceId }) => instanceId === id)?.addresses ?? [];
  const ended = recorded
    .filter((machine) => !shown.some(({ instanceId }) => instanceId === machine.instanceId))
    .map((machine) => ({ ...machine, state: stateOf(machine.instanceId) }));
  return [...shown, ...ended].map(({ phase, ...machine }) =>
    machine.addresses.length > 0 ? machine : { ...machine, addresses: addressesOf(machine.instanceId) },
  );
}

export function asLostMachine(pool: string, { id, zone = '', address, launchedAt }: LostMember): HookMachine {
  return {
    ...asMachine(pool, { id, zone, subnetId: '' }),
    state: 'terminated',
    addresses: address ? [{ type: 'InternalIP', address }] : [],
    launchedAt: launchedAt ? new Date(launchedAt).toISOString() : undefined,
    reason: 'lost',
  };
}

export function asMachine(
  pool: string,
  { id, instance, zone, subnetId }: Pick<Member, 'id' | 'instance' | 'zone' | 'subnetId'>,
): Machine {
  const name = memberName(pool, id);
  return {
    ...(instance
      ? toMachine(name, instance, [])
      : { ...notShown(name, id), availabilityZone: zone, providerID: `aws:///${zone}/${id}`, subnetId }),
    role: 'node',
    pool,
  };
}

function notShown(name: string, instanceId = ''): Machine {
  return {
    name,
    instanceId,
    providerID: '',
    availabilityZone: '',
    instanceType: '',
    state: instanceId ? 'pending' : 'waiting',
    addresses: [],
    warnings: [],
  };
}
