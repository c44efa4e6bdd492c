import { inGroupsOf, namesOf } from '../../contract/core/lists.js';
import type { Step } from '../../model/inventory.js';
import type { Joiners } from '../../model/launch.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { batchFailure, type BatchOptions, makeAll } from '../batch/create.js';
import { GROUP_SIZE } from '../batch/groups.js';
import { converge } from '../pool/change.js';
import type { Converged } from '../pool/converge.js';
import { installAddons } from '../support/activities.js';
import { failureIn, throwIfCancelled, withNote } from '../support/failures.js';
import { putBack } from '../support/keep.js';
import { ProgressTracker } from '../support/progress.js';
import { thisRun } from '../support/request.js';

// The stages that an apply and a restore are made of.

/** Applies the add-ons before `work`. Those that the cluster does not take yet are tried again beside it. */
export async function withAddons<T>(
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
export async function allOrFirstFailure<const All extends readonly unknown[]>(
  all: All,
): Promise<{ -readonly [Index in keyof All]: Awaited<All[Index]> }> {
  await Promise.allSettled(all);
  return Promise.all(all);
}

/** Creates, updates and replaces machines, in that order. Returns the warnings of the updates and replacements. */
export async function changeMachines(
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

/** Replaces machines one at a time. A failure says how far the roll has come. */
export async function replaceAll(
  progress: ProgressTracker,
  request: AcceptedRequest,
  steps: Step[],
): Promise<string[]> {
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
export async function takeSteps(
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
export async function convergeAll(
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
