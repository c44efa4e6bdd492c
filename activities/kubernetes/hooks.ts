import { HOOK_NAMES, type HookName } from '../../contract/core/workflows.js';
import type { HookInput } from '../../contract/schemas/results.js';
import type { ClusterRef } from '../../model/ledger.js';
import { workersHookName } from '../../model/requests.js';
import type { Engine } from '../engine.js';
import { accessTo, asActivity } from './access.js';

function served(hook: HookName): (engine: Engine, input: HookInput & ClusterRef) => Promise<unknown> {
  return async (engine, input) => {
    const { hooks } = await accessTo(engine, input);
    return asActivity((context) => hooks[hook](input, context));
  };
}

/** The adapter's five hooks, as activities of the worker. */
export const workersHooks = Object.fromEntries(
  HOOK_NAMES.map((hook) => [workersHookName(hook), served(hook)]),
) as Record<ReturnType<typeof workersHookName>, ReturnType<typeof served>>;
