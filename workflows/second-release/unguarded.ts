import type { CleanupReport, Machine } from '../../contract/schemas/results.js';
import type { Removal } from '../../model/removal.js';
import type { Course } from '../cluster/guard.js';
import { runHookOnMembers } from '../pool/members.js';
import { describeMachines } from '../support/activities.js';
import { runHook } from '../support/hooks.js';

/** The steps that 0.2.0 took before a termination, for the workflows that it began. */
export async function removeUnguarded(
  course: Course,
  { reason, pool, leaving }: Removal,
  terminate: (drainMs: number) => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const { cluster, rollout, progress } = course;
  const hook = rollout.hooks?.beforeDelete;
  const ids = leaving.flatMap(({ instanceId }) => instanceId ?? []);
  if (pool) {
    await runHookOnMembers('beforeDelete', { cluster, name: pool }, rollout, ids);
  } else if (hook && (reason === 'replaced' || reason === 'pruned')) {
    if (reason === 'replaced') progress.enter('draining', `waiting for hook ${hook}`);
    const { machines } = await describeMachines(
      { cluster },
      leaving.map(({ name }) => name),
    );
    const isLeaving = ({ instanceId }: Machine): boolean => reason === 'pruned' || ids.includes(instanceId);
    await runHook('beforeDelete', course, rollout, { machines: machines.filter(isLeaving) });
  }
  return terminate(rollout.drainMs);
}
