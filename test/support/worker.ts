import { fileURLToPath } from 'node:url';
import { isolatedEnvironment } from '../../testing/servers/environment.js';
import { startProcess } from '../../testing/servers/process.js';

/** The built command, as a user runs it. */
export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

export type Worker = ReturnType<typeof spawnWorker>;

/** A real worker process. It may not be polling yet: await `ready()`. */
export function spawnWorker(settings: Record<string, string>) {
  let log = '';
  const child = startProcess(process.execPath, [CLI, 'worker'], {
    env: isolatedEnvironment(settings),
    onOutput: (text) => (log += text),
  });
  return {
    ...child,
    ready: () => child.waitUntil(() => log.includes('Worker is ready'), 120_000),
    log: () => log,
    lines: () =>
      log
        .split('\n')
        .filter((line) => line.startsWith('{') && line.endsWith('}'))
        .map((line) => JSON.parse(line)),
  };
}
