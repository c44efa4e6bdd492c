import { sleep } from '@temporalio/workflow';
import { inGroupsOf } from '../../contract/lists.js';
import type { MachineRef } from '../../model/ledger.js';
import type { AcceptedRollout } from '../../model/requests.js';
import { describeMembers } from '../support/activities.js';
import { type Hook, MACHINES_IN_A_HOOK, runHook } from '../support/hooks.js';

export async function runHookOnMembers(
  hook: Hook,
  ref: MachineRef,
  rollout: AcceptedRollout,
  ids: string[],
  gateDeadline?: number,
): Promise<void> {
  for (const some of inGroupsOf(MACHINES_IN_A_HOOK, ids))
    await runHook(hook, ref, rollout, () => describeMembers(ref, some), gateDeadline);
}

/** What comes before members are terminated. They are in no balancer of the engine's, so `drain` is a pause and no more. */
export async function drainMembers(ref: MachineRef, rollout: AcceptedRollout, ids: string[]): Promise<void> {
  await runHookOnMembers('beforeDelete', ref, rollout, ids);
  if (rollout.drainMs > 0 && ids.length > 0) await sleep(rollout.drainMs, { summary: 'Until connections have ended' });
}
