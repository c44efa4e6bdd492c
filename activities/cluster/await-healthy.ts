import { RequestError } from '../../contract/failures.js';
import { MAX_LIST_BYTES } from '../../contract/limits.js';
import { someOf } from '../../contract/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Machine, MachineList, PoolSummary } from '../../contract/schemas/results.js';
import { hasEnded } from '../../contract/states.js';
import { asRemembered } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { assumeRegistered, type ClusterRef, incarnationsIn } from '../../model/ledger.js';
import { fitMachines } from '../../model/reports.js';
import { ofKind, type Registration, REGISTRATION_KINDS } from '../../model/resources.js';
import { consoleTail } from '../ec2/health.js';
import { healthOf } from '../ec2/gate.js';
import type { Engine } from '../engine.js';
import { clockOf, explainWait, keepTrying, NotYet, isOutOfRetries } from '../runtime/waiting.js';
import { machinesIn, poolsIn, surveyNamed } from './listing.js';
import { incarnationsOf, type Survey } from './survey.js';

/** Returns once every machine that is named passes the gate's checks of EC2 and the balancers, and each such pool is full. */
export async function waitForHealth(
  engine: Engine,
  { cluster }: ClusterRef,
  names: string[] | undefined,
  deadline: number,
): Promise<MachineList> {
  let firstUnhealthy: Machine | undefined;

  async function look(): Promise<MachineList> {
    const [aws, lookedAt] = [await engine.aws.open(cluster), Date.now()];
    const survey = await surveyNamed(engine, aws, cluster, names);
    const [machines, pools] = [machinesIn(survey, clockOf(engine), names), poolsIn(survey, names)];
    refuseUnknown(cluster, names, machines, pools);

    const health = await healthOf(
      aws,
      machines.map((one) => ({ ...one, isGone: hasEnded(one.state) })),
      registrationsIn(cluster, survey, machines),
    );
    // A pool makes a lost member again, and a machine with a phase is being worked on.
    const lost = health.find(({ isDown }, index) => isDown && !(machines[index]?.pool ?? machines[index]?.phase));
    if (lost) throw failure('Conflict', `Machine ${lost.name} is ${lost.problem ?? ''}, so waiting would not help.`);

    firstUnhealthy = machines.find((_, index) => health[index]?.problem);
    const problems = [
      ...health.flatMap(({ name, problem }) => (problem ? `${name} is ${problem}` : [])),
      ...pools.flatMap(({ name, running, replicas }) =>
        running < replicas ? `pool ${name} has ${running} of ${replicas} members running` : [],
      ),
    ];
    if (problems.length === 0) return fitMachines(machines, MAX_LIST_BYTES);
    const reason = someOf(problems, 10);
    await explainWait(engine, reason);
    throw new NotYet(reason, Math.max(aws.pollIntervalMs, 2 * (Date.now() - lookedAt)));
  }

  try {
    return await keepTrying(engine, { deadline, outlastThrottling: true }, look);
  } catch (error) {
    if (!isOutOfRetries(error)) throw error;
    const console = firstUnhealthy?.instanceId
      ? await consoleTail(engine, { cluster }, firstUnhealthy.instanceId)
      : undefined;
    throw failure('Timeout', `Not healthy within the timeout: ${error.message}.`, { console });
  }
}

/** A wait for nothing must not pass for health. */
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
  const incarnations = survey.machines.flatMap((machine) => incarnationsIn(incarnationsOf(cluster, machine)));
  for (const incarnation of incarnations) assumeRegistered(incarnation, asRemembered(cluster, [incarnation.cluster]));
  return ofKind(
    incarnations.flatMap(({ resources }) => resources),
    ...REGISTRATION_KINDS,
  ).filter(({ instanceId }) => ids.has(instanceId));
}
