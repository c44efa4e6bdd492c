import { workflowInfo } from '@temporalio/workflow';
import type { ResultOf } from '../../contract/schemas/results.js';
import { RELEASE } from '../../model/messages.js';
import type { PoolChange, PoolGoal, PoolTurn } from '../../model/pool.js';
import type { AcceptedRequest } from '../../model/requests.js';
import type { convergePool } from '../internal/converge-pool.js';
import { describeMachines } from '../support/activities.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
import { withRememberedHooks } from '../support/hooks.js';
import { ProgressTracker } from '../support/progress.js';

const VERBS: Record<PoolGoal, string> = { roll: 'Roll', scale: 'Scale', heal: 'Heal' };

/** Brings one pool to what a request asks, in a workflow of its own. */
export async function converge(
  progress: ProgressTracker,
  request: Pick<AcceptedRequest, 'cluster' | 'searchable' | 'rollout'>,
  name: string,
  goal: PoolGoal,
  change: PoolChange,
): Promise<Pick<PoolTurn, 'summary' | 'warnings'>> {
  const { cluster, searchable, rollout } = request;
  const input = {
    cluster,
    name,
    searchable,
    release: RELEASE,
    rollout,
    goal,
    change: { ...change, maxSurge: rollout.maxSurge, maxUnavailable: rollout.maxUnavailable },
    requestedAt: goal === 'heal' ? Date.now() : workflowInfo().startTime.getTime(),
  };
  const about = {
    workflowId: childId(`converge/${name.slice(0, 150)}`),
    words: `${VERBS[goal]} pool ${name}`,
    attributes: attributesFor(request, name),
  };
  const result = await (await startOwnChild<typeof convergePool>('convergePool', input, about)).result();
  progress.setPool(result.summary);
  return result;
}

/** For a request that names one pool: converges it with the cluster's hooks, and lists its members. */
export async function changePool(
  progress: ProgressTracker,
  request: AcceptedRequest,
  goal: PoolGoal,
  change: PoolChange,
): Promise<ResultOf<'scalePool'>> {
  const { cluster, name } = request;
  const { summary, warnings } = await converge(progress, await withRememberedHooks(request), name, goal, change);
  const listed = await describeMachines({ cluster }, undefined, { pool: name });
  return { machines: listed.machines, warnings: [...warnings, ...(listed.warnings ?? [])], pools: [summary] };
}
