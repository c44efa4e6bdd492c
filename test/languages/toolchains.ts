import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { cacheFolder } from '../../testing/servers/tools.js';

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
export const GO = join(CHECKOUT, 'examples/go');
export const PYTHON = join(CHECKOUT, 'examples/python');

/** The package ships examples/, so all that is built goes here. */
export const CACHE = join(cacheFolder(), 'languages');

/** Returns what the program printed, and throws that if it fails. */
export async function run(cwd: string, program: string, ...args: string[]) {
  const { stdout, stderr } = await promisify(execFile)(program, args, { cwd }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout + stderr;
}

/** Returns the path of the Go example's program. */
export async function buildGo() {
  const program = join(CACHE, 'installer');
  await run(GO, 'go', 'build', '-o', program, '.');
  return program;
}

/** Returns the command of a Python that has the example's packages, and writes no bytecode. */
export async function installPython(): Promise<[string, ...string[]]> {
  const python = join(CACHE, 'venv/bin/python');
  if (!existsSync(join(CACHE, 'venv/bin/pip'))) await run(CHECKOUT, 'python3', '-m', 'venv', join(CACHE, 'venv'));
  await run(CHECKOUT, python, '-m', 'pip', 'install', '--quiet', '-r', 'test/languages/requirements.txt');
  return [python, '-B'];
}
