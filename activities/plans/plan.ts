import { RequestError } from '../../contract/core/failures.js';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, someOf } from '../../contract/core/lists.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Plan } from '../../contract/schemas/results.js';
import { pauseMessage } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import { launchingIn, type PlanRow, type Step } from '../../model/inventory.js';
import type { ClusterRef } from '../../model/ledger.js';
import { controlPlaneAdvice, omissionsOf, unreadRefusals } from '../../planning/advice.js';
import { asOfRequest, objectionTo, requestIdOf, stepsOf, withRequestId } from '../../planning/apply.js';
import { idOfAssumption, objectionToUndoing, withBasis } from '../../planning/approval.js';
import { fitChanges } from '../../planning/changes.js';
import { copyWarnings } from '../../planning/ownership.js';
import { snapshotAdvice, snapshotWarnings } from '../../planning/snapshots.js';
import { checkDeliveries, launchesOf } from '../admission/batch.js';
import { clusterStatusIn, reviewJoins } from '../admission/joins.js';
import { isAws } from '../aws/errors.js';
import { dataDigestOf } from '../bootstrap/payload.js';
import type { ClusterSession, Engine } from '../engine.js';
import { applySightings, sightInEc2 } from '../health/sightings.js';
import { reviewManager } from '../managers/claim.js';
import { runningApplies } from '../records/cluster.js';
import { recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, readPromptly } from '../runtime/waiting.js';
import { unhealthyMasters } from '../surveys/control-plane.js';
import { machinesIn } from '../surveys/listing.js';
import { restoreRefusals } from '../surveys/restore.js';
import { type Survey, surveyCluster } from '../surveys/survey.js';
import { assumptionsOf } from './assumptions.js';
import { unencryptedIn } from './encryption.js';
import { reviewKubernetes } from './kubernetes.js';
import { machineRows, unnamedMachineRows } from './machine-rows.js';
import { findObstacles } from './obstacles.js';
import { poolRows, unnamedPoolRows } from './pool-rows.js';
import { preflight, refuseAny } from './preflight.js';
import { snapshotRefusals } from './snapshots.js';

export interface ClusterPlan extends Plan {
  /** In the order in which replacements must go. Every pool of the request has one, to keep its latest values. */
  steps: Step[];
}

/** Half of a result's room. The other half is for the machines. */
const PLAN_BYTES = MAX_LIST_BYTES / 2;

const UNRESTORED = 'the hooks of a request that was called off have not been undone, and an apply with hooks does that';

/** Compares the calling workflow's request with the records and AWS. For an apply, it fails if that must not go ahead. */
export async function planChanges(
  engine: Engine,
  ref: ClusterRef,
  isToApply: boolean,
  requestedAt: number,
): Promise<ClusterPlan> {
  const desired = (await recordedInput(engine, currentWorkflow())) as Desired;
  return readPromptly(engine, ref, async (session) => {
    const survey = await surveyCluster(session);
    const manager = reviewManager(session, desired, survey);
    const holds = [
      manager.refusals,
      pauseMessage(ref.cluster.name, survey.ledger, 0) ?? [],
      await restoreRefusals(session, survey),
    ].flat();
    if (isToApply) refuseAny(holds);
    const { named, unnamed, requestId } = await compareRequest(session, desired, survey);
    const rows = [...named, ...(desired.prune ? unnamed : [])].map((row) => asOfRequest(row, requestedAt));
    const changes = rows.map((row) => withRequestId(withBasis(row), requestId));
    const bases = rows.map(({ basis }) => basis);
    const assumptions = await assumptionsOf(engine, desired, survey);

    const objection =
      isToApply &&
      (objectionTo(changes, desired, requestId, bases) ?? objectionToUndoing(assumptions, desired.approved));
    if (objection) throw failure('Conflict', objection);
    const obstacles = await findObstacles(session, desired, survey, named);
    const refusals = [
      ...holds,
      ...unreadRefusals(desired),
      ...preflight(desired, survey, changes),
      ...(await snapshotRefusals(session, desired, survey)),
      ...obstacles.refusals,
    ];
    if (isToApply) refuseAny(refusals);

    const isRolling = rows.some(({ change, step }) => change.action === 'replace' && step.role === 'control-plane');
    const unhealthy = isRolling ? await unhealthyMasters(session, survey) : [];
    const halfReplaced = survey.machines.filter(({ life }) => life === 'replacing');
    const steps = stepsOf(rows, halfReplaced, unhealthy);
    const warnings = [
      ...manager.warnings,
      ...rows.flatMap((row) => row.warnings),
      ...obstacles.warnings,
      ...snapshotWarnings(ref.cluster, survey.ledger),
      ...(await unencryptedIn(session.aws, survey)),
      ...(survey.ledger.unrestored && !isToApply ? [UNRESTORED] : []),
      ...unhealthy.map(
        ({ name, reason }) => `${name} is ${reason}, and no healthy control-plane machine is replaced while it is`,
      ),
    ];
    const fitting = (texts: string[]): string[] => firstThatFit([...new Set(texts)], PLAN_BYTES / 10);
    const plan = { account: session.aws.account, requestId, changes: fitChanges(changes, PLAN_BYTES) };
    if (isToApply) return { ...plan, warnings: fitting(warnings), steps };

    const leftOver = unnamed.map(({ change }) => change);
    const omissions = fitting(omissionsOf(desired, leftOver));
    const kubernetes = await reviewKubernetes(session, desired, survey);
    const advice = [
      ...kubernetes.warnings,
      ...copyWarnings(survey.copies.filter(({ id }) => !changes.some(({ instanceId }) => instanceId === id))),
      ...(await runningApplies(engine, survey.ledger)).map(
        (id) => `an apply is running on this cluster, so this plan may soon be out of date: ${id}`,
      ),
      ...(await disruptionsIn(session, survey)),
      ...watchWarnings(desired, survey),
      ...controlPlaneAdvice(desired, changes, clusterStatusIn(survey)),
      ...(clusterStatusIn(survey).masters.length > 0 ? snapshotAdvice(ref.cluster, survey.ledger, rows) : []),
    ];
    const ofLaunches = await launchRefusals(session, desired, survey, steps);
    return {
      ...plan,
      assumes: assumptions.map(idOfAssumption),
      ...(ofLaunches.isInvalid && { refusalType: 'InvalidRequest' as const }),
      omissions,
      warnings: fitting([...omissions, ...advice, ...warnings]),
      // An apply makes the same checks of its launches later, in `admitBatch`.
      refusals: fitting([...refusals, ...kubernetes.refusals, ...ofLaunches.refusals]),
      steps: [],
    };
  });
}

/** The rows of what the calling workflow's request names, and those with which a prune would delete the rest. */
export async function compareRequest(
  session: ClusterSession,
  desired: Desired,
  survey: Survey,
): Promise<{ named: PlanRow[]; unnamed: PlanRow[]; requestId: string }> {
  const dataDigests = await Promise.all(
    (desired.pools ?? []).map((_, index) =>
      dataDigestOf(session.engine, { ...currentWorkflow(), index, list: 'pools' }),
    ),
  );
  return {
    unnamed: [...unnamedMachineRows(desired, survey), ...unnamedPoolRows(desired, survey)],
    named: [
      ...(await machineRows(session, desired, survey)),
      ...(await poolRows(session, desired, survey, dataDigests)),
    ],
    requestId: requestIdOf(desired, dataDigests),
  };
}

/** A plan must not fail for what it only warns of, so a source that cannot be read is a warning too. */
async function disruptionsIn(session: ClusterSession, survey: Survey): Promise<string[]> {
  if (!survey.hasInstances) return [];
  const events = await sightInEc2(session, 'event');
  if (!events.unread) applySightings(survey, [events]);
  const disrupted = machinesIn(survey).flatMap(({ name, disruptions = [] }) =>
    disruptions.map(({ reason }) => `${name} is ${reason}`),
  );
  return [events.unread ?? [], someOf(disrupted, 20) || []].flat();
}

function watchWarnings({ cluster }: Desired, { ledger }: Survey): string[] {
  if (cluster.watch === false)
    return ['cluster.watch is false, so nothing heals, and nothing is reported as needing attention'];
  return ledger.watch === false ? ['the watch is off, and this turns it on'] : [];
}

async function launchRefusals(
  session: ClusterSession,
  desired: Desired,
  survey: Survey,
  steps: Step[],
): Promise<{ refusals: string[]; isInvalid?: boolean }> {
  const launches = launchesOf(desired, launchingIn(steps));
  try {
    await checkDeliveries(session, desired, launches);
    return await reviewJoins(session.engine, launches, clusterStatusIn(survey, Date.now()));
  } catch (error) {
    // A plan does not need the data, so it succeeds with data that cannot be read.
    if (error instanceof RequestError || isAws(error, 'denied'))
      return { refusals: [`The bootstrap data cannot be used: ${error.message}`], isInvalid: true };
    throw error;
  }
}
