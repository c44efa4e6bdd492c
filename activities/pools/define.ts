import { withTextSealed } from '../../compat/0.2.0/stored.js';
import { RequestError } from '../../contract/core/failures.js';
import { isStandstill, paceOf } from '../../contract/core/pools.js';
import type { Bootstrap, Desired, Pace } from '../../contract/schemas/requests.js';
import type { PoolSummary } from '../../contract/schemas/results.js';
import { candidateSpecs } from '../../contract/spec.js';
import { poolRuleProblems, STANDSTILL } from '../../contract/validation/pool-rules.js';
import {
  datedBy,
  isSameRequest,
  newGeneration,
  refuseIfNewer,
  refuseIfOvertaken,
} from '../../model/compare-and-set.js';
import type { Execution } from '../../model/messages.js';
import {
  asNode,
  markMembers,
  memberIds,
  type PoolChange,
  type PoolGoal,
  type PoolRequest,
  type PoolSettings,
} from '../../model/pool.js';
import type { RequestSource } from '../../model/requests.js';
import { planPool, repairsIn } from '../../planning/changes.js';
import { digestOf } from '../../planning/digest.js';
import { healSettingsOf, type Sighting } from '../../planning/disruptions.js';
import { fieldsOf } from '../../planning/fields.js';
import { joinRefusals } from '../../planning/joins.js';
import { clearRefusals } from '../../planning/pool-launches.js';
import { isLate } from '../../planning/pool-members.js';
import { isOutdated, type PoolState } from '../../planning/pool-state.js';
import { summaryOf } from '../../planning/pool-summary.js';
import { renewedRevision, resized } from '../../planning/revisions.js';
import { checkPoolSize } from '../admission/batch.js';
import type { Aws } from '../aws/sessions.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { openPayload, previewPayload } from '../bootstrap/payload.js';
import { impairments } from '../ec2/notices.js';
import { recordSightings, sightNodes } from '../health/sightings.js';
import { resolveImage } from '../images/lookup.js';
import { pinImage, withFreshLookups } from '../images/pools.js';
import { comparePool, type WantedPool } from '../plans/compare-pool.js';
import { refuseAny } from '../plans/preflight.js';
import { withDefaults } from '../requests/accept.js';
import { blamingEntry } from '../runtime/failures.js';
import { poolAt, recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { surveyCluster } from '../surveys/survey.js';
import { HeldPool } from './held-pool.js';
import { settleLaunches } from './launch.js';
import { markSuccessorsPassed, updateMembers, withdraw } from './successors.js';

/** Writes the request into the pool's record, and updates the members in place where it can. It launches nothing. */
export async function definePool(
  pool: HeldPool,
  goal: PoolGoal,
  change: PoolChange,
  requestedAt: number,
): Promise<PoolSummary> {
  const { source, renewal, members } = change;
  await withdraw(pool);
  pool.ledger.onlyMembers = members;
  if (source) await redefine(pool, source, change, goal, requestedAt);
  else if (renewal) await renew(pool, renewal, change, requestedAt);
  else await keepSpec(pool, goal, change, requestedAt);
  if (goal !== 'heal' && memberIds(pool.ledger).length > pool.settings.replicas) await noteHealth(pool);

  const state = await pool.syncWithEc2();
  const late = state.members.filter((one) => isLate(one, state, pool.settings, Date.now()));
  markMembers(
    pool.ledger,
    late.map(({ id }) => id),
    { stage: 'withdrawn' },
  );
  await pool.save();
  return summaryOf(pool.ref.name, state, Date.now());
}

/** For a scale, healing, or the replacement of one member. None of them takes over the pace of the last roll. */
async function keepSpec(pool: HeldPool, goal: PoolGoal, change: PoolChange, requestedAt: number): Promise<void> {
  const { settings } = pool;
  const { replicas = settings.replicas } = change;
  const request = await pool.request();
  if (change.replicas !== undefined) checkBounds(request, change.replicas);
  const pace = paceOf(change, request.rollout);
  if (isStandstill(pace) && goal === 'roll') throw RequestError.at('rollout', STANDSTILL);
  const isResized = replicas !== settings.replicas;
  if (isResized) refuseIfNewer(`Pool ${pool.ref.name}`, settings, requestedAt);
  if (goal === 'heal') Object.assign(settings, pace);
  else useSettings(pool, { ...settings, ...pace, ...(isResized && resized(settings, replicas, requestedAt)) });
  await pool.save();
}

function checkBounds({ name, replicas: bounds }: PoolRequest, replicas: number): void {
  if (typeof bounds === 'number' || (replicas >= bounds.min && replicas <= bounds.max)) return;
  const message = `must be from ${bounds.min} to ${bounds.max}, the bounds of pool ${name}. To go beyond them, apply other bounds`;
  throw RequestError.at('replicas', message);
}

/** A scale-in removes unhealthy members first, and the watch may not have seen them yet. */
async function noteHealth({ session, ref }: HeldPool): Promise<void> {
  const survey = await surveyCluster(session);
  const sightings: Sighting[] = [
    { sources: ['status'], found: await impairments(session.aws, 0) },
    await sightNodes(session, survey),
  ];
  await recordSightings(
    session,
    { machines: [], pools: survey.pools.filter(({ name }) => name === ref.name) },
    sightings,
  );
}

async function redefine(
  pool: HeldPool,
  source: RequestSource,
  change: PoolChange,
  goal: PoolGoal,
  requestedAt: number,
): Promise<void> {
  const { engine, aws } = pool;
  const { index = 0 } = source;
  const request = poolAt((await recordedInput(engine, source)) as Desired, index);
  const { bootstrap, ...described } = request;
  const { settings } = pool.ledger;

  const state = await pool.syncWithEc2();
  const { wanted, ...current } = await comparePool(aws, request, state).catch(blamingEntry('pools', index));
  const mayLaunch = current.outdated > 0 || wanted.replicas > current.members || (!settings && current.members === 0);
  if (mayLaunch) await pinImages(aws, request, wanted).catch(blamingEntry('pools', index));

  const { rawDigest } = await previewPayload(engine, source);
  // `deletedAt` is in the digest because the same request makes a different pool after a delete.
  const digest = digestOf([described, rawDigest, bootstrap?.ttl, pool.ledger.deletedAt]);
  const own = newGeneration(digest, currentWorkflow().runId);
  const repairs = repairsIn(planPool(request.name, wanted.replicas, current));
  refuseIfOvertaken(`Pool ${request.name}`, change, { generation: settings?.generation, repairs }, own);
  const isUnchanged = change.isPlannedAsNone && isSameRequest(settings?.generation, own);

  // Tags do not tell whether the last wave of a roll had passed its gate.
  if (!settings && current.outdated > 0) markMembers(pool.ledger, surplusOf(state, wanted), { stage: 'successor' });
  await saveRequest(pool, request, {
    ...settingsOf(request, change),
    ...wanted,
    ...datedBy(settings, isUnchanged ? 0 : requestedAt),
    generation: isUnchanged ? settings?.generation : own,
    objectDigest: bootstrap?.s3Uri && rawDigest,
  });
  if (!settings) await updateMembers(pool, wanted.applied);
  // A roll leaves its old members as they are until its first wave has passed the gate.
  if (goal !== 'roll') await markSuccessorsPassed(pool);
}

/** The newest members that are not outdated, as many as the pool has beyond its size. */
function surplusOf({ members }: PoolState, wanted: WantedPool): string[] {
  return members
    .filter((member) => !isOutdated(wanted, member))
    .sort((a, b) => b.launchedAt - a.launchedAt)
    .slice(0, Math.max(0, members.length - wanted.replicas))
    .map(({ id }) => id);
}

/** Gives the pool a new revision of its present spec, with the newest image and any new data. */
async function renew(pool: HeldPool, renewal: Execution, change: PoolChange, requestedAt: number): Promise<void> {
  const { engine, aws, settings } = pool;
  const { bootstrap, kubeadm } = (await recordedInput(engine, renewal)) as Partial<PoolRequest>;
  if (bootstrap) refuseIfNewer(`Pool ${pool.ref.name}`, settings, requestedAt);
  const stored = await pool.request();
  const request = bootstrap ? { ...stored, bootstrap, kubeadm } : stored;
  const pace = paceOf(change, request.rollout);
  if (isStandstill(pace)) throw RequestError.at('rollout', STANDSTILL);

  const objectDigest = bootstrap ? await checkNewData(pool, request, bootstrap) : settings.objectDigest;
  const revision = renewedRevision(asNode(request), renewal.runId);
  const generation = digestOf(revision);
  const renewed = {
    ...settings,
    ...pace,
    ...datedBy(settings, requestedAt),
    revision,
    generation,
    objectDigest,
    equivalentRevisions: undefined,
    images: {},
  };
  if (kubeadm) renewed.applied = { ...settings.applied, fields: fieldsOf(asNode(request)) };
  await pinImages(aws, request, renewed);
  await saveRequest(pool, request, renewed);
}

/** Checks new data as an apply would. Returns the digest to pin, if the data is in S3. */
async function checkNewData(
  { engine, aws }: HeldPool,
  request: PoolRequest,
  bootstrap: Bootstrap,
): Promise<string | undefined> {
  const { cluster, name } = request;
  const problems = poolRuleProblems({ ...request, rollout: undefined }, cluster);
  if (problems.length > 0) throw new RequestError(problems);
  checkPoolSize(request);

  const payload = await openPayload(engine, asNode(request), bootstrap);
  await prepareDelivery(aws, withDefaults(asNode(request), currentWorkflow(), false), payload);
  const launch = { kind: 'pool', name, role: 'node', joins: true, hasJoinData: false, start: payload.start } as const;
  refuseAny(joinRefusals([launch], { masters: [], hasInstances: true }));
  return bootstrap.s3Uri && payload.rawDigest;
}

/** Refuses a missing image now, and not at some later launch. */
async function pinImages(aws: Aws, request: PoolRequest, { images }: Pick<WantedPool, 'images'>): Promise<void> {
  const [catalog, node] = [withFreshLookups(aws), asNode(request)];
  for (const spec of candidateSpecs(node))
    await resolveImage(catalog, node.cluster, await pinImage(catalog, node, spec, images));
}

async function saveRequest(
  pool: HeldPool,
  { bootstrap, ...request }: PoolRequest,
  wanted: PoolSettings,
): Promise<void> {
  const { settings } = pool.ledger;
  if (settings) pool.ledger.rollbackTo = { settings, source: await pool.source() };
  useSettings(pool, wanted);
  await pool.save({ ...request, bootstrap: bootstrap && (await withTextSealed(bootstrap, pool.engine.keys)) });
  await settleLaunches(pool);
}

/** Makes these the pool's settings. A new request starts with no backoff, whatever held up the last one. */
function useSettings({ ledger, lease }: HeldPool, settings: PoolSettings): void {
  const by = lease.claimant.workflowId;
  if (ledger.resized?.by !== by) ledger.resized = { by, from: ledger.settings?.replicas ?? 0 };
  Object.assign(ledger, { settings, backoff: undefined });
  markMembers(ledger, memberIds(ledger), { isCountedOut: undefined, isProtected: undefined });
  clearRefusals(ledger);
}

function settingsOf(request: PoolRequest, pace: Pace): Omit<PoolSettings, keyof WantedPool> {
  const { cluster, rollout, heal = {} } = request;
  const { capacityMs, readyMs, drainTimeouts } = withDefaults(asNode(request), currentWorkflow(), false);
  return {
    cluster,
    capacityMs,
    readyMs,
    drainTimeouts,
    ...paceOf(pace, rollout),
    heal: heal ? healSettingsOf(heal) : undefined,
  };
}
