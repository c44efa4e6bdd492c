import { groupBy } from '../../contract/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { Machine } from '../../contract/schemas/results.js';
import { hasEnded } from '../../contract/states.js';
import type { RemovalReason } from '../../contract/workflows.js';
import { asRemembered } from '../../model/cluster.js';
import { editionOf, isOvertaken } from '../../model/compare-and-set.js';
import { failure } from '../../model/failure.js';
import { disownedMessage, isDisowned } from '../../model/instance.js';
import { assumeRegistered, type ClusterRef, incarnationsIn } from '../../model/ledger.js';
import type { Clearance, Removal, VerdictTerms } from '../../model/removal.js';
import { ofKind, type Registration, REGISTRATION_KINDS } from '../../model/resources.js';
import { type Evidence, type LeavingInstance, verdictOn } from '../../planning/verdict.js';
import { Aws } from '../aws/sessions.js';
import { healthOf } from '../ec2/gate.js';
import { protectionOf } from '../ec2/protection.js';
import type { Engine } from '../engine.js';
import { clockOf, explainWait, keepTrying, NotYet, isOutOfRetries } from '../runtime/waiting.js';
import { controlPlaneHealth } from './control-plane.js';
import { asLostMachine, asMachine, machinesOf, machinesWithAddresses } from './listing.js';
import { currentIncarnation, incarnationsOf, type Scope, scopeOf, surveyCluster } from './survey.js';

/** An instance that a removal names, with what its record says of it. */
interface Target {
  machine: Machine;
  registrations: Registration[];
  isOvertaken?: boolean;
  disowned?: string;
}

/** Returns once the instances may be terminated. Fails if they must not be, or still may not be at the deadline. */
export async function awaitVerdict(
  engine: Engine,
  { cluster }: ClusterRef,
  removal: Removal,
  terms: VerdictTerms,
): Promise<Clearance> {
  const aws = await engine.aws.open(cluster);
  try {
    return await keepTrying(engine, { deadline: terms.deadline, outlastThrottling: true }, async () => {
      const targets = await targetsOf(engine, aws, cluster, removal);
      const working = terms.working ?? (await workingMasters(aws, targets));
      const verdict = verdictOn(await evidenceOn(engine, aws, cluster, removal, targets, { ...terms, working }));
      if (verdict.outcome === 'refuse') throw failure('Conflict', verdict.reason);
      if (verdict.outcome === 'wait') {
        await explainWait(engine, verdict.reason);
        throw new NotYet(verdict.reason);
      }
      return {
        working,
        machines: terms.hasHooks
          ? targets.map(({ machine }) => ({ ...machine, reason: reasonFor(machine, removal) }))
          : [],
        registrations: targets.flatMap(({ machine, registrations }) =>
          machine.state === 'running' ? registrations : [],
        ),
      };
    });
  } catch (error) {
    if (!isOutOfRetries(error)) throw error;
    throw failure('Timeout', `Nothing was terminated, after waiting for rollout.healthy: ${error.message}.`);
  }
}

function reasonFor({ state }: Machine, { reason }: Removal): RemovalReason {
  return hasEnded(state) && (reason === 'replaced' || reason === 'unhealthy') ? 'lost' : reason;
}

async function targetsOf(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  { pool, leaving, reason }: Removal,
): Promise<Target[]> {
  const names = leaving.map(({ name }) => name);
  const survey = await surveyCluster(engine, aws, cluster, {
    only: pool ? { machines: [], pools: [pool] } : scopeOf(names),
  });
  const machines = new Map(survey.machines.map((machine) => [machine.name, machine]));
  const members = groupBy(
    survey.pools.flatMap(({ name, state }) => [
      ...state.members.map((member) => asMachine(name, member)),
      ...state.ledger.lost.map((lost) => asLostMachine(name, lost)),
    ]),
    ({ name }) => name,
  );
  const disowned = [
    ...survey.machines.flatMap(({ instances }) => instances),
    ...survey.pools.flatMap(({ state }) => state.members.flatMap(({ instance }) => instance ?? [])),
  ].flatMap((instance) => (isDisowned(instance, cluster.name) ? instance.id : []));

  return leaving.flatMap(({ name, instanceId, planned }) => {
    const surveyed = machines.get(name);
    const current = surveyed && currentIncarnation(cluster, surveyed);
    if (current) assumeRegistered(current, asRemembered(cluster, [current.cluster, survey.ledger.cluster]));
    const incarnations = incarnationsIn({ ...(surveyed && incarnationsOf(cluster, surveyed)), machine: current });
    const registrations = ofKind(
      incarnations.flatMap(({ resources }) => resources),
      ...REGISTRATION_KINDS,
    );
    const newest = incarnations.at(-1);
    const hasRun = (machine: Machine): boolean =>
      machine.state !== 'pending' ||
      reason !== 'withdrawn' ||
      incarnations.some(({ ready }) => ready?.machine.instanceId === machine.instanceId);
    return [...(surveyed ? machinesWithAddresses(surveyed, clockOf(engine)) : []), ...(members.get(name) ?? [])]
      .filter((machine) => machine.instanceId === (instanceId ?? machine.instanceId) && hasRun(machine))
      .map((machine) => ({
        machine,
        registrations: registrations.filter((registration) => registration.instanceId === machine.instanceId),
        disowned: disowned.includes(machine.instanceId) ? disownedMessage(machine.instanceId, cluster.name) : undefined,
        isOvertaken: isOvertaken({ planned }, { edition: newest && editionOf(newest) }),
      }));
  });
}

async function workingMasters(aws: Aws, targets: Target[]): Promise<string[]> {
  const masters = targets.filter(({ machine }) => machine.role === 'control-plane' && machine.state === 'running');
  const health = await healthOf(
    aws,
    masters.map(({ machine }) => machine),
    masters.flatMap(({ registrations }) => registrations),
  );
  return masters.filter((_, index) => health[index]?.isWorking).map(({ machine }) => machine.instanceId);
}

async function evidenceOn(
  engine: Engine,
  aws: Aws,
  cluster: Cluster,
  { reason, pool, force, successors, newcomers, leavingLater = [] }: Removal,
  targets: Target[],
  { hasHooks, working }: VerdictTerms & { working: string[] },
): Promise<Evidence> {
  const leaving = await Promise.all(
    targets.map(async ({ machine, isOvertaken, disowned }): Promise<LeavingInstance> => {
      const isControlPlane = machine.role === 'control-plane';
      return {
        name: machine.name,
        isControlPlane,
        isOvertaken,
        disowned,
        isWorking: working.includes(machine.instanceId),
        hasEnded: hasEnded(machine.state),
        // With nothing done to an instance first, EC2's own refusal comes in time, and costs no call.
        protection:
          !disowned && (hasHooks || isControlPlane || (reason === 'replaced' && !pool))
            ? await protectionOf(aws, machine, force)
            : undefined,
      };
    }),
  );
  const isPrune = reason === 'pruned';
  const needsControlPlane = isPrune
    ? leaving.some((one) => one.isControlPlane)
    : reason === 'replaced' && working.length > 0;
  const going = [...leaving.map(({ name }) => name), ...leavingLater];
  const named = (successors?.ids ?? []).map((instanceId) => ({ name: `successor ${instanceId}`, instanceId }));
  return {
    leaving,
    isPrune,
    successors: await healthOf(
      aws,
      newcomers ? await instancesOf(engine, aws, cluster, newcomers) : named,
      successors?.registrations ?? [],
    ),
    controlPlane: needsControlPlane ? await controlPlaneHealth(engine, aws, cluster, going) : [],
  };
}

async function instancesOf(engine: Engine, aws: Aws, cluster: Cluster, only: Scope): Promise<Machine[]> {
  const { machines, pools } = await surveyCluster(engine, aws, cluster, { only });
  return [
    ...machines.flatMap((machine) => machinesOf(machine, clockOf(engine)).slice(0, 1)),
    ...pools.flatMap(({ name, state }) => state.members.map((member) => asMachine(name, member))),
  ];
}
