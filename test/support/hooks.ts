import { onTestFinished } from 'vitest';
import { MillwrightError } from '../../client/index.js';
import { HOOK_NAMES } from '../../contract/core/workflows.js';
import type { Rig } from './rig.js';

export const refuse = () => Promise.reject(new MillwrightError('HookFailed', 'not today'));

/** Serves hooks until the test ends. */
export function serve({ millwright }: Rig, hooks) {
  const server = millwright.serveHooks(hooks);
  onTestFinished(() => server.close());
  return server.hooks;
}

/** Serves every hook, and notes each call as `hook subject [reason]`. `behaviours` can be changed at any time. */
export function serveAndNote(rig: Rig, behaviours = {}, options = {}) {
  const calls: string[] = [];
  const noting = (name) => (input, context) => {
    const { launch, machines } = input;
    const subjects = launch
      ? [`${launch.count} ${launch.name}`]
      : machines.map(({ name, pool, reason = '' }) => `${pool ?? name} ${reason}`);
    calls.push(...subjects.map((subject) => `${name} ${subject}`.trim()));
    return behaviours[name]?.(input, context);
  };
  const hooks = serve(rig, { ...Object.fromEntries(HOOK_NAMES.map((name) => [name, noting(name)])), ...options });
  return { hooks, behaviours, calls, take: () => calls.splice(0) };
}
