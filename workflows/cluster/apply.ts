import { upsertMemo } from '@temporalio/workflow';
import { MAX_LIST_BYTES } from '../../contract/core/limits.js';
import { firstThatFit, jsonBytes, someOf } from '../../contract/core/lists.js';
import { CHANGES_MEMO } from '../../contract/core/workflows.js';
import type { Desired } from '../../contract/schemas/requests.js';
import type { Change, Plan, ResultOf } from '../../contract/schemas/results.js';
import { launchingIn, mastersLeavingIn, type Step } from '../../model/inventory.js';
import type { Joiners } from '../../model/launch.js';
import type { AcceptedRequest } from '../../model/requests.js';
import type { Converged } from '../pool/converge.js';
import { admitBatch, claimInstances, describeMachines, planChanges, saveBeforeChange } from '../support/activities.js';
import { runHook } from '../support/hooks.js';
import { putBackEarlier } from '../support/keep.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest, startTime, withRememberedHooks } from '../support/request.js';
import { prune } from './prune.js';
import { allOrFirstFailure, changeMachines, convergeAll, takeSteps, withAddons } from './stages.js';

/** Says what `applyCluster` would do with the same request. It writes nothing. */
export function planCluster(input: Desired): Promise<Plan> {
  return runRequest('planCluster', input, async ({ cluster }) => {
    const { steps, ...plan } = await planChanges({ cluster }, false, startTime());
    return plan;
  });
}

/** Plans, and then changes the machines, changes the pools and prunes. It stops at the first stage that fails. */
export function applyCluster(input: Desired): Promise<ResultOf<'applyCluster'>> {
  return runRequest('applyCluster', input, async (accepted, progress) => {
    const { cluster, rollout } = await withRememberedHooks(accepted);
    const unrestored = await putBackEarlier({ cluster, rollout, progress });
    const { changes, steps, warnings } = await planChanges({ cluster }, true, startTime());
    if (accepted.takeOver) await claimInstances({ cluster });
    warnings.push(...unrestored);
    upsertMemo({ [CHANGES_MEMO]: changesInBrief(changes) });
    progress.set(steps.filter(({ kind }) => kind === 'machine').map(({ name }) => ({ name, phase: 'queued' })));

    const { hooks, skipsHooks } = rollout;
    const makesTokens = hooks ? hooks.beforeLaunch !== undefined : !skipsHooks;
    const batch = { ...launchingIn(steps), requestedAt: startTime(), hasHooks: hooks !== undefined, makesTokens };
    const joiners = await admitBatch({ cluster }, batch);
    const change = { what: 'an apply', joining: joiners.savesFor, leaving: mastersLeavingIn(steps) };
    if (change.joining && change.joining.length + change.leaving.length > 0)
      warnings.push(...(await saveBeforeChange({ cluster }, change)));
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

function changesInBrief(changes: Change[]): string {
  const texts = changes.flatMap(({ action, kind, name }) => (action === 'none' ? [] : `${action} ${kind} ${name}`));
  return someOf(texts, 20, ', ');
}
