import { formatDuration } from '../../contract/duration.js';
import { MAX_LIST_BYTES } from '../../contract/limits.js';
import type { CleanupEntry } from '../../contract/schemas/results.js';
import type { Planned } from '../../model/compare-and-set.js';
import type { Removal } from '../../model/removal.js';
import type { AcceptedRequest, AcceptedRollout } from '../../model/requests.js';
import { entriesOf } from '../cluster/cleanup.js';
import { failedResult } from '../cluster/groups.js';
import type { deletePool } from '../delete-pool.js';
import { attributesFor, childId, startOwnChild } from '../support/children.js';
import { failureIn } from '../support/failures.js';

const FAILS_A_PRUNE = ['HookFailed', 'Conflict', 'Aborted', 'Timeout'];

/** What an apply tells the delete of a pool that it prunes. */
export interface Pruning extends Planned, Pick<Removal, 'newcomers'> {
  rollout: AcceptedRollout;
}

/** Deletes a pool as part of a larger cleanup, which is told of what stays and does not fail for it. */
export async function removePool(request: AcceptedRequest, name: string, pruning?: Pruning): Promise<CleanupEntry[]> {
  const {
    cluster,
    removal: { force, cleanupMs },
  } = request;
  const timeouts = { cleanup: formatDuration(cleanupMs), drain: formatDuration(pruning?.rollout.drainMs ?? 0) };
  const input = { cluster, name, force, timeouts, rollout: { hooks: false as const } };
  const about = {
    workflowId: childId(`delete-pool/${name.slice(0, 150)}`),
    words: `Delete pool ${name}`,
    attributes: attributesFor(request, name),
    secondArgument: pruning ?? {},
  };
  try {
    return (await (await startOwnChild<typeof deletePool>('deletePool', input, about)).result()).resources;
  } catch (error) {
    if (pruning && FAILS_A_PRUNE.includes(failureIn(error)?.type ?? '')) throw error;
    return entriesOf(failedResult(name, error, MAX_LIST_BYTES), 'pool');
  }
}
