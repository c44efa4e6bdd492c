import { workflowIdFor } from '../client/labels.js';
import { workflowIdOfKey } from '../client/request-keys.js';
import type { Rollout } from '../contract/schemas/requests.js';
import { CommandError } from './exit.js';
import type { RolloutFlags } from './flags.js';
import { hooksServed, serveAdapter, serveCommands, servesHooks } from './hooks.js';
import { nextKey, type Start } from './run.js';
import type { Session } from './session.js';

export type RolloutStart = Extract<
  Start,
  {
    workflow:
      | 'applyCluster'
      | 'replaceMachine'
      | 'scalePool'
      | 'replacePool'
      | 'deletePool'
      | 'deleteMachine'
      | 'deleteMachines';
  }
>;

/** A plan calls no hook, and needs to know only which ones its apply will have. */
export function rolloutForPlan(inFiles: Rollout | undefined, flags: RolloutFlags): Rollout {
  const given = laidOver(inFiles, flags);

  if (!servesHooks(flags)) return given;
  const names = hooksServed(flags);
  return { ...given, hooks: { taskQueue: 'unused', ...Object.fromEntries(names.map((name) => [name, name])) } };
}

/** All but the hooks that the command serves. */
export function laidOver(given: Rollout | undefined, flags: RolloutFlags): Rollout {
  return {
    healthy: flags.healthyTimeout ?? given?.healthy,
    drain: flags.drain ?? given?.drain,
    maxSurge: flags.maxSurge ?? given?.maxSurge,
    maxUnavailable: flags.maxUnavailable ?? given?.maxUnavailable,
    hooks: flags.skipHooks ? false : given?.hooks,
  };
}

/** Lays the flags over the request's rollout, and serves the hooks that they give until the session ends. */
export async function withRollout(session: Session, start: RolloutStart, flags: RolloutFlags): Promise<Start> {
  const { workflow, request } = start;
  const given = request.rollout ?? {};
  if (given.hooks && servesHooks(flags)) {
    throw new CommandError(
      'InvalidRequest',
      'The files name hooks of their own, which those of the flags would displace.',
    );
  }
  const key = nextKey(session, flags);
  const workflowId = key ? workflowIdOfKey(key) : workflowIdFor(workflow, request);
  const served = flags.kubeconfig
    ? await serveAdapter(session, request.cluster, flags.kubeconfig)
    : serveCommands(session, workflowId, flags);
  const hooks = served ?? laidOver(given, flags).hooks;
  const rollout: Rollout = {
    ...laidOver(given, flags),
    hooks: hooks && { ...hooks, timeout: flags.hookTimeout ?? hooks.timeout },
  };
  return { workflow, ...(key ? { key } : { workflowId }), request: { ...request, rollout } } as Start;
}
