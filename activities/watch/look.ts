import { namesOf } from '../../contract/core/lists.js';
import type { Seen } from '../../model/attention.js';
import type { ClusterLedger } from '../../model/cluster.js';
import { isEmptyPool } from '../../model/pool.js';
import { isRestoring, waysOn } from '../../model/restore.js';
import { everyMsOf } from '../../model/snapshots.js';
import type { Trouble } from '../../planning/machine-healing.js';
import { FORGET_IT, managedMessage } from '../../planning/manager.js';
import { type HookState, passFor, troubleOfPool } from '../../planning/pool-healing.js';
import { isSnapshotDue, troublesOfSnapshots } from '../../planning/snapshots.js';
import { clusterStatusIn } from '../admission/joins.js';
import type { ClusterSession } from '../engine.js';
import { hooksIn } from '../guard/hooks.js';
import { recordSightings, sightInEc2, sightNodes, sightStates } from '../health/sightings.js';
import { findUnusableData } from '../health/stored-data.js';
import { amendCluster, runningApplies } from '../records/cluster.js';
import { isHeld } from '../records/lock.js';
import { changeRecord, recordOf } from '../records/store.js';
import { isServed } from '../runtime/executions.js';
import { generationsIn } from '../surveys/restore.js';
import { type Survey, surveyCluster, type SurveyedMachine, type SurveyedPool } from '../surveys/survey.js';
import { healMachines } from './heal-machines.js';
import { healingRollout, startOnce } from './start.js';

export interface Look extends Omit<Seen, 'attention'> {
  attention: Trouble[];
  /** The shortest that a pool, a machine or the snapshots ask for. */
  everyMs: number;
  hasSpot: boolean;
}

/** Status checks and events take four calls, so a very short `heal.every` does not repeat them each time. */
const FRESH_ENOUGH_MS = 500;

/** Reads the cluster once, notes its disruptions on the records, and starts whatever healing is due. */
export async function lookAndHeal(session: ClusterSession, everyMs: number): Promise<Look> {
  const { engine, cluster } = session;
  const survey = await surveyCluster(session, { isRoutine: true });
  const { ledger, machines, pools, managedBy } = survey;
  if (managedBy) {
    const cause = `${managedMessage(`Cluster ${cluster.name}`, managedBy)} Nothing heals from here.`;
    const attention: Trouble[] = [{ kind: 'cluster', name: cluster.name, cause, nextStep: FORGET_IT }];
    return { ...factsOf(survey, everyMs), attention, managedBy, hasSpot: false };
  }
  const maxAgeMs = Math.max(everyMs / 2, FRESH_ENOUGH_MS);
  const [busy, hookState, applies, unusable, ...sightings] = await Promise.all([
    findBusy(session, survey),
    readHookState(session, ledger),
    runningApplies(engine, ledger),
    findUnusableData(engine, survey),
    sightInEc2(session, 'status', maxAgeMs),
    sightInEc2(session, 'event', maxAgeMs),
    sightNodes(session, survey),
  ]);
  // Whoever holds a machine's lock may be ending its instance on purpose.
  const idle = machines.filter((machine) => !busy.has(machine));
  await recordSightings(session, { machines: idle, pools }, [sightStates(survey), ...sightings]);

  const restoring = isRestoring(ledger) ? 'Healing waits for the restore to be finished.' : undefined;
  const pause = restoring ?? (ledger.paused && 'The cluster is paused. Run `millwright resume`.');
  const unserved = hookState.isUnserved ? 'Healing waits for the hooks to be served.' : undefined;
  const hold = pause ?? unserved ?? (applies.length > 0 ? 'Healing waits for the apply that is running.' : undefined);
  const ofMachines = await healMachines(session, survey, { busy, hold, unusable, hooks: hookState.hooks });
  const ofPools: Trouble[] = [];
  for (const pool of pools)
    ofPools.push(...(await healPool(session, pool, { ...hookState, isBusy: busy.has(pool), pause, unserved })));
  await callOwedHooks(session, ledger, hookState);
  if (isSnapshotDue(ledger, Date.now()) && clusterStatusIn(survey).masters.length > 0)
    await startOnce(session, { type: 'snapshotOnSchedule', verb: 'snapshot', words: 'Save etcd', input: {} });

  // A cluster that an apply is still making has no API yet.
  const unread = sightings.flatMap(({ sources, unread }) =>
    sources.includes('node') && applies.length > 0 ? [] : (unread ?? []),
  );
  const ofCluster = [
    ...troublesOfCluster(ledger, hookState),
    ...(restoring && applies.length === 0
      ? [['A restore is unfinished.', waysOn(generationsIn(survey), cluster.region)]]
      : []),
    ...unread.map((cause) => [
      `In cluster ${cluster.name}, ${cause}.`,
      'Mend that. Until then, nothing is replaced for it.',
    ]),
  ].map(([cause = '', nextStep = '']): Trouble => ({ kind: 'cluster', name: cluster.name, cause, nextStep }));
  return {
    attention: [
      ...ofCluster,
      ...troublesOfSnapshots(ledger, Date.now()),
      ...unusable,
      ...ofMachines.attention,
      ...ofPools,
    ],
    ...factsOf(survey, Math.min(ofMachines.everyMs, cluster.snapshots ? everyMsOf(cluster.snapshots) : Infinity)),
  };
}

async function findBusy(
  { engine, aws, cluster }: ClusterSession,
  { machines, pools }: Survey,
): Promise<Set<SurveyedMachine | SurveyedPool>> {
  const locked = [...machines, ...pools].filter(({ record }) => record.queue.length > 0);
  const held = await Promise.all(
    locked.map((one) =>
      isHeld(engine, recordOf('state' in one ? 'pool' : 'machine', aws, cluster.name, one.name), one.record.queue),
    ),
  );
  return new Set(locked.filter((_, index) => held[index]));
}

async function readHookState({ engine }: ClusterSession, ledger: ClusterLedger): Promise<HookState> {
  const hooks = hooksIn(ledger);
  return { hooks, isUnserved: hooks && !hooks.areWorkers && !(await isServed(engine, hooks.taskQueue, 'activities')) };
}

interface PoolTerms extends HookState {
  isBusy: boolean;
  /** These two are next steps, if they apply. */
  pause?: string;
  unserved?: string;
}

async function healPool(
  session: ClusterSession,
  { name, record, state }: SurveyedPool,
  terms: PoolTerms,
): Promise<Trouble[]> {
  const { engine, aws, cluster } = session;
  const { isBusy, hooks, isUnserved, pause, unserved } = terms;
  const { settings } = state.ledger;
  if (!settings) return [];
  // An operator has terminated the record, whose timer removes the pool's data.
  if (!record.isOpen && !isEmptyPool(record.ledger))
    await changeRecord(engine, recordOf('pool', aws, cluster.name, name), {});

  const pool = { name, state, settings, recorded: record.ledger, isBusy };
  const isAbandoned = record.queue.length > 0 ? {} : undefined;
  const pass = settings.heal && !isBusy && !pause && (passFor(pool, terms, Date.now()) ?? isAbandoned);
  if (pass) {
    const rollout = healingRollout(session, hooks);
    const input = {
      ...pass,
      cluster: settings.cluster,
      goal: 'heal',
      rollout,
      requestedAt: Date.now(),
      change: { isUnserved },
    };
    await startOnce(session, { type: 'healPool', verb: 'heal', name, words: `Heal pool ${name}`, input });
  }
  return [troubleOfPool(pool, pause ?? unserved, Date.now()) ?? []].flat();
}

async function callOwedHooks(
  session: ClusterSession,
  { unreported }: ClusterLedger,
  { hooks, isUnserved }: HookState,
): Promise<void> {
  if (!unreported || isUnserved) return;
  const input = { machines: unreported, rollout: healingRollout(session, hooks) };
  if (hooks?.afterDelete)
    await startOnce(session, { type: 'runOwedHooks', verb: 'owed', words: 'Call afterDelete again', input });
  else await amendCluster(session, { watched: { reported: unreported.map(({ instanceId }) => instanceId) } });
}

/** Each with its next step. */
function troublesOfCluster({ unreported, unrestored }: ClusterLedger, { hooks, isUnserved }: HookState): string[][] {
  const mendHooks = 'Serve working hooks with `millwright hooks`, or run `millwright hooks --forget`.';
  return [
    isUnserved && hooks && [`No worker is serving the cluster's hooks on task queue ${hooks.taskQueue}.`, mendHooks],
    unreported &&
      hooks && [`Hook afterDelete has not returned for ${namesOf(unreported)}, and is being called again.`, mendHooks],
    unrestored && [
      'What the hooks did for a request that was called off has not been undone.',
      'Apply the files, with hooks.',
    ],
  ].filter((trouble) => Array.isArray(trouble));
}

function factsOf({ machines, pools }: Survey, ofOthersMs: number): Omit<Look, 'attention'> {
  const settings = pools.flatMap(({ state }) => state.ledger.settings ?? []);
  const incarnations = machines.flatMap(({ current }) => current ?? []);
  const masters = incarnations.filter(({ role }) => role === 'control-plane');
  const versions = (masters.length > 0 ? masters : [...incarnations, ...settings]).flatMap(
    ({ applied }) => (applied?.fields.kubernetesVersion as string | undefined) ?? [],
  );
  const isFull = ({ state: { members, ledger } }: SurveyedPool): boolean =>
    members.filter(({ state }) => state === 'running').length >= (ledger.settings?.replicas ?? Infinity);
  const holders = [...machines, ...pools.flatMap(({ state }) => state.members)];
  return {
    versions: [...new Set(versions)].sort(),
    fullPools: pools.filter(isFull).map(({ name }) => name),
    everyMs: Math.min(ofOthersMs, ...settings.map(({ heal }) => heal?.everyMs ?? Infinity)),
    hasSpot: holders.some(({ instance }) => instance?.marketType === 'Spot'),
  };
}
