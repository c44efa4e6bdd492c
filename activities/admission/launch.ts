import type { Desired } from '../../contract/schemas/requests.js';
import type { Machine } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { JoinTerms, PreparedLaunch } from '../../model/launch.js';
import type { Removal } from '../../model/removal.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { hasSnapshots } from '../../model/snapshots.js';
import { judgeHealth } from '../../planning/health.js';
import { unhealthyOthers } from '../../planning/preflight.js';
import { protectedMessage } from '../../planning/removal-preflight.js';
import { dataFromHook, describeLaunch } from '../bootstrap/hook-data.js';
import { dataDigestOf, dataFor, previewPayload, refuseTokenless } from '../bootstrap/payload.js';
import { resolveLaunch } from '../ec2/prepare-launch.js';
import { protectionOf } from '../ec2/protection.js';
import { failIfRefused, findLaunchRefusal } from '../ec2/rehearsal.js';
import type { ZoneChoice } from '../ec2/subnets.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { refuseIfPaused } from '../records/cluster.js';
import { ttlOf } from '../requests/accept.js';
import { recordedInput, recordedRequest } from '../runtime/recorded-input.js';
import { readPromptly } from '../runtime/waiting.js';
import { unhealthyMasters } from '../surveys/control-plane.js';
import { machinesWithAddresses } from '../surveys/listing.js';
import { surveyCluster, surveyMasters } from '../surveys/survey.js';
import { admitJoins, clusterStatusIn, dependsOnClusterStatus, reviewJoins } from './joins.js';
import { admitKeys } from './keys.js';
import { isSpread, zonesOfMasters } from './placement.js';

/**
 * Chooses a launch's data and looks up all that the launch needs. For a first master it may make the keys, and claim the right to
 * start the cluster.
 */
export async function admitLaunch(engine: Engine, request: AcceptedCreate, terms: JoinTerms): Promise<PreparedLaunch> {
  const { rollout, hookResult } = terms;
  const session = await openCluster(engine, request);
  if (terms.replaces) await refuseIfPaused(session, rollout?.heedsPauseFrom);
  const { joins, predecessor, savesFirst } = await admit(session, request, terms);
  const joining = { ...request, source: { ...request.source, joins } };
  const source = { ...joining.source, fromHook: await dataFromHook(engine, joining, hookResult) };
  const chosen = { source, ttlMs: ttlOf(dataFor(await recordedRequest(engine, source), source)) };
  const preferred = await preferredPlace(session, request, joins, predecessor);
  const callsHook = joins && rollout?.hooks?.beforeLaunch && hookResult === undefined;
  if (!callsHook) refuseTokenless(await previewPayload(engine, source), `Machine ${request.name}`);
  const resolved = await resolveLaunch(engine, { ...request, ...chosen, preferred });
  const dead = predecessor && removalIfDead(predecessor);
  // The hooks take a stopped master out of etcd for good. An instance that has ended has nothing left to lose.
  const removesFirst =
    (dead?.reason === 'unhealthy' && rollout?.hooks) ||
    (predecessor && dead?.reason !== 'lost' && request.spec.networkInterfaces?.length);
  if (removesFirst)
    failIfRefused(`Machine ${request.name}`, await findLaunchRefusal(session.aws, request, resolved.candidates));
  return {
    ...resolved,
    chosen,
    bootstrapDigest: await dataDigestOf(engine, joining.source),
    predecessor,
    savesFirst,
    dead,
    hookLaunch: callsHook ? await describeLaunch(engine, joining, { kind: 'machine', count: 1 }, rollout) : undefined,
  };
}

/** A stopped node is in nobody's way, so it keeps its place until its successor has passed the gate. */
function removalIfDead(predecessor: Machine): Removal | undefined {
  const { name, instanceId, role } = predecessor;
  const { condition } = judgeHealth({ instance: predecessor });
  if (condition !== 'gone' && (condition !== 'down' || role !== 'control-plane')) return undefined;
  return { reason: condition === 'gone' ? 'lost' : 'unhealthy', leaving: [{ name, instanceId }] };
}

/** A successor stays where its machine is, and a master of a running cluster goes where the spread has room for it. */
async function preferredPlace(
  session: ClusterSession,
  request: AcceptedCreate,
  joins: boolean,
  predecessor?: Machine,
): Promise<ZoneChoice['preferred']> {
  const { cluster, name, source } = request;
  let zone = predecessor?.availabilityZone;
  if (joins && isSpread(request)) {
    const { machines = [request] } = (await recordedInput(session.engine, source)) as Desired;
    const survey = await surveyMasters(session);
    zone = (await zonesOfMasters(session.aws, { cluster, machines }, survey.machines)).get(name) ?? zone;
  }
  return zone ? { zone, subnetId: predecessor?.subnetId } : undefined;
}

/** Decides whether a launch joins a running cluster, and fails if it must not be made. */
async function admit(
  session: ClusterSession,
  request: AcceptedCreate,
  { requestedAt, joins, replaces }: JoinTerms,
): Promise<{ joins: boolean } & Pick<PreparedLaunch, 'predecessor' | 'savesFirst'>> {
  const { engine, aws } = session;
  const { name, role, source } = request;
  const isSuccessor = replaces !== undefined;
  // A batch has reviewed its creates together, and a plain node's launch is the same in any cluster.
  if (joins !== undefined) return { joins };
  if (!isSuccessor && !(await dependsOnClusterStatus(engine, source))) return { joins: false };

  const survey = await (role === 'node' && replaces === 'node'
    ? surveyCluster(session, { only: { machines: [name], pools: [] } })
    : surveyMasters(session, [name]));
  const refusal = replaces === 'control-plane' && unhealthyOthers(name, await unhealthyMasters(session, survey));
  if (refusal) throw failure('Conflict', refusal);
  const status = clusterStatusIn(survey, isSuccessor ? Infinity : requestedAt);
  const review = await reviewJoins(engine, [{ kind: 'machine', name, role, isSuccessor, source }], status);
  if (!isSuccessor && review.refusals.length === 0) await admitKeys(session);
  await admitJoins(session, review);

  const own = isSuccessor ? survey.machines.find((machine) => machine.name === name) : undefined;
  const [predecessor] = own ? machinesWithAddresses(own) : [];
  const protection = predecessor && (await readPromptly(engine, request, () => protectionOf(aws, predecessor)));
  if (protection) throw failure('Conflict', protectedMessage(name, protection));
  const isJoining = review.launches.some((launch) => launch.joins);
  const addsMaster = isJoining && !isSuccessor && role === 'control-plane';
  return { joins: isJoining, predecessor, savesFirst: addsMaster && hasSnapshots(request.cluster, survey.ledger) };
}
