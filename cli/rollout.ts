import { workflowIdFor } from '../client/labels.js';
import type { Pace, Rollout } from '../contract/schemas/requests.js';
import { HOOK_NAMES } from '../contract/workflows.js';
import { CommandError } from './exit.js';
import type { RolloutFlags } from './flags.js';
import { serveAdapter, serveCommands, servesHooks } from './hooks.js';
import type { Start } from './run.js';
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
  const given = { ...inFiles, ...paceFor(inFiles, flags) };
  if (flags.skipHooks) return { ...given, hooks: false };
  if (!servesHooks(flags)) return given;
  const names = HOOK_NAMES.filter((name) => flags.kubeconfig ?? flags[name]);
  return { ...given, hooks: { taskQueue: 'unused', ...Object.fromEntries(names.map((name) => [name, name])) } };
}

function paceFor(given: Pace | undefined, flags: Pace): Pace {
  return { maxSurge: flags.maxSurge ?? given?.maxSurge, maxUnavailable: flags.maxUnavailable ?? given?.maxUnavailable };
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
  const workflowId = workflowIdFor(workflow, request);
  const served = flags.kubeconfig
    ? await serveAdapter(session, request.cluster, flags.kubeconfig)
    : serveCommands(session, workflowId, flags);
  const hooks = flags.skipHooks ? false : (served ?? given.hooks);
  const rollout: Rollout = {
    healthy: flags.healthyTimeout ?? given.healthy,
    drain: flags.drain ?? given.drain,
    ...paceFor(given, flags),
    hooks: hooks && { ...hooks, timeout: flags.hookTimeout ?? hooks.timeout },
  };
  return { workflow, workflowId, request: { ...request, rollout } } as Start;
}
