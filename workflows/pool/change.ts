import { parseMemberName } from '../../contract/core/pools.js';
import type { RequestOf } from '../../contract/schemas/requests.js';
import type { ResultOf } from '../../contract/schemas/results.js';
import { failure } from '../../model/failure.js';
import type { PoolChange, PoolGoal } from '../../model/pool.js';
import type { AcceptedRequest } from '../../model/requests.js';
import { describeMachines, findMember } from '../support/activities.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
import { ProgressTracker } from '../support/progress.js';
import { runRequest, startTime, thisRun, withRememberedHooks } from '../support/request.js';
import type { Converged, convergePool } from './converge.js';

/** Returns once the pool has that many members, and they run. */
export function scalePool(input: RequestOf<'scalePool'>): Promise<ResultOf<'scalePool'>> {
  return runRequest('scalePool', input, (request, progress) =>
    changePool(progress, request, 'scale', { replicas: request.replicas }),
  );
}

/** Rolls a pool even if nothing differs: onto new bootstrap data, and the newest image of its lookup. Or replaces one member. */
export function replacePool(input: RequestOf<'replacePool'>): Promise<ResultOf<'replacePool'>> {
  return runRequest('replacePool', input, async (request, progress) => {
    const { cluster, name } = request;
    const member = parseMemberName(name) && (await findMember({ cluster, name }));
    if (!member) return changePool(progress, request, 'roll', { renewal: thisRun() });
    if (input.bootstrap)
      throw failure('InvalidRequest', `${name} is one member, and launches from its pool's data. Leave bootstrap out.`);
    return changePool(progress, { ...request, name: member.pool }, 'roll', { members: [member.instanceId] });
  });
}

/** Runs `convergePool` as a child, and waits for it. */
export async function converge(
  progress: ProgressTracker,
  request: Pick<AcceptedRequest, 'cluster' | 'searchable' | 'rollout'>,
  name: string,
  goal: PoolGoal,
  change: PoolChange,
): Promise<Converged> {
  const { cluster, searchable, rollout } = request;
  const input = {
    cluster,
    name,
    searchable,
    rollout,
    goal,
    change: { ...change, maxSurge: rollout.maxSurge, maxUnavailable: rollout.maxUnavailable },
    requestedAt: startTime(),
  };
  const about = {
    workflowId: childId(`converge/${name.slice(0, 150)}`),
    words: `${goal === 'roll' ? 'Roll' : 'Scale'} pool ${name} in cluster ${cluster.name}`,
    attributes: attributesFor(request, name),
  };
  const result = await (await startOwnChild<typeof convergePool>('convergePool', input, about)).result();
  progress.setPool(result.summary);
  return result;
}

/** For a request that names one pool: converges it with the cluster's hooks, and lists its members. */
async function changePool(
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
