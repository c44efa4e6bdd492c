import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { shellWord } from '../../cli/output/terminal.js';
import { isolatedEnvironment } from '../../testing/servers/environment.js';
import { until } from './waiting.js';
import { CLI } from './worker.js';

export const EXAMPLES = fileURLToPath(new URL('../../examples', import.meta.url));

type Settings = Record<string, string>;

/** Runs a program in examples/, with `settings` in place of the user's own. It does not outlive the test. */
export function startProgram([program, ...args]: string[], settings: Settings) {
  const child = spawn(program, args, { cwd: EXAMPLES, env: isolatedEnvironment(settings) });
  onTestFinished(() => void child.kill('SIGKILL'));
  const printed = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (printed.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (printed.stderr += text));
  // A program may end without reading its input.
  child.stdin.on('error', () => undefined);
  const ended = new Promise<typeof printed & { code: number }>((resolve, reject) => {
    child.on('error', reject).on('close', (code) => resolve({ code, ...printed }));
  });
  return {
    child,
    ended,
    async untilPrinted(pattern: RegExp) {
      const match = () => pattern.exec(printed.stdout + printed.stderr);
      await until(() => match() ?? child.exitCode !== null, 80_000);
      return match() ?? Promise.reject(new Error(`It ended without ${pattern}: ${JSON.stringify(await ended)}`));
    },
  };
}

/** Starts the built command. `words` are split at spaces, and `input` is its standard input. */
export function startCommand(words: string, settings: Settings, input: object | string = '') {
  const command = startProgram([process.execPath, CLI, ...words.split(' ')], settings);
  command.child.stdin.end(typeof input === 'string' ? input : JSON.stringify(input));
  return command;
}

export const runCommand = (...args: Parameters<typeof startCommand>) => startCommand(...args).ended;

/** Starts it on a pseudo-terminal, which `script` provides. Both of its streams arrive as standard output. */
export function startOnTerminal(words: string, settings: Settings) {
  const command = [process.execPath, CLI, ...words.split(' ')];
  const args =
    process.platform === 'linux'
      ? ['-qec', `exec ${command.map(shellWord).join(' ')}`, '/dev/null']
      : ['-q', '/dev/null', ...command];
  return startProgram(['script', ...args], { TERM: 'xterm', NO_COLOR: '', ...settings });
}
