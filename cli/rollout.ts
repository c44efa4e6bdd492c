import { workflowIdFor, workflowIdOfKey } from '../client/run-names.js';
import type { Rollout } from '../contract/schemas/requests.js';
import { usageError } from './exit.js';
import type { Flags } from './flags.js';
import { hooksServed, serveHooks, servesHooks } from './hooks.js';
import { type Amend, runAndPrint, type Start, takeNextKey } from './run.js';
import type { Session } from './session.js';

type MachineRollout = 'replaceMachine' | 'deleteMachine' | 'deleteMachines';
type PoolRollout = 'scalePool' | 'replacePool' | 'deletePool';

export type RolloutStart = Extract<
  Start,
  { workflow: 'applyCluster' | 'restoreCluster' | MachineRollout | PoolRollout }
>;

/** `runAndPrint` for workflows that take a rollout. Serves the hooks that the flags give. */
export async function runRollouts(
  session: Session,
  starts: RolloutStart[],
  flags: Flags,
  amend?: Amend,
): Promise<void> {
  const prepared: Start[] = [];
  for (const start of starts) prepared.push(await withRollout(session, start, flags));
  await runAndPrint(session, prepared, flags, amend);
}

/** A plan calls no hook, and needs only the names of the hooks that its apply will have. */
export function rolloutForPlan(inFiles: Rollout | undefined, flags: Flags): Rollout {
  const rollout = mergeRollout(inFiles, flags);
  if (!servesHooks(flags)) return rollout;
  const names = Object.fromEntries(hooksServed(flags).map((name) => [name, name]));
  return { ...rollout, hooks: { taskQueue: 'unused', ...names } };
}

/** The files' rollout with the flags laid over it, except for the hooks that the command serves. */
export function mergeRollout(given: Rollout | undefined, flags: Flags): Rollout {
  return {
    healthy: flags.healthyTimeout ?? given?.healthy,
    drain: flags.drain ?? given?.drain,
    maxSurge: flags.maxSurge ?? given?.maxSurge,
    maxUnavailable: flags.maxUnavailable ?? given?.maxUnavailable,
    hooks: flags.skipHooks ? false : given?.hooks,
  };
}

async function withRollout(session: Session, { workflow, request }: RolloutStart, flags: Flags): Promise<Start> {
  if (request.rollout?.hooks && servesHooks(flags))
    throw usageError('The files name hooks of their own, which those of the flags would displace.');
  const key = takeNextKey(session, flags);
  const workflowId = key ? workflowIdOfKey(key) : workflowIdFor(workflow, request);
  const merged = mergeRollout(request.rollout, flags);
  const hooks = (await serveHooks(session, request.cluster, workflowId, flags)) ?? merged.hooks;
  const rollout = { ...merged, hooks: hooks && { ...hooks, timeout: flags.hookTimeout ?? hooks.timeout } };
  return { workflow, ...(key ? { key } : { workflowId }), request: { ...request, rollout } } as Start;
}
