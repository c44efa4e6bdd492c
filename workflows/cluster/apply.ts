import { upsertMemo } from '@temporalio/workflow';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, inGroupsOf, jsonBytes, namesOf, someOf } from '../../contract/core/lists.js';
import { CHANGES_MEMO } from '../../contract/core/workflows.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Change, Plan, ResultOf } from '../../contract/schemas/results.js';
import { launchingIn, type Step } from '../../model/inventory.js';
import type { Joiners } from '../../model/launch.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { batchFailure, type BatchOptions, makeAll } from '../batch/create.js';
import { GROUP_SIZE } from '../batch/groups.js';
import { converge } from '../pool/change.js';
import type { Converged } from '../pool/converge.js';
import { admitBatch, describeMachines, installAddons, planChanges } from '../support/activities.js';
import { failureIn, throwIfCancelled, withNote } from '../support/failures.js';
import { runHook } from '../support/hooks.js';
import { putBack, putBackEarlier } from '../support/keep.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest, startTime, thisRun, withRememberedHooks } from '../support/request.js';
import { prune } from './prune.js';

/** Says what `applyCluster` would do with the same request. It writes nothing. */
export function planCluster(input: Desired): Promise<Plan> {
  return runRequest('planCluster', input, async ({ cluster }) => {
    const { steps, ...plan } = await planChanges({ cluster }, false);
    return plan;
  });
}

/** Plans, and then changes the machines, changes the pools and prunes. It stops at the first stage that fails. */
export function applyCluster(input: Desired): Promise<ResultOf<'applyCluster'>> {
  return runRequest('applyCluster', input, async (accepted, progress) => {
    const { cluster, rollout } = await withRememberedHooks(accepted);
    const unrestored = await putBackEarlier({ cluster, rollout, progress });
    const { changes, steps, warnings } = await planChanges({ cluster }, true);
    warnings.push(...unrestored);
    upsertMemo({ [CHANGES_MEMO]: changesInBrief(changes) });
    progress.set(steps.filter(({ kind }) => kind === 'machine').map(({ name }) => ({ name, phase: 'queued' })));

    const { hooks, skipsHooks } = rollout;
    const makesTokens = hooks ? hooks.beforeLaunch !== undefined : !skipsHooks;
    const batch = { ...launchingIn(steps), requestedAt: startTime(), hasHooks: hooks !== undefined, makesTokens };
    const joiners = await admitBatch({ cluster }, batch);
    // The cluster may have got its keys just now, and with them the worker's own hooks.
    const hooked = { ...accepted, rollout };
    const request = cluster.kubernetes ? await withRememberedHooks(hooked) : hooked;

    const changed = await (joiners.founder ? foundCluster : changeCluster)(progress, request, steps, joiners);
    const { pools } = changed;
    warnings.push(...changed.warnings, ...pools.flatMap((pool) => pool.warnings));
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

interface Changed {
  warnings: string[];
  pools: Converged[];
}

function changeCluster(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
  joiners: Joiners,
): Promise<Changed> {
  return withAddons(request, joiners, async () => {
    const warnings = await changeMachines(progress, request, steps, joiners);
    return { warnings, pools: await convergeAll(progress, request, steps, joiners) };
  });
}

/** Starts one master. The other masters then join one at a time, and all the nodes beside them. */
async function foundCluster(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
  joiners: Joiners,
): Promise<Changed> {
  const { cluster, rollout } = request;
  const founder = steps.filter(({ kind, name }) => kind === 'machine' && name === joiners.founder);
  const masters = steps.filter((step) => step.role === 'control-plane' && !founder.includes(step));
  const nodes = steps.filter(({ role }) => role === 'node');
  const started = await takeSteps(progress, request, founder, { verb: 'Start', joiners });

  async function awaitFounder(): Promise<void> {
    const { machines } = await describeMachines({ cluster }, [joiners.founder ?? '']);
    await runHook('afterCreate', { cluster }, rollout, { machines, gateDeadline: Date.now() + rollout.healthyMs });
  }

  return withAddons(request, joiners, async () => {
    const [ofMasters, ofNodes, pools] = await allOrFirstFailure([
      changeMachines(progress, request, masters, joiners),
      changeMachines(progress, request, nodes, joiners),
      convergeAll(progress, request, steps, joiners),
      awaitFounder(),
    ]);
    return { warnings: [...started, ...ofMasters, ...ofNodes], pools };
  });
}

/** Applies the add-ons before `work`. Those that the cluster does not take yet are tried again beside it. */
async function withAddons<T>(
  { cluster, rollout }: AcceptedRequest,
  joiners: Joiners,
  work: () => Promise<T>,
): Promise<T> {
  const install = (mayLeaveSome: boolean): Promise<boolean> =>
    installAddons({ cluster }, { deadline: Date.now() + rollout.healthyMs, mayLeaveSome });
  if (!joiners.areAddonsDue || (await install(true))) return work();
  const [result] = await allOrFirstFailure([work(), install(false)]);
  return result;
}

/** Like `Promise.all`, but work that fails does not stop the rest, or leave it running. */
async function allOrFirstFailure<const All extends readonly unknown[]>(
  all: All,
): Promise<{ -readonly [Index in keyof All]: Awaited<All[Index]> }> {
  await Promise.allSettled(all);
  return Promise.all(all);
}

/** Creates, updates and replaces machines, in that order. Returns the warnings of the updates and replacements. */
async function changeMachines(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
  joiners: Joiners,
): Promise<string[]> {
  const toDo = (action: Step['action']): Step[] =>
    steps.filter((step) => step.kind === 'machine' && step.action === action);
  // etcd takes one new member at a time.
  const addedMasters = toDo('create').filter(
    ({ name, role }) => request.rollout.hooks && role === 'control-plane' && joiners.machines.includes(name),
  );
  const lateNodes = toDo('create').filter(({ awaitsMasters }) => awaitsMasters);
  const others = toDo('create').filter((step) => !addedMasters.includes(step) && !step.awaitsMasters);

  await takeSteps(progress, request, [...others, ...toDo('none')], { joiners });
  // etcd takes none while it has a dead one, so a repair comes before the masters that are added.
  const repairs = toDo('replace').filter(({ isMending }) => isMending && addedMasters.length > 0);
  const ofRepairs = await replaceAll(progress, request, repairs);
  for (const some of inGroupsOf(GROUP_SIZE, addedMasters))
    await takeSteps(progress, request, some, { verb: 'Add', joiners, isSerial: true });
  const ofUpdates = await takeSteps(progress, request, toDo('update'), { verb: 'Update' });
  const ofReplacements = await replaceAll(
    progress,
    request,
    toDo('replace').filter((step) => !repairs.includes(step)),
  );
  if (lateNodes.length > 0) await takeSteps(progress, request, lateNodes, { verb: 'Join', joiners });
  return [...ofRepairs, ...ofUpdates, ...ofReplacements];
}

function changesInBrief(changes: Change[]): string {
  const texts = changes.flatMap(({ action, kind, name }) => (action === 'none' ? [] : `${action} ${kind} ${name}`));
  return someOf(texts, 20, ', ');
}

/** Replaces machines one at a time. A failure says how far the roll has come. */
async function replaceAll(progress: ProgressTracker, request: AcceptedRequest, steps: Step[]): Promise<string[]> {
  const { cluster, rollout } = request;
  const [firstNode, ...laterNodes] = steps.filter(({ role }) => role === 'node');
  const outdated = laterNodes.map(({ name }) => name);
  if (firstNode && outdated.length > 0 && rollout.hooks) firstNode.outdated = outdated;
  const warnings: string[] = [];
  try {
    for (const some of inGroupsOf(GROUP_SIZE, steps))
      warnings.push(...(await takeSteps(progress, request, some, { verb: 'Replace' })));
    return warnings;
  } catch (thrown) {
    const done = steps.filter(({ name }) => progress.phaseOf(name) === 'ready');
    const left = steps.slice(done.length);
    const cause = failureIn(thrown);
    const hasBegunNodes = firstNode && steps.indexOf(firstNode) <= done.length && cause?.type !== 'Aborted';
    const stillOutdated = outdated.filter((name) => hasBegunNodes && left.some((step) => step.name === name));
    const error = await putBack({ cluster, rollout, progress }, { outdated: stillOutdated }, thrown);
    if (!cause || done.length === 0) throw error;
    const advice = 'To finish, send the same request again. To go back, apply the earlier one.';
    throw withNote(error, `Replaced so far: ${namesOf(done)}. Not replaced: ${namesOf(left)}. ${advice}`);
  }
}

/** Carries out one stage of an apply, and returns the machines' warnings. */
async function takeSteps(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
  options: BatchOptions,
): Promise<string[]> {
  throwIfCancelled();
  const machines = steps.map((step) => ({
    name: step.name,
    index: step.index,
    step: step.action === 'update' || step.action === 'replace' ? step : undefined,
  }));
  const results = await makeAll(progress, request, machines, options);
  if (results.some(({ value }) => !value)) throw batchFailure(results, request.names ?? []);
  return results.flatMap(
    ({ name, value }) => (value?.machine ?? value)?.warnings?.map((warning) => `${name}: ${warning}`) ?? [],
  );
}

/** Changes the pools side by side. A pool that fails does not stop the others. */
async function convergeAll(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
  joiners: Joiners,
): Promise<Converged[]> {
  throwIfCancelled();

  const wanted = steps.filter(({ kind, action }) => kind === 'pool' && action !== 'delete');
  const all = wanted.map(({ name, index, action, planned, repairs }) =>
    converge(progress, request, name, action === 'replace' ? 'roll' : 'scale', {
      source: { ...thisRun(), index, list: 'pools' },
      planned,
      repairs,
      isPlannedAsNone: action === 'none',
      joins: action === 'replace' || joiners.pools.includes(name),
    }),
  );
  return allOrFirstFailure(all);
}
