import { sleep } from '@temporalio/workflow';
import { MACHINES_IN_A_HOOK } from '../../contract/limits.js';
import { inGroupsOf } from '../../contract/lists.js';
import type { HookName } from '../../contract/workflows.js';
import type { MachineRef } from '../../model/ledger.js';
import type { AcceptedRollout } from '../../model/requests.js';
import { describeMembers } from '../support/activities.js';
import { type HookCall, runHook } from '../support/hooks.js';

export async function runHookOnMembers(
  hook: HookName,
  ref: MachineRef,
  rollout: AcceptedRollout,
  ids: string[],
  terms: Omit<HookCall, 'machines'> = {},
): Promise<void> {
  for (const some of rollout.hooks?.[hook] ? inGroupsOf(MACHINES_IN_A_HOOK, ids) : [])
    await runHook(hook, ref, rollout, { ...terms, machines: await describeMembers(ref, some) });
}

/** Members are in no balancer of the engine's, so their drain is a pause and no more. */
export async function drainMembers(ids: string[], drainMs: number): Promise<void> {
  if (drainMs > 0 && ids.length > 0) await sleep(drainMs, { summary: 'Until connections have ended' });
}
