import { upsertMemo, workflowInfo } from '@temporalio/workflow';
import { MAX_LIST_BYTES } from '../contract/limits.js';
import { firstThatFit, inGroupsOf, jsonBytes, namesOf, someOf } from '../contract/lists.js';
import type { Desired } from '../contract/schemas/requests.js';
import type { Change, ResultOf } from '../contract/schemas/results.js';
import { CHANGES_MEMO } from '../contract/workflows.js';
import { toError } from '../model/failure.js';
import { launchingIn, type Step } from '../model/inventory.js';
import type { Joiners } from '../model/launch.js';
import type { PoolTurn } from '../model/pool.js';
import type { AcceptedRequest } from '../model/requests.js';
import { batchFailure, makeAll, withJoins } from './cluster/batch.js';
import { GROUP_SIZE } from './cluster/groups.js';
import { prune } from './cluster/prune.js';
import { converge } from './pool/converge.js';
import { acceptRequest, checkBootstrapData, describeMachines, planChanges } from './support/activities.js';
import { failureIn, throwIfCancelled } from './support/failures.js';
import { withRememberedHooks } from './support/hooks.js';
import { ProgressTracker } from './support/progress.js';
import { isMarked, markRelease } from './support/release.js';

/** Plans, and then creates, updates, replaces, brings each pool into line and prunes, stopping at the first stage that fails. */
export function applyCluster(input: Desired): Promise<ResultOf<'applyCluster'>> {
  markRelease();
  const progress = new ProgressTracker();
  return progress.track(async () => {
    const accepted = await acceptRequest('applyCluster', input);
    progress.identify(accepted);
    const request = await withRememberedHooks(accepted);
    const { cluster, rollout } = request;
    const { changes, steps, warnings } = await planChanges({ cluster }, true);
    if (isMarked()) upsertMemo({ [CHANGES_MEMO]: changesInBrief(changes) });
    const toDo = (action: Step['action']): Step[] =>
      steps.filter((step) => step.kind === 'machine' && step.action === action);
    progress.set(steps.filter(({ kind }) => kind === 'machine').map(({ name }) => ({ name, phase: 'queued' })));
    const batch = {
      ...launchingIn(steps),
      requestedAt: workflowInfo().startTime.getTime(),
      hasHooks: rollout.hooks !== undefined,
    };
    const joiners = await checkBootstrapData({ cluster }, batch);

    // etcd takes one new member at a time.
    const addedMasters = toDo('create').filter(
      ({ name, role }) => rollout.hooks && role === 'control-plane' && joiners?.machines.includes(name),
    );
    const others = toDo('create').filter((step) => !addedMasters.includes(step) && !step.awaitsMasters);
    await takeSteps(progress, request, [...others, ...toDo('none')], { verb: 'Create', joiners });
    for (const some of inGroupsOf(GROUP_SIZE, addedMasters))
      await takeSteps(progress, request, some, { verb: 'Add', joiners, isSerial: true });
    warnings.push(...(await takeSteps(progress, request, toDo('update'), { verb: 'Update' })));
    warnings.push(...(await replaceAll(progress, request, toDo('replace'))));
    const lateNodes = toDo('create').filter(({ awaitsMasters }) => awaitsMasters);
    if (lateNodes.length > 0) await takeSteps(progress, request, lateNodes, { verb: 'Join', joiners });

    const poolSteps = steps.filter(({ kind, action }) => kind === 'pool' && action !== 'delete');
    const pools = await convergeAll(progress, request, poolSteps, joiners);
    warnings.push(...pools.flatMap((pool) => pool.warnings));

    warnings.push(...(await prune(progress, request, steps)));

    const result = {
      changes,
      warnings: firstThatFit(warnings, MAX_LIST_BYTES / 10),
      ...(pools.length > 0 && { pools: pools.map(({ summary }) => summary) }),
    };
    const listed = await describeMachines({ cluster }, undefined, { bytes: MAX_LIST_BYTES - jsonBytes(result) });
    return { ...result, machines: listed.machines, warnings: [...result.warnings, ...(listed.warnings ?? [])] };
  });
}

function changesInBrief(changes: Change[]): string {
  const texts = changes.flatMap(({ action, kind, name }) => (action === 'none' ? [] : `${action} ${kind} ${name}`));
  return someOf(texts, 20, ', ');
}

/** One at a time. A failure says how far the roll has come. */
async function replaceAll(progress: ProgressTracker, request: AcceptedRequest, steps: Step[]): Promise<string[]> {
  const warnings: string[] = [];
  try {
    for (const some of inGroupsOf(GROUP_SIZE, steps))
      warnings.push(...(await takeSteps(progress, request, some, { verb: 'Replace' })));
    return warnings;
  } catch (error) {
    const cause = failureIn(error);
    const done = steps.filter(({ name }) => progress.phaseOf(name) === 'ready');
    if (!cause || done.length === 0) throw error;
    const left = `Replaced so far: ${namesOf(done)}. Not replaced: ${namesOf(steps.slice(done.length))}.`;
    const advice = 'To finish, send the same request again. To go back, apply the earlier one.';
    throw toError({ ...cause, message: `${cause.message} ${left} ${advice}` });
  }
}

/** Returns the machines' warnings. */
async function takeSteps(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
  { joiners, ...pace }: { verb: string; joiners?: Joiners; isSerial?: boolean },
): Promise<string[]> {
  throwIfCancelled();
  const machines = steps.map((step) => ({
    name: step.name,
    index: step.index,
    step: step.action === 'update' || step.action === 'replace' ? step : undefined,
  }));
  const results = await makeAll(progress, request, withJoins(machines, joiners), pace);
  if (results.some(({ value }) => !value)) throw batchFailure(results, request.names ?? []);
  return results.flatMap(
    ({ name, value }) => (value?.machine ?? value)?.warnings?.map((warning) => `${name}: ${warning}`) ?? [],
  );
}

/** Side by side. One that fails does not stop the others. */
async function convergeAll(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
  joiners?: Joiners,
): Promise<Pick<PoolTurn, 'summary' | 'warnings'>[]> {
  throwIfCancelled();
  const { workflowId, runId } = workflowInfo();
  const all = steps.map(({ name, index, action, planned, repairs }) =>
    converge(progress, request, name, action === 'replace' ? 'roll' : 'scale', {
      source: { workflowId, runId, index, list: 'pools' },
      planned,
      repairs,
      joins: action === 'replace' || joiners?.pools.includes(name) === true,
    }),
  );
  await Promise.allSettled(all);
  return Promise.all(all);
}
