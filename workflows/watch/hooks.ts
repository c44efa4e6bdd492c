import type { HookMachine } from '../../contract/schemas/results.js';
import type { ClusterRef } from '../../model/ledger.js';
import type { AcceptedRollout } from '../../model/requests.js';
import { noteAfterDelete } from '../support/activities.js';
import { failureIn } from '../support/failures.js';
import { runHook } from '../support/hooks.js';
import { ProgressTracker } from '../support/progress.js';

// The calls of hooks that the watch makes outside any lock.

interface HookRun extends ClusterRef {
  machines: HookMachine[];
  rollout: AcceptedRollout;
}

/** A hook that is told of a deadline which has passed still gets this long. */
const SHORTEST_DRAIN_MS = 30_000;

/** Drains nodes that are about to end whatever anyone does. Nothing is put back if that fails. */
export function drainInterrupted({ cluster, machines, rollout }: HookRun): Promise<void> {
  const latest = Math.max(Date.now(), ...machines.map(({ deadline = '' }) => Date.parse(deadline)));
  const hooks = rollout.hooks && { ...rollout.hooks, timeoutMs: latest - Date.now() + SHORTEST_DRAIN_MS };
  return new ProgressTracker().track(async () => {
    await runHook('beforeDelete', { cluster }, { ...rollout, hooks }, { machines });
  });
}

/** Calls `afterDelete` again for instances on which it timed out. They stay owed only if it does so again. */
export async function runOwedHooks({ cluster, machines, rollout }: HookRun): Promise<void> {
  try {
    await runHook('afterDelete', { cluster }, rollout, { machines, isQuiet: true });
  } catch (error) {
    if (failureIn(error)?.details.hook?.timedOut !== false) return;
  }
  await noteAfterDelete({ cluster }, { reported: machines.map(({ instanceId }) => instanceId) });
}
