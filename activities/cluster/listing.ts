import { MAX_LIST_BYTES } from '../../contract/limits.js';
import { jsonBytes } from '../../contract/lists.js';
import { memberName } from '../../contract/pools.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { HookMachine, Machine, PoolSummary, ResultOf } from '../../contract/schemas/results.js';
import { phaseOf } from '../../model/display.js';
import { type Clock, toMachine } from '../../model/instance.js';
import { type ClusterRef, incarnationsIn, instanceOf } from '../../model/ledger.js';
import type { LostMember } from '../../model/pool.js';
import { fitMachines } from '../../model/reports.js';
import type { Member } from '../../planning/pool-state.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { clockOf, readPromptly } from '../runtime/waiting.js';
import { scopeOf, type Survey, surveyCluster, type SurveyedMachine } from './survey.js';

/** The cluster's machines and its pools with their members, or those that are named, or one pool's. */
export async function describeMachines(
  engine: Engine,
  ref: ClusterRef,
  names?: string[],
  { pool, bytes = MAX_LIST_BYTES }: { pool?: string; bytes?: number } = {},
): Promise<ResultOf<'listMachines'>> {
  const survey = await readPromptly(engine, ref, (aws) =>
    pool
      ? surveyCluster(engine, aws, ref.cluster, { only: { machines: [], pools: [pool] } })
      : surveyNamed(engine, aws, ref.cluster, names),
  );
  const pools = poolsIn(survey, names);
  return {
    ...fitMachines(machinesIn(survey, clockOf(engine), names), bytes - jsonBytes(pools)),
    ...(pools.length > 0 && { pools }),
  };
}

/** `names` may be of machines, members and pools, or instance ids. With none, it is the whole cluster. */
export async function surveyNamed(engine: Engine, aws: Aws, cluster: Cluster, names?: string[]): Promise<Survey> {
  const survey = await surveyCluster(engine, aws, cluster, { only: names && scopeOf(names) });
  const found = new Set(machinesIn(survey, clockOf(engine)).map(({ name }) => name));
  return (names ?? []).every((name) => found.has(name)) ? survey : surveyCluster(engine, aws, cluster);
}

export function machinesIn({ machines, pools }: Survey, clock: Clock, names?: string[]): Machine[] {
  const wanted = names && new Set(names);
  return [
    ...machines.flatMap((machine) => machinesOf(machine, clock)),
    ...pools.flatMap(({ name, state }) => state.members.map((member) => asMachine(name, member))),
  ].filter(({ name, pool, instanceId }) =>
    [name, pool, instanceId].some((word) => word && (wanted?.has(word) ?? true)),
  );
}

export function poolsIn({ pools }: Survey, names?: string[]): PoolSummary[] {
  const unrecorded = 'it has no record, and does not heal until it is applied';
  return pools.flatMap(({ name, state }) => {
    const {
      ledger: { settings },
      members,
    } = state;
    if (names?.includes(name) === false || (!settings && members.length === 0)) return [];
    const summary = summaryOf(name, state, Date.now());
    return settings ? summary : { ...summary, replicas: members.length, outdated: 0, detail: unrecorded };
  });
}

/** One for each instance of the name, its own first. A machine that has none yet is shown by its phase. */
export function machinesOf({ name, record, instances }: SurveyedMachine, clock: Clock): Machine[] {
  const { machine } = record.ledger;
  const { ready, role, warnings = [] } = machine ?? {};
  const isWanted = machine !== undefined || record.queue[0]?.intent === 'create';
  const phase = isWanted ? phaseOf(record) : undefined;
  const ownId = ready?.machine.instanceId ?? instanceOf(machine)?.id;
  const shown = instances
    .filter(({ id, state }) => state !== 'terminated' || id === ready?.machine.instanceId)
    .map((instance) => ({ ...toMachine(name, instance, warnings), role: role ?? instance.facts?.role }));
  const own = shown.find(({ instanceId }) => instanceId === ownId);
  const others = shown.filter((other) => other !== own);

  function ownAsKnown(): Machine | undefined {
    // The create saw it running, so a read that says less is lagging, or comes long after a termination.
    const isLagging = ready && (own?.state ?? 'pending') === 'pending' && clock.now - ready.at < clock.lagWindowMs;
    if (isLagging) return ready.machine;
    if (own) return own;
    if (ready) return { ...ready.machine, state: 'terminated', addresses: [] };
    const isComing = phase && phase !== 'deleting' && others.length === 0;
    return isComing ? { ...notShown(name, ownId), role } : undefined;
  }
  return [ownAsKnown() ?? [], others].flat().map((each) => (phase && phase !== 'ready' ? { ...each, phase } : each));
}

/** For hooks, which find a Node by its address. EC2 forgets an instance's addresses when it ends, and the record does not. */
export function machinesWithAddresses(surveyed: SurveyedMachine, clock: Clock): Machine[] {
  const known = incarnationsIn(surveyed.record.ledger).flatMap(({ ready }) => ready?.machine ?? []);
  const shown = machinesOf(surveyed, clock).filter(({ instanceId }) => instanceId);
  const ended = known.filter((machine) => !shown.some(({ instanceId }) => instanceId === machine.instanceId));
  const stateOf = ({ instanceId }: Machine): string =>
    surveyed.instances.find(({ id }) => id === instanceId)?.state ?? 'terminated';
  return [...shown, ...ended.map((machine) => ({ ...machine, state: stateOf(machine) }))].map(
    ({ phase, ...machine }) => {
      const { addresses = [] } =
        machine.addresses.length > 0
          ? machine
          : (known.find(({ instanceId }) => instanceId === machine.instanceId) ?? {});
      return { ...machine, addresses };
    },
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
