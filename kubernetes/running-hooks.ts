import type { HookContext } from '../client/hooks.js';

interface Run {
  subjects: string[];
  stop: AbortController;
  ended: Promise<unknown>;
}

/**
 * The hooks that this process is running. Temporal tells a canceled hook only at its next heartbeat, so the hook that
 * undoes its work may begin while it still writes.
 */
export class RunningHooks {
  private readonly runs = new Set<Run>();

  /** Runs a hook that works on `subjects`, which are instance ids or names. */
  async run<T>(subjects: string[], context: HookContext, hook: (context: HookContext) => Promise<T>): Promise<T> {
    const stop = new AbortController();
    const result = hook({ ...context, signal: AbortSignal.any([context.signal, stop.signal]) });
    const run = { subjects, stop, ended: result.catch(() => undefined) };
    this.runs.add(run);
    try {
      return await result;
    } finally {
      this.runs.delete(run);
    }
  }

  /** Stops the hooks that work on any of `subjects`, and waits until they have made their last call. */
  async stop(subjects: string[]): Promise<void> {
    const runs = [...this.runs].filter((run) => run.subjects.some((subject) => subjects.includes(subject)));
    for (const { stop } of runs) stop.abort(new Error('The work of this hook has been called off'));
    await Promise.all(runs.map(({ ended }) => ended));
  }
}
