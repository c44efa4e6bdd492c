import { RequestError, UNUSABLE_DATA } from '../../contract/failures.js';
import { MAX_LIST_BYTES } from '../../contract/limits.js';
import { firstThatFit, someOf } from '../../contract/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Change, Plan } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { isEnding } from '../../model/instance.js';
import { launchingIn, type Step } from '../../model/inventory.js';
import type { ClusterRef } from '../../model/ledger.js';
import { fitChanges, objectionTo } from '../../planning/changes.js';
import type { Intent } from '../../planning/perils.js';
import { ignoring, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import { withUnencryptedDisks } from '../ec2/disks.js';
import type { Engine } from '../engine.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, readPromptly } from '../runtime/waiting.js';
import { reviewArrivals, standingIn } from './arrivals.js';
import { checkDeliveries, launchesOf } from './check-batch.js';
import { unhealthyOf } from './control-plane.js';
import { perilsIn, refuseAny } from './perils.js';
import { machineRows, prunedMachineRows } from './plan-machines.js';
import { poolRows, prunedPoolRows } from './plan-pools.js';
import { type Survey, surveyCluster } from './survey.js';

export interface ClusterPlan extends Plan {
  /** In the order in which replacements must go. Every pool of the request has one, to keep its latest values. */
  steps: Step[];
}

/** The rest of a result is left for the machines. */
const PLAN_BYTES = MAX_LIST_BYTES / 2;

/** Compares the calling workflow's request with the records and AWS. For an apply, it fails if that must not go ahead. */
export async function planChanges(engine: Engine, ref: ClusterRef, isToApply: boolean): Promise<ClusterPlan> {
  const desired = (await recordedInput(engine, currentWorkflow())) as Desired;
  const plan = async (aws: Aws): Promise<ClusterPlan> => {
    const survey = await surveyCluster(engine, aws, ref.cluster);
    const rows = [
      ...(await machineRows(engine, aws, desired, survey)),
      ...(await poolRows(aws, desired, survey)),
      ...(desired.prune ? [...prunedMachineRows(desired, survey), ...prunedPoolRows(desired, survey)] : []),
    ];
    const changes = rows.map(({ change }) => change);
    const objection = isToApply && objectionTo(changes, desired);
    if (objection) throw failure('Conflict', objection);
    const perils = perilsOfPlan(engine, desired, survey, changes);
    if (isToApply) refuseAny(perils);

    const rolling = rows.filter(({ change, step }) => change.action === 'replace' && step.role === 'control-plane');
    const isUpgrading = rolling.some(({ change }) => change.fields.some(({ path }) => path === 'kubernetesVersion'));
    const unhealthy = rolling.length > 0 ? await unhealthyOf(engine, aws, ref.cluster, survey.machines) : [];
    const halfReplaced = survey.machines.filter(({ record }) => record.ledger.successor);
    const rank = ({ name, role }: Step): number => {
      const isIn = (some: { name: string }[]): boolean => some.some((machine) => machine.name === name);
      return role !== 'control-plane' ? 3 : isIn(halfReplaced) ? 0 : isIn(unhealthy) ? 1 : 2;
    };
    const steps = rows
      .filter(({ change, step }) => change.action !== 'none' || change.kind === 'pool' || step.isRevocable)
      .map(({ change: { kind, name, action }, step }) => ({
        kind,
        name,
        action,
        ...step,
        ...(isUpgrading && action === 'create' && step.role === 'node' && { awaitsMasters: true }),
      }));
    const warnings = [
      ...rows.flatMap((row) => row.warnings),
      ...(await unencryptedIn(aws, survey)),
      ...unhealthy.map(
        ({ name, reason }) => `${name} is ${reason}, and no healthy control-plane machine is replaced while it is`,
      ),
    ];
    // An apply meets these when it checks its data.
    const ofLaunches = isToApply ? [] : await refusalsFor(engine, aws, desired, survey, steps);
    return {
      account: aws.account,
      refusals: firstThatFit([...perils, ...ofLaunches], PLAN_BYTES / 10),
      changes: fitChanges(changes, PLAN_BYTES),
      warnings: firstThatFit([...new Set(warnings)], PLAN_BYTES / 10),
      steps: isToApply ? steps.sort((a, b) => rank(a) - rank(b)) : [],
    };
  };
  return readPromptly(engine, ref, plan);
}

async function unencryptedIn(aws: Aws, { machines, pools }: Survey): Promise<string[]> {
  const owners = [
    ...machines.map(({ name, instances }) => ({
      name: `machine ${name}`,
      ids: instances.filter((one) => !isEnding(one)).map(({ id }) => id),
    })),
    ...pools.map(({ name, stock }) => ({ name: `pool ${name}`, ids: stock.members.map(({ id }) => id) })),
  ];
  const found = await withUnencryptedDisks(
    aws,
    owners.flatMap(({ ids }) => ids),
  ).catch(ignoring('denied'));
  if (!found) return ['the worker may not call ec2:DescribeVolumes, so disks that are not encrypted are not seen'];
  const names = owners.filter(({ ids }) => ids.some((id) => found.has(id))).map(({ name }) => name);
  const advice = 'A new instance has encrypted disks, unless its spec says false';
  return names.length > 0 ? [`these have disks that are not encrypted: ${someOf(names, 50, ', ')}. ${advice}`] : [];
}

function perilsOfPlan(engine: Engine, desired: Desired, survey: Survey, changes: Change[]): string[] {
  const { cluster, machines = [], rollout } = desired;
  const roles = new Map(machines.map(({ name, role }) => [name, role]));
  const intents = changes.map((change): Intent => {
    const role = change.kind === 'pool' ? 'node' : roles.get(change.name);
    return { ...change, role: change.action === 'delete' ? undefined : role };
  });
  const hooks = rollout?.hooks ?? survey.ledger.hooks;
  return perilsIn(
    cluster,
    survey,
    standingIn(engine, cluster, survey, Infinity),
    intents,
    hooks === false || hooks?.beforeDelete !== undefined,
  );
}

async function refusalsFor(
  engine: Engine,
  aws: Aws,
  desired: Desired,
  survey: Survey,
  steps: Step[],
): Promise<string[]> {
  const launches = launchesOf(desired, launchingIn(steps));
  try {
    await checkDeliveries(engine, aws, desired, launches);
    return (await reviewArrivals(engine, launches, standingIn(engine, desired.cluster, survey, Date.now()))).refusals;
  } catch (error) {
    // A plan does not need the data, so it succeeds with data that cannot be read.
    if (error instanceof RequestError || isAws(error, 'denied')) return [`${UNUSABLE_DATA}: ${error.message}`];
    throw error;
  }
}
