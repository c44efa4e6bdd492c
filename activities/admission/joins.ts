import { someOf } from '../../contract/core/lists.js';
import { failure } from '../../model/failure.js';
import type { RequestSource } from '../../model/requests.js';
import {
  type ClusterStatus,
  founderOf,
  joinRefusals,
  joinsCluster,
  type Launcher,
  type PlannedJoin,
  starterOf,
} from '../../planning/joins.js';
import { dataFor, previewPayload } from '../bootstrap/payload.js';
import type { ClusterSession, Engine } from '../engine.js';
import { amendCluster } from '../records/cluster.js';
import { recordedRequest } from '../runtime/recorded-input.js';
import { machinesOf } from '../surveys/listing.js';
import type { Survey } from '../surveys/survey.js';

/** A machine or pool of a recorded request, which is about to launch. */
export interface Launching extends Omit<Launcher, 'version'> {
  source: RequestSource;
}

export interface JoinReview {
  launches: PlannedJoin[];
  refusals: string[];
  /** The master whose kubeadm data starts the cluster. */
  founder?: string;
}

/** The cluster as a request that began at `requestedAt` finds it. Masters that were founded since then do not count. */
export function clusterStatusIn({ ledger, machines, hasInstances }: Survey, requestedAt = Infinity): ClusterStatus {
  const masters = machines.flatMap((machine) => {
    const { name, current, instance } = machine;
    if (current?.role !== 'control-plane' || (current.stage !== 'established' && !current.wasInUse)) return [];
    if (current.isFounder && (current.ready?.at ?? 0) > requestedAt) return [];
    const states = machinesOf(machine).map(({ state }) => state);
    const version = (current.applied?.fields ?? instance?.facts)?.kubernetesVersion as string | undefined;
    return [{ name, isRunning: states.includes('running'), state: states[0], version }];
  });
  const { name, hasRun } = ledger.starter ?? {};
  return { masters, hasInstances, awaitedStarter: hasRun ? undefined : name };
}

/** Chooses each launch's data, and says which launches must not be made. A plan's request may lack its data. */
export async function reviewJoins(engine: Engine, launches: Launching[], status: ClusterStatus): Promise<JoinReview> {
  const hasMasters = launches.some(({ role }) => role === 'control-plane');
  const withRequests = await Promise.all(
    launches.map(async (launch) => ({ ...launch, request: await recordedRequest(engine, launch.source) })),
  );
  const withKubeadm = withRequests.filter(({ request }) => request.bootstrap?.format === 'kubeadm');
  const founder = founderOf(withKubeadm, status);
  const planned: PlannedJoin[] = [];
  for (const launch of withRequests) {
    const { source, request, ...launcher } = launch;
    const joins = withKubeadm.includes(launch) ? launch !== founder : joinsCluster(status, launcher, hasMasters);
    const hasData = dataFor(request, { ...source, joins });
    const { start, needsToken } = hasData ? await previewPayload(engine, { ...source, joins }) : {};
    const hasJoinData = request.joinBootstrap !== undefined;
    planned.push({ ...launcher, version: request.kubernetesVersion, joins, start, needsToken, hasJoinData });
  }
  return { launches: planned, refusals: joinRefusals(planned, status), founder: founder?.name };
}

/**
 * Fails unless the launches may be made, and records which machine starts the cluster. Of two requests that would each
 * start it, the second fails here.
 */
export async function admitJoins(session: ClusterSession, { launches, refusals }: JoinReview): Promise<void> {
  // With no running cluster to join, the fault lies in the request alone.
  const type = launches.some(({ joins }) => joins) ? 'Conflict' : 'InvalidRequest';
  if (refusals.length > 0) throw failure(type, someOf(refusals, 3, ' '));
  const starter = starterOf(launches);
  if (!starter) return;
  const holder = (await amendCluster(session, { start: starter.name })).starter?.name ?? starter.name;
  if (holder === starter.name || starter.start?.effect !== 'starts') return;
  throw failure(
    'Conflict',
    `Machine ${holder} starts this cluster, and the data of ${starter.name} would start another (\`${starter.start.command}\`). ` +
      `Give ${starter.name} data that joins, or delete ${holder} first.`,
  );
}

/** Whether a launch with no hooks depends on the cluster's masters. A plain node's does not, which saves it a survey. */
export async function dependsOnClusterStatus(engine: Engine, source: RequestSource): Promise<boolean> {
  const { role, joinBootstrap, kubernetesVersion } = await recordedRequest(engine, source);
  return (
    role === 'control-plane' ||
    (joinBootstrap ?? kubernetesVersion) !== undefined ||
    (await previewPayload(engine, source)).start?.effect === 'starts'
  );
}
