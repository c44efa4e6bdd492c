import { groupBy, uniqueBy } from '../../contract/core/lists.js';
import { type NodeCondition, type NodeReport, NOT_READY } from '../../contract/schemas/health.js';
import { changeDisruptions, type Disruption, type DisruptionChange, type Source } from '../../model/disruptions.js';
import { describeState } from '../../model/instance.js';
import { instanceOf } from '../../model/ledger.js';
import { memberIds } from '../../model/pool.js';
import { changeTo, isSameCondition, isUnseenInState, type Sighting } from '../../planning/disruptions.js';
import { AwsError, withSecondTry } from '../aws/errors.js';
import { impairments, scheduledEndings } from '../ec2/notices.js';
import type { ClusterSession } from '../engine.js';
import { accessTo } from '../kubernetes/access.js';
import { type Owner, writeDisruptions } from '../records/disruptions.js';
import { isServed } from '../runtime/executions.js';
import { machinesIn } from '../surveys/listing.js';
import type { Survey, SurveyedMachine, SurveyedPool } from '../surveys/survey.js';

// Reads the sources of disruptions, and brings a survey or the records into line with them.

export interface Sighted extends Sighting {
  /** What could not be read, and why. No instance is then taken for what an earlier read showed. */
  unread?: string;
}

const EC2_SOURCES = {
  status: { read: impairments, what: 'failed status checks' },
  event: { read: scheduledEndings, what: 'scheduled events' },
};

export async function sightInEc2({ aws }: ClusterSession, source: 'status' | 'event', maxAgeMs = 0): Promise<Sighted> {
  const { read, what } = EC2_SOURCES[source];
  try {
    return { sources: [source], found: await read(aws, maxAgeMs) };
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
    return { sources: [source], found: [], unread: `${what} are not seen, because ${error.brief}` };
  }
}

/** The worker reads the Nodes itself if it serves the adapter. Otherwise the last report stands, while its sender lives. */
export async function sightNodes(session: ClusterSession, survey: Survey): Promise<Sighted> {
  const { keys, hooks, nodeReport: { taskQueue, problem } = {} } = survey.ledger;
  if (keys && !hooks) return sightingOf(await readNodes(session, survey), survey);
  if (taskQueue && !(await isServed(session.engine, taskQueue, 'activities'))) return { sources: ['node'], found: [] };
  return problem ? sightingOf({ problem }, survey) : { sources: [], found: [] };
}

async function readNodes({ engine, cluster }: ClusterSession, survey: Survey): Promise<NodeReport> {
  const { readNodeHealth } = await import('../../kubernetes/health.js');
  return withSecondTry(() => accessTo(engine, { cluster })).then(
    ({ access }) => readNodeHealth(access.api, machinesIn(survey), conditionsWanted(survey)),
    (error: unknown) => ({
      problem: error instanceof AwsError ? error.brief : (error as Error).message,
    }),
  );
}

export function conditionsWanted({ machines, pools }: Survey): NodeCondition[] {
  const all = [
    ...NOT_READY,
    ...machines.flatMap(({ current }) => current?.heal?.conditions ?? []),
    ...pools.flatMap(({ state }) => state.ledger.settings?.heal?.conditions ?? []),
  ].map(({ type, status }) => ({ type, status }));
  return uniqueBy(all, ({ type, status }) => `${type}=${status}`);
}

/** An instance that has yet to pass its gate is left to the gate. */
export function sightingOf({ conditions = [], missing = [], problem }: NodeReport, survey: Survey): Sighted {
  if (problem) return { sources: ['node'], found: [], unread: `Nodes are not judged, because ${problem}` };
  const rules = new Map<string | undefined, NodeCondition[]>();
  for (const { current } of survey.machines)
    if (current?.stage === 'established') rules.set(instanceOf(current)?.id, current.heal?.conditions ?? []);
  for (const { ledger } of survey.pools.map(({ state }) => state))
    for (const id of memberIds(ledger, ({ stage }) => !stage)) rules.set(id, ledger.settings?.heal?.conditions ?? []);

  const common = { source: 'node' as const, since: Date.now() };
  const withCondition = conditions.flatMap(({ instanceId, ...condition }) => {
    if (![...NOT_READY, ...(rules.get(instanceId) ?? [])].some((rule) => isSameCondition(rule, condition))) return [];
    const reason = `${condition.type === 'Ready' ? 'not Ready' : 'unhealthy'} (its Node has ${condition.type}=${condition.status})`;
    return { ...common, instanceId, condition, reason };
  });
  const withoutNode = missing.map((instanceId) => ({ ...common, instanceId, reason: 'without a Node' }));
  const found = [...withCondition, ...withoutNode].filter(({ instanceId }) => rules.has(instanceId));
  return { sources: ['node'], found };
}

/** An instance that is started again is `pending` for a moment, which is no trouble. */
const LONGEST_START_MS = 10 * 60_000;

/** What the survey itself shows. Noting that on the records starts its clock, and tells a pass that is busy with a hook. */
export function sightStates({ machines, pools, ledger }: Survey): Sighted {
  const since = Date.now();
  const seen = (instanceId: string | undefined, source: Source, reason: string): Disruption[] =>
    instanceId ? [{ instanceId, source, reason, since }] : [];

  function ofMachine({ current, instance, instanceState }: SurveyedMachine): Disruption[] {
    const id = current?.stage === 'established' ? instanceOf(current)?.id : undefined;
    if (instanceState === 'gone' || instanceState === 'stopped')
      return seen(id, instanceState, describeState(instance));
    if (ledger.unfit?.includes(id ?? '')) return seen(id, 'stopped', 'no longer able to serve');
    const isStuck = instance?.state === 'pending' && since - instance.launchedAt > LONGEST_START_MS;
    return isStuck ? seen(id, 'stopped', 'stuck in pending') : [];
  }

  function ofPool({ record, state }: SurveyedPool): Disruption[] {
    const lost = memberIds(record.ledger, ({ isLeaving }) => !isLeaving).filter((id) => !(id in state.ledger.members));
    const stopped = state.members.filter((member) => member.state === 'stopped');
    return [
      ...lost.flatMap((id) => seen(id, 'gone', 'gone')),
      ...stopped.flatMap(({ id }) => seen(id, 'stopped', 'stopped')),
    ];
  }
  return { sources: ['gone', 'stopped'], found: [...machines.flatMap(ofMachine), ...pools.flatMap(ofPool)] };
}

type Change = Owner & { change: DisruptionChange };

/** Updates the survey's disruptions, and returns what the records would need to agree. */
export function applySightings(
  { machines, pools }: Pick<Survey, 'machines' | 'pools'>,
  sightings: Sighting[],
): Change[] {
  const sources = sightings.flatMap((sighting) => sighting.sources);
  const ofInstance = groupBy(
    sightings.flatMap(({ found }) => found),
    ({ instanceId }) => instanceId,
  );

  function update(kind: Owner['kind'], { name, record }: SurveyedMachine | SurveyedPool, ids: string[]): Change[] {
    const listed = record.disruptions ?? [];
    const change = changeTo(listed, { sources, found: ids.flatMap((id) => ofInstance.get(id) ?? []) });
    record.disruptions = changeDisruptions(listed, change);
    return record.isOpen ? [{ kind, name, change }] : [];
  }

  const changes = [
    ...machines.flatMap((machine) => update('machine', machine, [instanceOf(machine.current)?.id ?? []].flat())),
    ...pools.flatMap((pool) => update('pool', pool, memberIds(pool.record.ledger))),
  ];
  for (const { record, state } of pools) {
    const ofMember = groupBy(record.disruptions?.filter(isUnseenInState) ?? [], ({ instanceId }) => instanceId);
    for (const member of state.members) member.disruptions = ofMember.get(member.id) ?? [];
  }
  return changes;
}

export async function recordSightings(
  session: ClusterSession,
  survey: Pick<Survey, 'machines' | 'pools'>,
  sightings: Sighting[],
): Promise<void> {
  for (const { change, ...owner } of applySightings(survey, sightings)) await writeDisruptions(session, owner, change);
}
