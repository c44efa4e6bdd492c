import { spawn } from 'node:child_process';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { onExit } from 'signal-exit';

const KEPT_OUTPUT_CHARACTERS = 64 * 1024;
const READY_POLL_MS = 25;

interface ProcessOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Receives standard output and standard error as they arrive. */
  onOutput?: (text: string) => void;
  /** How long `stop` waits after SIGTERM before it sends SIGKILL. */
  graceMs?: number;
}

/** Both are null if the program could not be started at all. */
interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface RunningProcess {
  readonly pid: number | undefined;
  /** Never rejects. */
  readonly exited: Promise<Exit>;
  /** The end of what the process has printed. */
  output: () => string;
  /** Polls `isReady`. If the process ends first or time runs out, kills it and throws with its output. */
  waitUntil: (isReady: () => boolean | Promise<boolean>, timeoutMs?: number) => Promise<void>;
  stop: () => Promise<Exit>;
  kill: () => Promise<Exit>;
}

/** Starts a child that ends when this process does, be it by exit, by an uncaught error or by a signal. */
export function startProcess(command: string, args: readonly string[], options: ProcessOptions = {}): RunningProcess {
  const { env, cwd, onOutput, graceMs = 10_000 } = options;
  const child = spawn(command, args, { env, cwd, stdio: ['ignore', 'pipe', 'pipe'] });
  // An exit hook cannot wait, so it kills the child without a grace period.
  const removeExitHook = onExit(() => void child.kill('SIGKILL'));

  let output = '';
  const record = (text: string): void => {
    output = (output + text).slice(-KEPT_OUTPUT_CHARACTERS);
    onOutput?.(text);
  };
  child.stdout.setEncoding('utf8').on('data', record);
  child.stderr.setEncoding('utf8').on('data', record);
  child.on('error', (error) => record(error.message));
  // A grandchild that inherited the pipes would otherwise hold back 'close'.
  child.on('exit', () => setTimeout(() => [child.stdout, child.stderr].map((pipe) => pipe.destroy()), 500).unref());

  let hasEnded = false;
  const exited = new Promise<Exit>((resolve) => {
    child.on('close', (code, signal) => {
      hasEnded = true;
      removeExitHook();
      resolve({ code: child.pid === undefined ? null : code, signal });
    });
  });

  function kill(): Promise<Exit> {
    child.kill('SIGKILL');
    return exited;
  }

  function stop(): Promise<Exit> {
    child.kill('SIGTERM');
    const escalation = setTimeout(() => void kill(), graceMs);
    return exited.finally(() => clearTimeout(escalation));
  }

  async function waitUntil(isReady: () => boolean | Promise<boolean>, timeoutMs = 60_000): Promise<void> {
    const deadline = Date.now() + timeoutMs;
    while (!hasEnded && Date.now() < deadline) {
      if (await isReady()) return;
      await sleep(READY_POLL_MS);
    }
    const problem = hasEnded ? 'ended before it was ready' : `was not ready after ${timeoutMs / 1000}s`;
    await kill();
    throw new Error(`${basename(command)} ${problem}:\n${lastLines(output)}`);
  }

  return { pid: child.pid, exited, output: () => output, waitUntil, stop, kill };
}

/** Runs a program to its end. Throws with its output unless it succeeds in time. */
export async function runProcess(command: string, args: readonly string[], timeoutMs: number): Promise<void> {
  const child = startProcess(command, args);
  const timeout = setTimeout(() => void child.kill(), timeoutMs);
  const { code } = await child.exited;
  clearTimeout(timeout);
  if (code !== 0) throw new Error(`${basename(command)} failed:\n${lastLines(child.output())}`);
}

function lastLines(output: string): string {
  return output.trimEnd().split('\n').slice(-15).join('\n');
}
