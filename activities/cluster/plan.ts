import { RequestError } from '../../contract/failures.js';
import { MAX_LIST_BYTES } from '../../contract/limits.js';
import { firstThatFit } from '../../contract/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Plan } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import { launchingIn, type Step } from '../../model/inventory.js';
import type { ClusterRef } from '../../model/ledger.js';
import { fitChanges, objectionTo } from '../../planning/changes.js';
import { isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, readPromptly } from '../runtime/waiting.js';
import { reviewArrivals, standingIn } from './arrivals.js';
import { launchesOf } from './check-batch.js';
import { unhealthyOf } from './control-plane.js';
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

    const isRolling = rows.some(({ change, step }) => change.action === 'replace' && step.role === 'control-plane');
    const unhealthy = isRolling ? await unhealthyOf(engine, aws, ref.cluster, survey.machines) : [];
    const rank = ({ name, role }: Step): number =>
      unhealthy.some((machine) => machine.name === name) ? 0 : role === 'control-plane' ? 1 : 2;
    const steps = rows
      .filter(({ change, step }) => change.action !== 'none' || change.kind === 'pool' || step.isRevocable)
      .map(({ change: { kind, name, action }, step }) => ({ kind, name, action, ...step }));
    const warnings = [
      ...rows.flatMap((row) => row.warnings),
      ...unhealthy.map(
        ({ name, reason }) => `${name} is ${reason}, and no healthy control-plane machine is replaced while it is`,
      ),
    ];
    return {
      account: aws.account,
      // An apply meets them when it checks its data.
      refusals: isToApply ? [] : firstThatFit(await refusalsFor(engine, desired, survey, steps), PLAN_BYTES / 10),
      changes: fitChanges(changes, PLAN_BYTES),
      warnings: firstThatFit([...new Set(warnings)], PLAN_BYTES / 10),
      steps: isToApply ? steps.sort((a, b) => rank(a) - rank(b)) : [],
    };
  };
  return readPromptly(engine, ref, plan);
}

async function refusalsFor(engine: Engine, desired: Desired, survey: Survey, steps: Step[]): Promise<string[]> {
  const launches = launchesOf(desired, launchingIn(steps));
  try {
    return (await reviewArrivals(engine, launches, standingIn(engine, desired.cluster, survey, Date.now()))).refusals;
  } catch (error) {
    // A plan does not need the data, so it succeeds with data that cannot be read.
    if (error instanceof RequestError || isAws(error, 'denied'))
      return [`The bootstrap data cannot be used: ${error.message}`];
    throw error;
  }
}
