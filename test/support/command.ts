import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { onTestFinished } from 'vitest';
import { shellWord } from '../../cli/output/terminal.js';
import { isolatedEnvironment } from '../../testing/servers/environment.js';
import { until } from './waiting.js';
import { CLI } from './worker.js';

export const EXAMPLES = fileURLToPath(new URL('../../examples', import.meta.url));

/** A user's worker with the workflow `addNode`, as 0.3.0's example had it. The upgrade test needs the same code on both sides. */
export const OWN_WORKER = fileURLToPath(new URL('parents/worker.js', import.meta.url));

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

type Words = string | string[];

/** A string is split at its spaces. Use a list where an argument holds one. */
const commandLine = (words: Words) => [process.execPath, CLI, ...(Array.isArray(words) ? words : words.split(' '))];

/** A folder that goes when the test ends. Objects are written as JSON. */
export function folderWith(files: Record<string, object | string>) {
  const folder = mkdtempSync(join(tmpdir(), 'millwright-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content), { mode: 0o755 });
  }
  return folder;
}

/** Starts the built command. `input` is its standard input. */
export function startCommand(words: Words, settings: Settings, input: object | string = '') {
  const command = startProgram(commandLine(words), settings);
  command.child.stdin.end(typeof input === 'string' ? input : JSON.stringify(input));
  return command;
}

export const runCommand = (...args: Parameters<typeof startCommand>) => startCommand(...args).ended;

/** Starts it on a pseudo-terminal, which `script` provides. Both of its streams arrive as standard output. */
export function startOnTerminal(words: Words, settings: Settings) {
  const command = commandLine(words);
  const args =
    process.platform === 'linux'
      ? ['-qec', `exec ${command.map(shellWord).join(' ')}`, '/dev/null']
      : ['-q', '/dev/null', ...command];
  return startProgram(['script', ...args], { TERM: 'xterm', NO_COLOR: '', ...settings });
}

/** Runs it on a terminal until it asks a question. `answer` returns how it then ends. */
export async function untilAsked(words: Words, settings: Settings) {
  const command = startOnTerminal(words, { NO_COLOR: '1', ...settings });
  const { input: shown } = await command.untilPrinted(/\[y\/N]/);
  return {
    shown: stripVTControlCharacters(shown),
    answer(text: string) {
      command.child.stdin.write(`${text}\n`);
      return command.ended;
    },
  };
}
