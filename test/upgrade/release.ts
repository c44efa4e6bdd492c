import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { lock } from 'proper-lockfile';
import { cacheFolder } from '../../testing/servers/tools.js';

/** The commit of each release. */
export const RELEASES = { '0.1.0': 'f84b976', '0.2.0': '9dc03e9', '0.3.0': 'dfcf4ff' };

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));

const run = (cwd: string, command: string, ...args: string[]) => promisify(execFile)(command, args, { cwd });

/** Builds a commit from git's history, with the dependencies that it locked, once. `command` is its `millwright`. */
export async function buildRelease(commit: string) {
  const folder = join(cacheFolder(), 'releases', commit);
  await mkdir(join(folder, '..'), { recursive: true });
  const unlock = await lock(folder, { realpath: false, retries: { retries: 900, factor: 1 } });
  try {
    // The build writes this file last.
    if (!existsSync(join(folder, 'dist/.built'))) await build(commit, folder);
  } finally {
    await unlock();
  }
  return { folder, command: join(folder, 'dist/cli/main.js'), library: join(folder, 'dist/client/index.js') };
}

async function build(commit: string, folder: string) {
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder);
  await run(CHECKOUT, 'git', 'archive', '--output', join(folder, 'source.tar'), commit).catch((cause) => {
    throw new Error(`git has no commit ${commit} here. In a shallow clone, run git fetch --unshallow.`, { cause });
  });
  await run(folder, 'tar', '-xf', 'source.tar');
  await run(folder, 'npm', 'ci', '--include=dev', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund');
  await run(folder, process.execPath, 'scripts/build.js');
}
