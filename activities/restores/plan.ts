import { formatDuration } from '../../contract/core/duration.js';
import { RequestError } from '../../contract/core/failures.js';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, namesOf } from '../../contract/core/lists.js';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { Change, ResultOf } from '../../contract/schemas/results.js';
import type { Snapshot } from '../../contract/schemas/snapshots.js';
import type { HeldKeys } from '../../model/cluster.js';
import { failure } from '../../model/failure.js';
import type { PlanRow, Step } from '../../model/inventory.js';
import { type ClusterRef, incarnationsIn, instanceOf } from '../../model/ledger.js';
import type { AcceptedCreate } from '../../model/requests.js';
import { isRestoring, type Restore } from '../../model/restore.js';
import { unreadRefusals } from '../../planning/advice.js';
import { objectionTo, stepsOf, withRequestId } from '../../planning/apply.js';
import { destroyedWith, fitChanges } from '../../planning/changes.js';
import { digestOf } from '../../planning/digest.js';
import { checkDeliveries, launchesOf } from '../admission/batch.js';
import { resolveCandidates } from '../ec2/candidates.js';
import type { ClusterSession, Engine } from '../engine.js';
import { sameImageRefusals } from '../images/upgrades.js';
import { reviewManager } from '../managers/claim.js';
import { compareRequest } from '../plans/plan.js';
import { preflight, refuseAny } from '../plans/preflight.js';
import { withDefaults } from '../requests/accept.js';
import { machineAt, recordedInput } from '../runtime/recorded-input.js';
import { currentWorkflow, readPromptly } from '../runtime/waiting.js';
import { asSnapshot, findDamage } from '../stores/snapshots.js';
import { machinesIn } from '../surveys/listing.js';
import { generationsIn, masterInstancesIn } from '../surveys/restore.js';
import { type Survey, surveyCluster } from '../surveys/survey.js';
import {
  checkCovered,
  checkNodeVersions,
  checkOrigin,
  checkVersions,
  findKeys,
  findSnapshot,
  obstaclesToStopping,
} from './checks.js';
import { judgeQuorum } from './quorum.js';

export interface RestorePlan extends Omit<ResultOf<'restoreCluster'>, 'machines' | 'pools'> {
  /** Absent if another request has done the whole restore since this one began. */
  work?: {
    restore: Restore;
    keys: HeldKeys;
    /** A master is serving the snapshot's data already. */
    isResumed: boolean;
    /** The cluster works, and only `force` lets it be restored. */
    hasQuorum: boolean;
    /** The request's masters. The first starts from the snapshot. */
    masters: Pick<Step, 'name' | 'index'>[];
    /** The names that have a master now. */
    existing: string[];
    /** For the nodes and pools, as an apply's. */
    steps: Step[];
  };
}

/** Makes every check of the calling workflow's restore, and says what it would do. It changes nothing. */
export async function planRestore(engine: Engine, ref: ClusterRef, requestedAt: number): Promise<RestorePlan> {
  const request = (await recordedInput(engine, currentWorkflow())) as RequestOf<'restoreCluster'>;
  checkCovered(request);
  return readPromptly(engine, ref, async (session) => {
    const survey = await surveyCluster(session);
    const manager = reviewManager(session, request, survey);
    refuseAny(manager.refusals);
    const { restore: latest } = survey.ledger;
    const isOver = (latest?.endedAt ?? 0) > requestedAt;
    const earlier = isOver || isRestoring(survey.ledger) ? latest : undefined;
    const stored = await findSnapshot(session, request.snapshot ?? earlier?.snapshot.s3Uri);
    const snapshot = asSnapshot(stored);
    const isSame = earlier?.snapshot.sha256 === snapshot.sha256;
    if (isSame && isOver) return { snapshot, changes: [], warnings: [ageWarning(snapshot)] };

    const { held, opened } = await findKeys(session, survey);
    checkOrigin(session, stored, opened);
    const masters = mastersOf(request);
    for (const master of masters) await checkVersions(session, master, stored);
    checkNodeVersions(request, snapshot);
    await checkLaunches(session, request, masters);

    const { restored } = isRestoring(survey.ledger) ? generationsIn(survey) : { restored: [] };
    const [damage, quorum] = await Promise.all([
      findDamage(session.aws, snapshot),
      judgeQuorum(session, survey, opened, { restored, wanted: masters.length }),
    ]);
    if (damage) throw RequestError.at('snapshot', `${snapshot.id} cannot be restored: ${damage}. Name an older one`);
    const resumed = isSame && quorum.isProven && hasRestoredMaster(survey, restored) ? earlier : undefined;
    if (quorum.reason && !resumed && !request.force)
      throw failure(
        'Conflict',
        `Nothing was changed, because ${quorum.reason}. A restore would lose all that has changed since ${snapshot.takenAt}. If that is meant, set force (--force).`,
      );

    const { rows, ...shown } = await review(session, request, survey, snapshot);
    const former = formerIn(survey, resumed);
    const original = (isRestoring(survey.ledger) && latest?.original) || former;
    const restore = { beganAt: Date.now(), ...resumed, snapshot, run: currentWorkflow(), former, original };
    refuseAny(await obstaclesToStopping(session, survey, generationsIn(survey, restore).former, masters));
    const work = {
      restore,
      keys: held,
      isResumed: resumed !== undefined,
      hasQuorum: quorum.isProven && !resumed,
      masters: masters.map(({ name, source: { index = 0 } }) => ({ name, index })),
      existing: survey.machines.flatMap(({ name, current }) => (current?.role === 'control-plane' ? name : [])),
      steps: stepsOf(rows, [], []),
    };
    return { ...shown, warnings: [...shown.warnings, ...manager.warnings], snapshot, work };
  });
}

function mastersOf(request: RequestOf<'restoreCluster'>): AcceptedCreate[] {
  return (request.machines ?? []).flatMap(({ role }, index) =>
    role === 'control-plane' ? withDefaults(machineAt(request, index), { ...currentWorkflow(), index }, false) : [],
  );
}

/** A master that cannot be launched must be known before the old ones are stopped. */
async function checkLaunches(
  session: ClusterSession,
  request: RequestOf<'restoreCluster'>,
  masters: AcceptedCreate[],
): Promise<void> {
  await checkDeliveries(
    session,
    request,
    launchesOf(request, { launching: masters.map(({ source }) => source.index ?? 0) }),
  );
  for (const master of masters) await resolveCandidates(session.aws, master);
}

function hasRestoredMaster({ machines }: Survey, restored: string[]): boolean {
  return machines
    .flatMap(({ record }) => incarnationsIn(record.ledger))
    .some((one) => one.stage === 'established' && restored.includes(instanceOf(one)?.id ?? ''));
}

/** The masters' incarnations that must go. A restore that carries on keeps those of its own that are up. */
function formerIn(survey: Survey, resumed: Restore | undefined): string[] {
  const instances = masterInstancesIn(survey);
  const recorded = survey.machines
    .flatMap(({ current, successor }) => incarnationsIn({ machine: current, successor }))
    .filter(({ role }) => role === 'control-plane');
  const isUp = (id?: string): boolean => instances.some((one) => one.id === id && !one.state.startsWith('stop'));
  const ids = resumed
    ? [
        ...resumed.former,
        ...recorded.flatMap((one) => (one.stage === 'established' && !isUp(instanceOf(one)?.id) ? one.id : [])),
      ]
    : [...recorded.map(({ id }) => id), ...instances.flatMap(({ facts }) => facts?.incarnation ?? [])];
  return [...new Set(ids)];
}

/** Plans the nodes and pools as an apply does, and puts the restore in place of the masters' changes. */
async function review(
  session: ClusterSession,
  request: RequestOf<'restoreCluster'>,
  survey: Survey,
  snapshot: Snapshot,
): Promise<Omit<RestorePlan, 'snapshot' | 'work'> & { rows: PlanRow[] }> {
  const { named, unnamed, requestId } = await compareRequest(session, request, survey);
  const isMaster = ({ step }: PlanRow): boolean => step.role === 'control-plane';
  const ofMasters = [...named, ...unnamed].filter(isMaster);
  const rows = [...named, ...(request.prune ? unnamed : [])].filter((row) => !isMaster(row));
  const ofNodes = rows.map(({ change }) => withRequestId(change, requestId));

  const restored = ofMasters.map((row) => withRequestId(restoring(row, survey, snapshot), requestId));
  const objection =
    objectionTo(restored, { ...request, allowReplace: true }, requestId) ?? objectionTo(ofNodes, request, requestId);
  const unchanged = ofMasters.map(({ change }) => ({ ...change, action: 'none' as const }));
  const demoted = ofMasters.filter(({ step }) => request.machines?.[step.index]?.role === 'node');
  refuseAny([
    ...(objection ? [objection] : []),
    ...demoted.map(({ change }) => `Machine ${change.name} is a master, and a restore does not make it a node.`),
    ...unreadRefusals(request),
    ...preflight(request, survey, [...unchanged, ...ofNodes]),
    ...(await imageRefusals(session, request, survey, ofMasters)),
  ]);

  const late = machinesIn(survey).filter(
    ({ role, launchedAt = '' }) => role === 'node' && launchedAt > snapshot.takenAt,
  );
  const warnings = [
    ageWarning(snapshot),
    ...(late.length > 0 ? [`nodes that joined after the snapshot are replaced: ${namesOf(late)}`] : []),
    ...rows.flatMap((row) => row.warnings),
  ];
  return {
    account: session.aws.account,
    requestId,
    changes: fitChanges([...restored, ...ofNodes], MAX_LIST_BYTES / 2),
    warnings: firstThatFit([...new Set(warnings)], MAX_LIST_BYTES / 20),
    rows,
  };
}

function restoring({ change }: PlanRow, { machines }: Survey, snapshot: Snapshot): Change {
  const { kind, name } = change;
  const action = change.action === 'create' || change.action === 'delete' ? change.action : 'replace';
  const fields = action === 'delete' ? change.fields : [{ path: 'snapshot', to: snapshot.id }];
  const instances = machines.find((machine) => machine.name === name)?.instances ?? [];
  return {
    kind,
    name,
    action,
    fields,
    id: digestOf([name, snapshot.sha256]).slice(0, 16),
    ...destroyedWith(instances),
  };
}

function ageWarning({ id, takenAt }: Snapshot): string {
  const age = formatDuration(Math.max(1, Math.round((Date.now() - Date.parse(takenAt)) / 1000)) * 1000);
  return (
    `the data of snapshot ${id} is ${age} old. What has changed since ${takenAt} is lost, and volumes and load balancers ` +
    'that were made since then are no longer known to the cluster: they stay in AWS until you delete them'
  );
}

/** The files' version has been put back, and their image has not. */
async function imageRefusals(
  { aws }: ClusterSession,
  request: RequestOf<'restoreCluster'>,
  survey: Survey,
  ofMasters: PlanRow[],
): Promise<string[]> {
  const refusals = ofMasters.map(async ({ change, step: { index } }) => {
    if (index < 0) return [];
    const master = withDefaults(machineAt(request, index), currentWorkflow(), false);
    const { instance, current } = survey.machines.find(({ name }) => name === change.name) ?? {};
    return sameImageRefusals(aws, master, change, [(instance ?? current?.ready?.machine)?.imageId]);
  });
  return (await Promise.all(refusals)).flat();
}
