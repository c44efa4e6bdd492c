import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { type Problem, RequestError } from '../../contract/failures.js';
import { MAX_POOL_BYTES } from '../../contract/limits.js';
import { jsonBytes } from '../../contract/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Desired } from '../../contract/schemas/requests.js';
import { distinct, inBatch } from '../../contract/validation/index.js';
import type { Joiners } from '../../model/launch.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { PoolRequest } from '../../model/pool.js';
import type { Launcher } from '../../planning/arrivals.js';
import { Aws } from '../aws/sessions.js';
import { prepareDelivery } from '../bootstrap/delivery.js';
import { blamingJoinData, loadPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import { addToClusterRecord } from '../records/cluster.js';
import { withDefaults } from '../requests/accept.js';
import { startOfWorkflow } from '../runtime/executions.js';
import { poolAt, recordedInput, recordedRequest } from '../runtime/recorded-input.js';
import { currentWorkflow } from '../runtime/waiting.js';
import {
  admitArrivals,
  clusterStatusIn,
  dependsOnClusterStatus,
  type Launching,
  type Review,
  reviewArrivals,
} from './arrivals.js';
import { currentIncarnation, surveyCluster } from './survey.js';

export interface Batch {
  requestedAt: number;
  /** The places of the machines that may launch. Default: all. */
  launching?: number[];
  /** Those of them that are replaced. */
  replacing?: number[];
  hasHooks?: boolean;
}

/**
 * Checks the bootstrap data in the calling workflow's request before any of it is begun, enrols all its names at once,
 * and claims the right to start the cluster. Returns which of its launches are into a running cluster.
 */
export async function checkBootstrapData(
  engine: Engine,
  { cluster }: ClusterRef,
  batch: Partial<Batch> = {},
): Promise<Joiners | undefined> {
  const aws = await engine.aws.open(cluster);
  const operation = currentWorkflow();
  const requestedAt = batch.requestedAt ?? (await startOfWorkflow(engine));
  const request = (await recordedInput(engine, operation)) as Desired;
  const launches = launchesOf(request, batch);
  await checkDeliveries(engine, aws, request, launches);

  const review = await reviewBatch(engine, aws, cluster, launches, { ...batch, requestedAt });
  if (review.refusals.length === 0) {
    const machines = Object.fromEntries((request.machines ?? []).map(({ name, role }) => [name, role]));
    await addToClusterRecord(engine, aws, cluster, { cluster, machines, operation, requestedAt });
  }
  await admitArrivals(engine, aws, cluster, review);
  const joiners = (kind: Launcher['kind']): string[] =>
    review.arrivals.filter((one) => one.kind === kind && one.joins).map(({ name }) => name);
  return { machines: joiners('machine'), pools: joiners('pool') };
}

/** The machines and pools of the calling workflow's request that may launch an instance. */
export function launchesOf(
  { machines = [], pools = [] }: Desired,
  { launching, replacing = [] }: Partial<Batch>,
): Launching[] {
  const operation = currentWorkflow();
  return [
    ...machines.flatMap(({ name, role, adopt }, index): Launching[] =>
      adopt || launching?.includes(index) === false
        ? []
        : [
            {
              kind: 'machine',
              name,
              role,
              isSuccessor: replacing.includes(index),
              source: { ...operation, index, list: 'machines' },
            },
          ],
    ),
    ...pools.map(({ name }, index): Launching => ({
      kind: 'pool',
      name,
      role: 'node',
      source: { ...operation, index, list: 'pools' },
    })),
  ];
}

/** A plan's request may lack its data. */
export async function checkDeliveries(
  engine: Engine,
  aws: Aws,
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
    const settings = JSON.stringify([
      list === 'pools' && index,
      spec.ignition,
      spec.cloudInit,
      spec.uncompressedUserData,
      spec.ami,
    ]);
    if (!recorded.bootstrap || (!own && !joinBootstrap && sharedChecked.has(settings))) continue;
    if (!own) sharedChecked.add(settings);
    const check = async (joins: boolean): Promise<unknown> =>
      prepareDelivery(aws, withDefaults(recorded, source, false), await loadPayload(engine, { ...source, joins }));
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
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  launches: Launching[],
  { requestedAt, launching, hasHooks }: Batch,
): Promise<Review> {
  let matters = hasHooks === true;
  for (const { source } of launches) matters ||= await dependsOnClusterStatus(engine, source);
  if (!matters) return { arrivals: [], refusals: [] };

  const status = clusterStatusIn(
    engine,
    cluster,
    await surveyCluster(engine, aws, cluster, { role: 'control-plane' }),
    requestedAt,
  );
  if (launching) return reviewArrivals(engine, launches, status);
  // A create returns the machines that exist, and launches nothing for them.
  const { machines } = await surveyCluster(engine, aws, cluster, {
    only: { machines: launches.map(({ name }) => name), pools: [] },
  });
  const existing = new Set(
    machines.filter((machine) => currentIncarnation(cluster, machine)?.stage === 'established').map(({ name }) => name),
  );
  return reviewArrivals(
    engine,
    launches.filter(({ name }) => !existing.has(name)),
    status,
  );
}

export function checkPoolSize(pool: PoolRequest): void {
  const size = jsonBytes(pool);
  if (size <= MAX_POOL_BYTES) return;
  throw RequestError.at(
    'bootstrap',
    `makes pool ${pool.name} ${size} bytes, and the limit is ${MAX_POOL_BYTES}. Put the data in S3 and give bootstrap.s3Uri`,
  );
}
