import { hasEnded } from '../../contract/core/ec2.js';
import { RequestError } from '../../contract/core/failures.js';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { groupBy, someOf } from '../../contract/core/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Machine, MachineList, PoolSummary } from '../../contract/schemas/results.js';
import { asRemembered } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { type ClusterRef, incarnationsIn, registrationsOf } from '../../model/ledger.js';
import { fitMachines } from '../../model/reports.js';
import type { Registration } from '../../model/resources.js';
import { isDown } from '../../planning/health.js';
import { consoleTail } from '../ec2/console.js';
import { readHealth } from '../ec2/health.js';
import { type Engine, openCluster } from '../engine.js';
import { explainWait, NotYet, untilDeadline } from '../runtime/waiting.js';
import { machinesIn, poolsIn, surveyNamed } from '../surveys/listing.js';
import { instancesIn, type Survey } from '../surveys/survey.js';
import { applySightings, sightNodes } from './sightings.js';

/** Returns once every named machine passes the checks of EC2, its balancers and its Node, and every named pool is full. */
export async function waitForHealth(
  engine: Engine,
  { cluster }: ClusterRef,
  names: string[] | undefined,
  deadline: number,
): Promise<MachineList> {
  let firstUnhealthy: Machine | undefined;

  async function check(): Promise<MachineList> {
    const [session, startedAt] = [await openCluster(engine, { cluster }), Date.now()];
    const survey = await surveyNamed(session, names);
    const nodes = await sightNodes(session, survey);
    applySightings(survey, [nodes]);
    const [machines, pools] = [machinesIn(survey, names), poolsIn(survey, names)];
    refuseUnknown(cluster, names, machines, pools);
    const recorded = [...survey.machines, ...survey.pools].flatMap(({ record }) => record.disruptions ?? []);
    const ofNodes = groupBy(recorded, ({ instanceId, source }) => (source === 'node' ? instanceId : undefined));
    const shown = new Map(instancesIn(survey).map((instance) => [instance.id, instance]));
    const subjects = machines.map((one) => ({
      ...one,
      instance: shown.get(one.instanceId),
      isGone: hasEnded(one.state),
      disruptions: ofNodes.get(one.instanceId),
    }));
    const health = await readHealth(session.aws, subjects, registrationsIn(cluster, survey, machines));
    // A pool replaces a lost member, and a machine that has a phase is being worked on.
    const lost = health.find((one, index) => isDown(one) && !(machines[index]?.pool ?? machines[index]?.phase));
    if (lost) throw failure('Conflict', `Machine ${lost.name} is ${lost.problem ?? ''}, so waiting would not help.`);
    firstUnhealthy = machines.find((_, index) => health[index]?.problem);
    const problems = [
      ...(nodes.unread ? [nodes.unread] : []),
      ...health.flatMap(({ name, problem }) => (problem ? `${name} is ${problem}` : [])),
      ...pools.flatMap(({ name, running, replicas }) =>
        running < replicas ? `pool ${name} has ${running} of ${replicas} members running` : [],
      ),
    ];
    if (problems.length === 0) return fitMachines(machines, MAX_LIST_BYTES);
    const reason = someOf(problems, 10);
    await explainWait(engine, reason);
    throw new NotYet(reason, Math.max(session.aws.pollIntervalMs, 2 * (Date.now() - startedAt)));
  }

  return untilDeadline(engine, deadline, check, async ({ message }) => {
    const id = firstUnhealthy?.instanceId;
    const console = id ? await consoleTail(engine, { cluster }, id) : undefined;
    return failure('Timeout', `Not healthy within the timeout: ${message}.`, { console });
  });
}

/** A misspelt name, or an empty cluster, must not count as healthy. */
function refuseUnknown(
  { name: cluster }: Cluster,
  names: string[] | undefined,
  machines: Machine[],
  pools: PoolSummary[],
): void {
  const known = new Set([
    ...machines.flatMap(({ name, instanceId }) => [name, instanceId]),
    ...pools.map(({ name }) => name),
  ]);
  const unknown = names?.filter((name) => !known.has(name)) ?? [];
  if (unknown.length > 0)
    throw RequestError.at('names', `cluster ${cluster} has no machine or pool named ${someOf(unknown, 10, ', ')}`);
  if (!names && known.size === 0) throw RequestError.at('cluster', `${cluster} has no machines`);
}

function registrationsIn(cluster: Cluster, survey: Survey, machines: Machine[]): Registration[] {
  const ids = new Set(machines.map(({ instanceId }) => instanceId));
  return survey.machines
    .flatMap(({ current, successor }) => incarnationsIn({ machine: current, successor }))
    .flatMap((incarnation) => registrationsOf(incarnation, asRemembered(cluster, [incarnation.cluster])))
    .filter(({ instanceId }) => ids.has(instanceId));
}
