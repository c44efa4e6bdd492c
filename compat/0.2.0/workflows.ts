import type { CleanupReport, Machine } from '../../contract/schemas/results.js';
import type { Removal } from '../../model/removal.js';
import { describeMachines } from '../../workflows/support/activities.js';
import { type RolloutContext, runHook, runHookOnMembers } from '../../workflows/support/hooks.js';

/** Replayed. The steps that 0.2.0 took before a termination, in place of the guard. */
export async function removeUnguarded(
  context: RolloutContext,
  { reason, pool, leaving }: Removal,
  terminate: (drainMs: number) => Promise<CleanupReport>,
): Promise<CleanupReport> {
  const { cluster, rollout, progress } = context;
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
    await runHook('beforeDelete', context, rollout, { machines: machines.filter(isLeaving) });
  }
  return terminate(rollout.drainMs);
}
