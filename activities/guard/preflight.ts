import { hasEnded } from '../../contract/core/ec2.js';
import { groupBy } from '../../contract/core/lists.js';
import type { HookMachine, Machine } from '../../contract/schemas/results.js';
import { asRemembered } from '../../model/cluster.js';
import { generationOf, isOvertaken } from '../../model/compare-and-set.js';
import { failure } from '../../model/failure.js';
import { disownedMessage, isDisowned } from '../../model/instance.js';
import { type ClusterRef, incarnationsIn, registrationsOf, resourcesOf } from '../../model/ledger.js';
import type { PassedPreflight, PreflightTerms, Removal } from '../../model/removal.js';
import { ofKind, type Registration, REGISTRATION_KINDS } from '../../model/resources.js';
import { mayBeWorking, type NamedHealth } from '../../planning/health.js';
import { instanceState } from '../../planning/machine-state.js';
import { type Evidence, type LeavingInstance, preflightRemoval } from '../../planning/removal-preflight.js';
import { Aws } from '../aws/sessions.js';
import { readHealth } from '../ec2/health.js';
import { protectionOf } from '../ec2/protection.js';
import { type ClusterSession, type Engine, openCluster } from '../engine.js';
import { refuseIfPaused } from '../records/cluster.js';
import { clockOf, explainWait, NotYet, untilDeadline } from '../runtime/waiting.js';
import { healthOfMasters } from '../surveys/control-plane.js';
import { asLostMachine, machinesOf, machinesWithAddresses, membersOf } from '../surveys/listing.js';
import { type Scope, scopeOf, surveyCluster, type SurveyedMachine, surveyMasters } from '../surveys/survey.js';

/** An instance that a removal names, with what its record says of it. */
interface Target {
  machine: HookMachine;
  registrations: Registration[];
  isUnfit: boolean;
  isOvertaken?: boolean;
  disowned?: string;
}

/** Returns once the instances may be terminated. Fails if they must not be, or still may not be at the deadline. */
export async function awaitPreflight(
  engine: Engine,
  { cluster }: ClusterRef,
  removal: Removal,
  terms: PreflightTerms,
): Promise<PassedPreflight> {
  const session = await openCluster(engine, { cluster });

  async function judge(): Promise<PassedPreflight> {
    await refuseIfPaused(session, terms.heedsPauseFrom);
    const targets = await targetsOf(session, removal);
    const working = terms.working ?? (await workingMasters(session.aws, targets));
    const preflight = preflightRemoval(await evidenceOn(session, removal, targets, { ...terms, working }));
    if (preflight.outcome === 'refuse') throw failure('Conflict', preflight.reason);
    if (preflight.outcome === 'wait') {
      await explainWait(engine, preflight.reason);
      throw new NotYet(preflight.reason);
    }
    const machines = targets.map(({ machine }) => asLeaving(machine, removal));
    const running = targets.filter(({ machine }) => machine.state === 'running');
    const registrations = running.flatMap((target) => target.registrations);
    return {
      working,
      machines: terms.hasHooks || registrations.length > 0 ? machines : [],
      registrations,
    };
  }

  return untilDeadline(engine, terms.deadline, judge, ({ message }) =>
    failure('Timeout', `Nothing was terminated, after waiting for rollout.healthy: ${message}.`),
  );
}

function asLeaving({ disruptions, ...machine }: HookMachine, { reason }: Removal): HookMachine {
  const deadline = machine.role === 'node' ? disruptions?.find((one) => one.deadline)?.deadline : undefined;
  if (reason !== 'replaced' && reason !== 'unhealthy') return { ...machine, reason, deadline };
  return { ...machine, reason: hasEnded(machine.state) ? 'lost' : deadline ? 'interrupted' : reason, deadline };
}

async function targetsOf(session: ClusterSession, { pool, leaving, reason }: Removal): Promise<Target[]> {
  const { cluster } = session;
  const only = pool ? { machines: [], pools: [pool] } : scopeOf(leaving.map(({ name }) => name));
  const survey = await surveyCluster(session, { only });
  const machines = new Map(survey.machines.map((machine) => [machine.name, machine]));
  const lost = survey.pools.flatMap(({ name, state }) =>
    state.ledger.lost.map((member) => asLostMachine(name, member)),
  );
  const members = groupBy([...survey.pools.flatMap(membersOf), ...lost], ({ name }) => name);
  const poolTimeouts = new Map(survey.pools.map(({ name, state }) => [name, state.ledger.settings?.drainTimeouts]));
  const disowned = [
    ...survey.machines.flatMap(({ instances }) => instances),
    ...survey.pools.flatMap(({ state }) => state.members.flatMap(({ instance }) => instance ?? [])),
  ].flatMap((instance) => (isDisowned(instance, cluster.name) ? instance.id : []));

  return leaving.flatMap(({ name, instanceId, planned }) => {
    const surveyed = machines.get(name);
    const { current, successor } = surveyed ?? {};
    const incarnations = incarnationsIn({ machine: current, successor });
    const registrations = [
      ...(current ? registrationsOf(current, asRemembered(cluster, [current.cluster, survey.ledger.cluster])) : []),
      ...ofKind(successor?.resources ?? [], ...REGISTRATION_KINDS),
    ];
    const newest = incarnations.at(-1);
    if (surveyed && newest?.role === 'control-plane') requireShown(session.engine, surveyed, instanceId);
    // A node that is withdrawn while still pending has nothing to drain. A master could join etcd before it has ended.
    const concernsHooks = (machine: Machine): boolean =>
      machine.state !== 'pending' ||
      machine.role === 'control-plane' ||
      reason !== 'withdrawn' ||
      incarnations.some(({ ready }) => ready?.machine.instanceId === machine.instanceId);
    return [...(surveyed ? machinesWithAddresses(surveyed) : []), ...(members.get(name) ?? [])]
      .filter((machine) => machine.instanceId === (instanceId ?? machine.instanceId) && concernsHooks(machine))
      .map((machine) => ({
        machine: { ...machine, timeouts: machine.pool ? poolTimeouts.get(machine.pool) : current?.drainTimeouts },
        isUnfit: survey.ledger.unfit?.includes(machine.instanceId) === true,
        registrations: registrations.filter((registration) => registration.instanceId === machine.instanceId),
        disowned: disowned.includes(machine.instanceId) ? disownedMessage(machine.instanceId, cluster.name) : undefined,
        isOvertaken: isOvertaken({ planned }, { generation: newest && generationOf(newest) }),
      }));
  });
}

/** A master that is too new for reads to show may be joining etcd, and the hooks need its address. */
function requireShown(engine: Engine, { name, record, instances }: SurveyedMachine, instanceId?: string): void {
  const unshown = resourcesOf(incarnationsIn(record.ledger), 'instance').find(
    ({ id, launchedAt }) =>
      id === (instanceId ?? id) &&
      !instances.some((instance) => instance.id === id) &&
      instanceState(undefined, launchedAt, clockOf(engine)) === 'starting',
  );
  if (unshown) throw new NotYet(`EC2 does not show instance ${unshown.id} of ${name} yet`);
}

async function workingMasters(aws: Aws, targets: Target[]): Promise<string[]> {
  const masters = targets.filter(
    ({ machine, isUnfit }) => machine.role === 'control-plane' && machine.state === 'running' && !isUnfit,
  );
  const machines = masters.map(({ machine: { name, instanceId } }) => ({ name, instanceId }));
  const registrations = masters.flatMap((master) => master.registrations);
  return (await readHealth(aws, machines, registrations)).filter(mayBeWorking).map(({ instanceId }) => instanceId);
}

async function evidenceOn(
  session: ClusterSession,
  { reason, pool, force, successors, newcomers, leavingLater = [] }: Removal,
  targets: Target[],
  { hasHooks, working }: PreflightTerms & { working: string[] },
): Promise<Evidence> {
  const { aws } = session;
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
        // Protection is read only if something is done to the instance before its termination. Otherwise EC2's own refusal will do.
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
  const takingOver = newcomers ? await instancesOf(session, newcomers) : named;
  return {
    leaving,
    isPrune,
    successors: await readHealth(aws, takingOver, successors?.registrations ?? []),
    controlPlane: needsControlPlane ? await healthOfOtherMasters(session, going) : [],
  };
}

async function healthOfOtherMasters(session: ClusterSession, going: string[]): Promise<NamedHealth[]> {
  const survey = await surveyMasters(session);
  return healthOfMasters(session, { ...survey, machines: survey.machines.filter(({ name }) => !going.includes(name)) });
}

async function instancesOf(session: ClusterSession, only: Scope): Promise<Omit<Machine, 'disruptions'>[]> {
  const { machines, pools } = await surveyCluster(session, { only });
  const all = [...machines.flatMap((machine) => machinesOf(machine).slice(0, 1)), ...pools.flatMap(membersOf)];
  return all.map(({ disruptions, ...machine }) => machine);
}
