import { existsSync } from 'node:fs';
import { mkdir, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { lock } from 'proper-lockfile';
import { condaInstallers, type Installer, pythonInstaller, temporalSdkInstaller } from './installers.js';
import { runProcess } from './process.js';

const PROBE_TIMEOUT_MS = 60_000;

/** Paths of the executables that the local stack runs. */
export interface Tools {
  temporal: string;
  moto: string;
}

type Log = (message: string) => void;

interface Tool {
  command: string;
  /** Arguments with which a working copy exits 0 and does nothing. */
  probe: string[];
  installers: Installer[];
  advice: string;
}

const TEMPORAL: Tool = {
  command: 'temporal',
  probe: ['server', 'start-dev', '--help'],
  installers: [...condaInstallers('temporal', ['temporalio-cli']), temporalSdkInstaller],
  advice: 'Install the Temporal CLI (https://docs.temporal.io/cli#install)',
};

const MOTO: Tool = {
  command: 'moto_server',
  probe: ['--help'],
  installers: [
    ...condaInstallers('moto_server', ['moto>=5.1', 'flask', 'flask-cors']),
    pythonInstaller('moto_server', ['moto[server]>=5.1']),
  ],
  advice: 'Install moto (pipx install "moto[server]")',
};

/** Finds each tool on PATH or in the cache folder, and installs it there if it is in neither. */
export async function ensureTools({ log = () => undefined }: { log?: Log } = {}): Promise<Tools> {
  const [temporal, moto] = await Promise.allSettled([ensureInstalled(TEMPORAL, log), ensureInstalled(MOTO, log)]);
  if (temporal.status === 'fulfilled' && moto.status === 'fulfilled') {
    return { temporal: temporal.value, moto: moto.value };
  }
  const failures = [temporal, moto].filter((result) => result.status === 'rejected');
  throw new Error(failures.map(({ reason }) => (reason as Error).message).join('\n'));
}

async function ensureInstalled(tool: Tool, log: Log): Promise<string> {
  const cached = join(cacheFolder(), 'bin', tool.command);
  for (const candidate of [...onPath(tool.command), cached]) {
    if (await works(tool, candidate)) return candidate;
  }
  await mkdir(dirname(cached), { recursive: true });
  const unlock = await lock(dirname(cached), { retries: { retries: 7200, factor: 1, minTimeout: 250 } });
  try {
    // Another process may have installed the tool while this process waited for the lock.
    if (!(await works(tool, cached))) await install(tool, cached, log);
  } finally {
    await unlock();
  }
  return cached;
}

/** The link is made last, so an interrupted install is never taken for a finished one. */
async function install(tool: Tool, link: string, log: Log): Promise<void> {
  const folder = join(cacheFolder(), tool.command);
  await rm(link, { force: true });

  for (const installer of tool.installers.filter(({ needs }) => !needs || onPath(needs).length > 0)) {
    log(`Installing ${tool.command} into ${folder} with ${installer.name}. This happens once.`);
    try {
      await rm(folder, { recursive: true, force: true });
      const executable = await installer.install(folder);
      await runProcess(executable, tool.probe, PROBE_TIMEOUT_MS);
      await symlink(executable, link);
      return;
    } catch (error) {
      const why = `Could not install ${tool.command} with ${installer.name}: ${(error as Error).message}`;
      for (const line of why.split('\n')) log(line);
    }
  }

  const advice = `${tool.advice} so that ${tool.command} is on PATH, or install micromamba and run this again.`;
  throw new Error(`${tool.command} is missing and could not be installed. ${advice}`);
}

function works(tool: Tool, executable: string): Promise<boolean> {
  return runProcess(executable, tool.probe, PROBE_TIMEOUT_MS).then(
    () => true,
    () => false,
  );
}

function onPath(command: string): string[] {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, command)).filter((path) => existsSync(path));
}

export function cacheFolder(): string {
  const { MILLWRIGHT_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  return resolve(MILLWRIGHT_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'millwright'));
}
