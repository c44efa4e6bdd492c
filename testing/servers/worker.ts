import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { isolatedEnvironment } from './environment.js';
import { type RunningProcess, startProcess } from './process.js';

const READY_TIMEOUT_MS = 120_000;

/** This package's built command. */
export const CLI = join(
  dirname(createRequire(import.meta.url).resolve('millwright-aws/package.json')),
  'dist/cli/main.js',
);

export interface WorkerOptions {
  /** The `millwright` command of another release. */
  command?: string;
  onOutput?: (text: string) => void;
}

export interface WorkerProcess extends RunningProcess {
  ready: () => Promise<void>;
  /** Everything that the worker has printed. */
  log: () => string;
  /** The JSON entries in the worker's log. */
  lines: () => Record<string, unknown>[];
}

/** A real worker, with `settings` in place of the user's own. It may not be polling yet: await `ready()`. */
export function spawnWorker(settings: Record<string, string>, options: WorkerOptions = {}): WorkerProcess {
  let log = '';
  const child = startProcess(process.execPath, [options.command ?? CLI, 'worker'], {
    env: isolatedEnvironment(settings),
    onOutput(text) {
      log += text;
      options.onOutput?.(text);
    },
  });
  return {
    ...child,
    ready: () => child.waitUntil(() => log.includes('Worker is ready'), READY_TIMEOUT_MS),
    log: () => log,
    lines: () =>
      log
        .split('\n')
        .filter((line) => line.startsWith('{') && line.endsWith('}'))
        .map((line) => JSON.parse(line) as Record<string, unknown>),
  };
}
