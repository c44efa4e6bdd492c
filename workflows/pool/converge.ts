import { workflowInfo } from '@temporalio/workflow';
import { RELEASE } from '../../model/messages.js';
import type { PoolChange, PoolGoal, PoolTurn } from '../../model/pool.js';
import type { AcceptedRequest } from '../../model/requests.js';
import type { convergePool } from '../internal/converge-pool.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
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
    change: { ...change, maxSurge: rollout.maxSurge },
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
