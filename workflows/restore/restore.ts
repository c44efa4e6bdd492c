import { CancellationScope } from '@temporalio/workflow';
import type { RestorePlan } from '../../activities/restores/plan.js';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, groupBy, jsonBytes, namesOf } from '../../contract/core/lists.js';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { launchingIn, type Step } from '../../model/inventory.js';
import type { Joiners } from '../../model/launch.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { prune } from '../cluster/prune.js';
import { allOrFirstFailure, changeMachines, convergeAll, replaceAll, withAddons } from '../cluster/stages.js';
import { converge } from '../pool/change.js';
import { Abortable } from '../support/abort.js';
import {
  acceptBatchMember,
  admitBatch,
  awaitNodesBack,
  claimInstances,
  describeMachines,
  describeWaysOn,
  forgetLostNodes,
  holdKeys,
  noteRestore,
  planRestore,
  stopFormerMasters,
  takeSnapshot,
} from '../support/activities.js';
import { withNote } from '../support/failures.js';
import { runHook } from '../support/hooks.js';
import { withControlPlaneLock } from '../support/locks.js';
import type { ProgressTracker } from '../support/progress.js';
import { runRequest, startTime, thisRun, withRememberedHooks } from '../support/request.js';
import {
  deregisterFormer,
  gatherFormer,
  joinInTurn,
  type Restoring,
  retireFormer,
  startFromSnapshot,
} from './masters.js';

type Work = NonNullable<RestorePlan['work']>;

/** Makes the control plane anew from a snapshot. A repeated request carries on from where an earlier one stopped. */
export function restoreCluster(input: RequestOf<'restoreCluster'>): Promise<ResultOf<'restoreCluster'>> {
  return runRequest('restoreCluster', input, async (accepted, progress) => {
    const { cluster, dryRun } = accepted;
    // Its `force` is about the quorum, and lifts no protection.
    const request = { ...accepted, cleanupOptions: { ...accepted.cleanupOptions, force: false } };
    const abortable = new Abortable(`the restore of cluster ${cluster.name}`);

    async function planAndRestore(): Promise<Omit<RestorePlan, 'work'>> {
      progress.announce('checking the snapshot and the keys');
      const { work, ...plan } = await planRestore({ cluster }, startTime());
      if (work && !dryRun) plan.warnings.push(...(await restore(request, work, progress, abortable)));
      return { ...plan, warnings: firstThatFit(plan.warnings, MAX_LIST_BYTES / 10) };
    }

    const result = await (dryRun
      ? planAndRestore()
      : abortable.run(() => withControlPlaneLock({ cluster }, planAndRestore)));
    const listed = await describeMachines({ cluster }, undefined, { bytes: MAX_LIST_BYTES - jsonBytes(result) });
    return { ...result, ...listed, warnings: [...result.warnings, ...(listed.warnings ?? [])] };
  });
}

/** The steps of every restore. Returns warnings. */
async function restore(
  accepted: AcceptedRequest,
  work: Work,
  progress: ProgressTracker,
  abortable: Abortable,
): Promise<string[]> {
  const { cluster } = accepted;
  const { restore, steps, existing } = work;
  const deadline = (): number => Date.now() + accepted.rollout.healthyMs;
  if (accepted.takeOver) await claimInstances({ cluster });
  await holdKeys({ cluster }, work.keys);
  const warnings = work.hasQuorum && cluster.snapshots ? await saveFirst(accepted, work) : [];

  const joiners = await admitBatch(
    { cluster },
    { ...launchingIn(steps), requestedAt: startTime(), hasHooks: true, makesTokens: true, isRestore: true },
  );
  await noteRestore({ cluster }, restore);
  const request = await withRememberedHooks(accepted);
  const context: Restoring = { cluster, rollout: request.rollout, progress, abortable, restore };
  const forEachOld = <T>(step: (context: Restoring, name: string) => Promise<T>): Promise<T[]> =>
    allOrFirstFailure(existing.map((name) => step(context, name)));

  try {
    // Stop the old masters.
    await forEachOld(gatherFormer);
    await stopFormerMasters({ cluster }, restore, deadline());

    // Start one from the snapshot, and have the cluster forget what has gone since.
    const masters = await Promise.all(work.masters.map(({ index }) => acceptBatchMember({ ...thisRun(), index })));
    const [first] = masters;
    const founder = first && !work.isResumed ? await startFromSnapshot(context, first) : undefined;
    await allOrFirstFailure([forEachOld(deregisterFormer), forgetLostNodes({ cluster }, restore.beganAt, deadline())]);

    // Join the other masters, and see to the nodes beside them.
    const [ofNodes] = await withAddons(request, { ...joiners, areAddonsDue: cluster.kubernetes !== undefined }, () =>
      allOrFirstFailure([
        mendNodes(context, request, steps, joiners),
        joinInTurn(context, masters.slice(founder ? 1 : 0)),
        runHook('afterCreate', context, request.rollout, {
          machines: founder ? [founder] : [],
          gateDeadline: deadline(),
        }),
      ]),
    );
    warnings.push(...ofNodes);
  } catch (error) {
    if (abortable.abort) throw error;
    throw withNote(error, await CancellationScope.nonCancellable(() => describeWaysOn({ cluster })).catch(() => ''));
  }

  // The cluster is whole, so a cancel comes too late.
  return abortable.despiteCancel(async () => {
    warnings.push(...(await forEachOld(retireFormer)).flat());
    await noteRestore({ cluster }, { ...restore, endedAt: Date.now() });
    return warnings;
  });
}

/** A cluster that works is about to lose its latest data, and at the end the disks that hold it. */
async function saveFirst({ cluster }: AcceptedRequest, { restore }: Work): Promise<string[]> {
  const { snapshot, warnings } = await takeSnapshot(
    { cluster },
    { reason: 'before a restore', sparing: restore.snapshot.s3Uri },
  );
  return [...warnings, `the data from before the restore is in snapshot ${snapshot.id}`];
}

/** Applies the nodes and pools, waits for those that have survived, and replaces those that the snapshot does not know. */
async function mendNodes(
  { cluster, rollout, progress, restore }: Restoring,
  request: AcceptedRequest,
  steps: Step[],
  joiners: Joiners,
): Promise<string[]> {
  const [ofMachines, pools] = await allOrFirstFailure([
    changeMachines(progress, request, steps, joiners),
    convergeAll(progress, request, steps, joiners),
  ]);
  const ofPrune = await prune(progress, request, steps);
  const { late, unready } = await awaitNodesBack({ cluster }, restore, Date.now() + rollout.healthyMs);

  const indexOf = (name: string): number => request.names?.indexOf(name) ?? -1;
  const named = late.filter(({ name }) => indexOf(name) >= 0);
  const members = late.filter(({ pool }) => steps.some(({ kind, name }) => kind === 'pool' && name === pool));
  const unknown = late.filter((machine) => !named.includes(machine) && !members.includes(machine));
  const replacements = named.map(({ name }): Step => ({
    kind: 'machine',
    name,
    action: 'replace',
    index: indexOf(name),
    role: 'node',
  }));
  const [ofNamed, rolled] = await allOrFirstFailure([
    replaceAll(progress, request, replacements),
    allOrFirstFailure(
      [...groupBy(members, ({ pool }) => pool)].map(([pool, some]) =>
        converge(progress, request, pool, 'roll', { members: some.map(({ instanceId }) => instanceId) }),
      ),
    ),
  ]);
  return [
    ...(unknown.length > 0
      ? [`these joined after the snapshot and are not in the request, so replace them yourself: ${namesOf(unknown)}`]
      : []),
    ...(unready.length > 0
      ? [`these were not Ready in the snapshot, and were not waited for: ${namesOf(unready)}`]
      : []),
    ...[ofMachines, ofPrune, ofNamed].flat(),
    ...[...pools, ...rolled].flatMap(({ warnings }) => warnings),
  ];
}
