import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { type Problem, RequestError } from '../../contract/core/failures.js';
import { MAX_POOL_BYTES } from '../../contract/core/limits.js';
import { jsonBytes } from '../../contract/core/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import { distinct, inBatch } from '../../contract/validation/index.js';
import type { Joiners } from '../../model/launch.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { PoolRequest } from '../../model/pool.js';
import type { RequestSource } from '../../model/requests.js';
import { hasSnapshots } from '../../model/snapshots.js';
import { type Launcher, tokenlessMessage } from '../../planning/joins.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { previewPayload } from '../bootstrap/payload.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { enrolBatch } from '../records/batches.js';
import { amendCluster, readCluster } from '../records/cluster.js';
import { withDefaults } from '../requests/accept.js';
import { blamingJoinData } from '../runtime/failures.js';
import { poolAt, recordedInput, recordedRequest } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import { surveyMachines, surveyMasters } from '../surveys/survey.js';
import { addonsOf, areAddonsDue, AWAITS_FIRST_NODE } from './addons.js';
import {
  admitJoins,
  clusterStatusIn,
  dependsOnClusterStatus,
  type JoinReview,
  type Launching,
  reviewJoins,
} from './joins.js';
import { admitKeys } from './keys.js';

export interface Batch {
  requestedAt: number;
  /** The indexes of the machines that may launch. Default: all. */
  launching?: number[];
  /** The indexes of the machines that are replaced. */
  replacing?: number[];
  hasHooks?: boolean;
  /** A `beforeLaunch` will run for the machines that join. */
  makesTokens?: boolean;
  /** The masters are about to give way to a restore's, so their versions do not count. */
  isRestore?: boolean;
}

/**
 * Checks the bootstrap data of the calling workflow's request, adds every name to the cluster's record, makes its keys, and
 * claims the right to start it. Returns which launches join a running one.
 */
export async function admitBatch(engine: Engine, ref: ClusterRef, batch: Batch): Promise<Joiners> {
  const session = await openCluster(engine, ref);
  const operation = currentWorkflow();
  const { requestedAt } = batch;
  const request = (await recordedInput(engine, operation)) as Desired;
  const launches = launchesOf(request, batch);
  await checkDeliveries(session, request, launches);
  const review = await reviewBatch(session, launches, batch);
  const tokenless = review.launches.find(({ kind, needsToken }) => kind === 'machine' && needsToken);
  if (tokenless && !batch.makesTokens) review.refusals.push(tokenlessMessage(`Machine ${tokenless.name}`));
  const addons = await addonsOf(engine, operation);
  if (review.refusals.length === 0) {
    await enrolBatch(session, request, requestedAt, addons.addons.length > 0 ? addons.digest : undefined);
    await admitKeys(session);
  }
  await admitJoins(session, review);
  const joiners = (kind: Launcher['kind']): string[] =>
    review.launches.filter((one) => one.kind === kind && one.joins).map(({ name }) => name);
  const { founder } = review;
  const ledger = await (founder ? amendCluster(session, { addonsDigest: AWAITS_FIRST_NODE }) : readCluster(session));
  const masters = review.launches
    .filter(({ role, joins }) => joins && role === 'control-plane')
    .map(({ name }) => name);
  return {
    machines: joiners('machine'),
    pools: joiners('pool'),
    founder,
    areAddonsDue: areAddonsDue(addons, ledger),
    savesFor: !founder && hasSnapshots(ref.cluster, ledger) ? masters : undefined,
  };
}

/** The machines and pools of the calling workflow's request that may launch an instance. */
export function launchesOf(
  { machines = [], pools = [] }: Desired,
  { launching, replacing = [] }: Partial<Batch>,
): Launching[] {
  const sourceAt = (list: 'machines' | 'pools', index: number): RequestSource => ({
    ...currentWorkflow(),
    index,
    list,
  });
  const ofMachines = machines.flatMap(({ name, role, adopt }, index): Launching[] => {
    if (adopt || launching?.includes(index) === false) return [];
    return [
      { kind: 'machine', name, role, isSuccessor: replacing.includes(index), source: sourceAt('machines', index) },
    ];
  });
  const ofPools = pools.map(({ name }, index): Launching => ({
    kind: 'pool',
    name,
    role: 'node',
    source: sourceAt('pools', index),
  }));
  return [...ofMachines, ...ofPools];
}

/** Fails if the data of any launch could not be delivered. Launches with no data are passed over, since a plan needs none. */
export async function checkDeliveries(
  { engine, aws }: ClusterSession,
  request: Desired,
  launches: Launching[],
): Promise<void> {
  const sharedChecked = new Set<string>();
  const problems: Problem[] = [];
  for (const { source } of launches) {
    const { index = 0, list = 'machines' } = source;
    const { bootstrap: own } = request[list]?.[index] ?? {};
    const recorded = await recordedRequest(engine, source);
    const { spec, joinBootstrap } = recorded;
    const { ignition, cloudInit, uncompressedUserData, ami } = spec;
    const settings = JSON.stringify([list === 'pools' && index, ignition, cloudInit, uncompressedUserData, ami]);
    if (!recorded.bootstrap || (!own && !joinBootstrap && sharedChecked.has(settings))) continue;
    if (!own) sharedChecked.add(settings);
    const check = async (joins: boolean): Promise<void> => {
      const payload = await previewPayload(engine, { ...source, joins, isNew: true });
      await prepareDelivery(aws, withDefaults(recorded, source, false), payload);
    };
    try {
      if (list === 'pools') checkPoolSize(poolAt(request, index));
      await check(false);
      if (joinBootstrap) await check(true).catch(blamingJoinData);
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      problems.push(...error.problems.map((problem) => inBatch(problem, index, own !== undefined, list)));
    }
    await yieldToEventLoop();
  }
  if (problems.length > 0) throw new RequestError(distinct(problems));
}

async function reviewBatch(
  session: ClusterSession,
  launches: Launching[],
  { requestedAt, launching, hasHooks, isRestore }: Batch,
): Promise<JoinReview> {
  const { engine } = session;
  let matters = hasHooks === true;
  for (const { source } of launches) matters ||= await dependsOnClusterStatus(engine, source);
  if (!matters) return { launches: [], refusals: [] };
  const status = clusterStatusIn(await surveyMasters(session), requestedAt);
  if (isRestore) status.masters = status.masters.map(({ version, ...master }) => master);
  if (launching) return reviewJoins(engine, launches, status);

  // A create returns the machines that exist, and launches nothing for them.
  const names = launches.map(({ name }) => name);
  const machines = await surveyMachines(session, names);
  const existing = new Set(machines.filter(({ current }) => current?.stage === 'established').map(({ name }) => name));
  const toLaunch = launches.filter(({ name }) => !existing.has(name));
  return reviewJoins(engine, toLaunch, status);
}

export function checkPoolSize(pool: PoolRequest): void {
  const size = jsonBytes(pool);
  if (size <= MAX_POOL_BYTES) return;
  throw RequestError.at(
    'bootstrap',
    `makes pool ${pool.name} ${size} bytes, and the limit is ${MAX_POOL_BYTES}. Put the data in S3 and give bootstrap.s3Uri`,
  );
}
