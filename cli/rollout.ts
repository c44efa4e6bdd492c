import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type Hook, MillwrightError, type Rollout } from '../client/index.js';
import { workflowIdFor } from '../client/labels.js';
import { CommandError, messageOf } from './exit.js';
import type { RolloutFlags } from './flags.js';
import { say, shellWord, warn } from './output/terminal.js';
import type { Start } from './run.js';
import type { Session } from './session.js';

type RolloutStart = Extract<Start, { workflow: 'applyCluster' | 'replaceMachine' | 'scalePool' | 'deletePool' }>;

/** How a shell says that it cannot run, or cannot find, a command. Another try would not help. */
const FINAL_CODES = [126, 127];

/** Lays the flags over the request's rollout, and serves the hooks that they give until the session ends. */
export function withRollout(session: Session, start: RolloutStart, flags: RolloutFlags): Start {
  const { workflow, request } = start;
  const given = request.rollout ?? {};
  if (given.hooks && (flags.afterCreate || flags.beforeDelete)) {
    const message = 'The files name hooks of their own, which --after-create and --before-delete would displace.';
    throw new CommandError('InvalidRequest', message);
  }
  const workflowId = workflowIdFor(workflow, request);
  const hooks = serveCommands(session, workflowId, flags) ?? given.hooks;
  const rollout: Rollout = {
    healthy: flags.healthyTimeout ?? given.healthy,
    drain: flags.drain ?? given.drain,
    maxSurge: flags.maxSurge ?? given.maxSurge,
    hooks: hooks && { ...hooks, timeout: flags.hookTimeout ?? hooks.timeout },
  };
  return { workflow, workflowId, request: { ...request, rollout } } as Start;
}

/** The queue follows from the workflow's ID, so that `attach` can take over from a command that has gone. */
export function serveCommands(session: Session, workflowId: string, flags: RolloutFlags): Rollout['hooks'] {
  const { afterCreate, beforeDelete } = flags;
  if (!afterCreate && !beforeDelete) return undefined;
  session.hookWords = [
    ...(afterCreate ? ['--after-create', shellWord(afterCreate)] : []),
    ...(beforeDelete ? ['--before-delete', shellWord(beforeDelete)] : []),
  ];
  return session.millwright.serveHooks({
    taskQueue: `millwright-hooks-${createHash('sha256').update(workflowId).digest('hex').slice(0, 32)}`,
    afterCreate: afterCreate ? commandHook('--after-create', afterCreate) : undefined,
    beforeDelete: beforeDelete ? commandHook('--before-delete', beforeDelete) : undefined,
    onError: (error) => warn([`Hooks cannot be served just now: ${messageOf(error)}`]),
  }).hooks;
}

function commandHook(flag: string, command: string): Hook {
  return async (input, { signal }) => {
    say(`Running ${flag} for ${input.machines.map(({ name }) => name).join(', ')}`);
    // Standard output is kept for the result. A group of its own lets one signal reach all that the shell starts.
    const child = spawn(command, { shell: true, stdio: ['pipe', process.stderr, process.stderr], detached: true });
    const stop = (): void => {
      if (child.pid) process.kill(-child.pid);
    };
    signal.addEventListener('abort', stop);
    // A command need not read its input.
    child.stdin.on('error', () => undefined).end(`${JSON.stringify(input)}\n`);
    const exit = once(child, 'exit').finally(() => signal.removeEventListener('abort', stop));
    const [code, killedBy] = (await exit) as [number | null, string | null];
    if (code === 0) return;
    const message = `the ${flag} command ${code === null ? `was ended by ${killedBy ?? ''}` : `exited with ${code}`}`;
    throw FINAL_CODES.includes(code ?? 0) ? new MillwrightError('HookFailed', message) : new Error(message);
  };
}
