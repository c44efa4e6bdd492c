import { someOf } from '../../contract/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { failure } from '../../model/failure.js';
import { instanceOf } from '../../model/ledger.js';
import type { RequestSource } from '../../model/requests.js';
import {
  joinsCluster,
  type Launcher,
  type PlannedArrival,
  refusalsOf,
  type ClusterStatus,
  starterOf,
} from '../../planning/arrivals.js';
import { Aws } from '../aws/sessions.js';
import { dataFor, loadPayload } from '../bootstrap/payload.js';
import type { Engine } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { recordedRequest } from '../runtime/recorded-input.js';
import { clockOf } from '../runtime/waiting.js';
import { machinesOf } from './listing.js';
import { currentIncarnation, type Survey } from './survey.js';

/** A machine or pool of a recorded request, which is about to launch. */
export interface Launching extends Omit<Launcher, 'version'> {
  source: RequestSource;
}

export interface Review {
  arrivals: PlannedArrival[];
  refusals: string[];
}

/** What a request that began at `requestedAt` finds. Masters that were made beside it are no earlier request's. */
export function clusterStatusIn(
  engine: Engine,
  cluster: Cluster,
  { ledger, machines, hasInstances }: Survey,
  requestedAt: number,
): ClusterStatus {
  const masters = machines.flatMap((machine) => {
    const incarnation = currentIncarnation(cluster, machine);
    if (incarnation?.role !== 'control-plane' || (incarnation.stage !== 'established' && !incarnation.wasInUse))
      return [];
    const isMadeSince = (incarnation.ready?.at ?? 0) > requestedAt && incarnation.isFounder;
    const states = machinesOf(machine, clockOf(engine)).map(({ state }) => state);
    const { facts } = machine.instances.find(({ id }) => id === instanceOf(incarnation)?.id) ?? {};
    const version = (incarnation.applied?.fields ?? facts)?.kubernetesVersion as string | undefined;
    return isMadeSince
      ? []
      : [{ name: machine.name, isRunning: states.includes('running'), state: states[0], version }];
  });
  const { name, hasRun } = ledger.starter ?? {};
  return { masters, hasInstances, awaitedStarter: hasRun ? undefined : name };
}

/** Chooses each launch's data, and says which launches must not be made. A plan's request may lack its data. */
export async function reviewArrivals(engine: Engine, launches: Launching[], status: ClusterStatus): Promise<Review> {
  const hasMasters = launches.some(({ role }) => role === 'control-plane');
  const arrivals: PlannedArrival[] = [];
  for (const { source, ...launcher } of launches) {
    const joins = joinsCluster(status, launcher, hasMasters);
    const request = await recordedRequest(engine, source);
    const { start } = dataFor(request, { ...source, joins }) ? await loadPayload(engine, { ...source, joins }) : {};
    const hasJoinData = request.joinBootstrap !== undefined;
    arrivals.push({ ...launcher, version: request.kubernetesVersion, joins, start, hasJoinData });
  }
  return { arrivals, refusals: refusalsOf(arrivals, status) };
}

/** Fails unless the launches may be made. Of two requests that would each start the cluster, the second fails here. */
export async function admitArrivals(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  { arrivals, refusals }: Review,
): Promise<void> {
  if (refusals.length > 0) throw refusal(refusals, arrivals);
  const starter = starterOf(arrivals);
  if (!starter) return;
  const holder = (await amendCluster(engine, aws, cluster.name, { start: starter.name })).starter?.name ?? starter.name;
  if (holder === starter.name || starter.start?.effect !== 'starts') return;
  throw failure(
    'Conflict',
    `Machine ${holder} starts this cluster, and the data of ${starter.name} would start another (\`${starter.start.command}\`). ` +
      `Give ${starter.name} data that joins, or delete ${holder} first.`,
  );
}

/** With no cluster to join, the fault lies in the request alone. */
function refusal(refusals: string[], arrivals: PlannedArrival[]): Error {
  return failure(arrivals.some(({ joins }) => joins) ? 'Conflict' : 'InvalidRequest', someOf(refusals, 3, ' '));
}

/** Whether it matters to a launch that runs no hooks what the cluster's masters are. */
export async function dependsOnClusterStatus(engine: Engine, source: RequestSource): Promise<boolean> {
  const { role, joinBootstrap, kubernetesVersion } = await recordedRequest(engine, source);
  return (
    role === 'control-plane' ||
    (joinBootstrap ?? kubernetesVersion) !== undefined ||
    (await loadPayload(engine, source)).start?.effect === 'starts'
  );
}
