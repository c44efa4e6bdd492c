import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import { MillwrightError } from '../client/errors.js';
import type { Hook } from '../client/hooks.js';
import { someOf } from '../contract/core/lists.js';
import { HOOK_NAMES, type HookName } from '../contract/core/workflows.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { Hooks } from '../contract/schemas/requests.js';
import type { HookInput, HookResult } from '../contract/schemas/results.js';
import { messageOf } from './exit.js';
import { type Flags, HOOK_FLAGS } from './flags.js';
import { say, shellWord, warn } from './output/terminal.js';
import type { Session } from './session.js';
import { requireWorker } from './workers.js';

/** The exit codes of a shell that cannot run, or cannot find, a command. Another try would not help. */
const FINAL_CODES = [126, 127];

const ERROR_TAIL_LENGTH = 500;

export function servesHooks(flags: Flags): boolean {
  return hooksServed(flags).length > 0;
}

export function hooksServed(flags: Flags): HookName[] {
  return HOOK_NAMES.filter((name) => flags.kubeconfig || flags[name]);
}

function onError(error: unknown): void {
  warn([`Hooks cannot be served just now: ${messageOf(error)}`]);
}

/** Serves the hooks that the flags give, if any, until the session ends. */
export async function serveHooks(
  session: Session,
  cluster: Cluster,
  subject: string,
  flags: Flags,
): Promise<Hooks | undefined> {
  return flags.kubeconfig ? serveAdapter(session, cluster, flags.kubeconfig) : serveCommands(session, subject, flags);
}

/** Serves the Kubernetes adapter, once for all the workflows of a session. The import is lazy because it is slow. */
export async function serveAdapter(session: Session, cluster: Cluster, kubeconfig: string): Promise<Hooks> {
  if (session.adapterHooks) return session.adapterHooks;
  await requireWorker(session);
  const { serveKubernetesHooks } = await import('../kubernetes/index.js');
  const { hooks } = await serveKubernetesHooks(session.millwright, { cluster, kubeconfig, log: say, onError });
  const role = cluster.identity ? ['--role-arn', cluster.identity.roleArn] : [];
  session.hookWords = ['--cluster', cluster.name, '--region', cluster.region, ...role, '--kubeconfig', kubeconfig].map(
    shellWord,
  );
  return (session.adapterHooks = hooks);
}

/**
 * Serves the shell commands of the flags. The task queue is derived from `subject`, such as a workflow's ID, so that
 * `attach` can take over from a command that has ended.
 */
export function serveCommands(session: Session, subject: string, flags: Flags): Hooks | undefined {
  const given = HOOK_NAMES.flatMap((name) =>
    flags[name] ? [{ name, flag: HOOK_FLAGS[name][0], command: flags[name] }] : [],
  );
  if (given.length === 0) return undefined;
  session.hookWords = given.flatMap(({ flag, command }) => [flag, shellWord(command)]);
  return session.millwright.serveHooks({
    taskQueue: `millwright-hooks-${createHash('sha256').update(subject).digest('hex').slice(0, 32)}`,
    ...Object.fromEntries(given.map(({ name, command }) => [name, commandHook(name, command)])),
    onError,
  }).hooks;
}

function commandHook(hook: HookName, command: string): Hook {
  const [flag] = HOOK_FLAGS[hook];
  const parseOutput = OUTPUT_PARSERS[hook];
  return async (input, { signal }) => {
    say(`Running ${flag} for ${subjectOf(input)}`);
    // The command's output goes to standard error, since standard output is for the result. In a process group of its
    // own, one signal reaches all that the shell starts.
    const child = spawn(command, {
      shell: true,
      stdio: ['pipe', parseOutput ? 'pipe' : process.stderr, 'pipe'],
      detached: true,
    });
    const printed = child.stdout && text(child.stdout);
    // What --before-launch prints may hold a token, so it is never shown.
    if (hook !== 'beforeLaunch') child.stdout?.on('data', (chunk: Buffer) => process.stderr.write(chunk));
    const lastWords = relayErrors(child.stderr as Socket);
    const stop = (): void => {
      if (child.pid) process.kill(-child.pid);
    };
    signal.addEventListener('abort', stop);
    // A command need not read its input.
    child.stdin?.on('error', () => undefined).end(`${JSON.stringify(input)}\n`);
    const exit = once(child, 'exit').finally(() => signal.removeEventListener('abort', stop));
    const [code, killedBy] = (await exit) as [number | null, string | null];
    if (code === 0) return parseOutput?.((await printed)?.trim() ?? '');
    const ending = code === null ? `was ended by ${killedBy ?? ''}` : `exited with ${code}`;
    // An error is stored unsealed, and a trace of --before-launch may hold a token.
    const said = hook === 'beforeLaunch' ? '' : await lastWords();
    const message = `the ${flag} command ${ending}${said && `: ${said}`}`;
    throw FINAL_CODES.includes(code ?? 0) ? new MillwrightError('HookFailed', message) : new Error(message);
  };
}

/** Passes a command's standard error on. The function that it returns gives the end of it, on one line. */
function relayErrors(stderr: Socket): () => Promise<string> {
  let tail = '';
  stderr.setEncoding('utf8').on('data', (chunk: string) => {
    process.stderr.write(chunk);
    tail = (tail + chunk).slice(-ERROR_TAIL_LENGTH);
  });
  // What the command leaves running may hold the pipe open for ever.
  stderr.unref();
  const closed = new Promise((resolve) => stderr.once('close', resolve));
  return async () => {
    await Promise.race([closed, setTimeout(200)]);
    return stripVTControlCharacters(tail)
      .replace(/[\s\p{Cc}]+/gu, ' ')
      .trim();
  };
}

function subjectOf({ launch, machines, abandoned, outdated = [] }: HookInput): string {
  if (launch) return launch.name;
  if (machines.length > 0) return machines.map(({ name }) => name).join(', ');
  const subjects = [
    abandoned && `the abandoned launch of ${abandoned.name}`,
    outdated.length > 0 && `outdated ${someOf(outdated, 10, ', ')}`,
  ];
  return subjects.filter(Boolean).join(', and ');
}

/** For the hooks that have a result. */
const OUTPUT_PARSERS: Partial<Record<HookName, (printed: string) => unknown>> = {
  beforeLaunch: parseLaunchResult,
  afterKeep: findUnfit,
};

/** The parser's own message would quote the output, which may hold a token. */
function parseLaunchResult(printed: string): unknown {
  try {
    return printed && JSON.parse(printed);
  } catch {
    const message = "the --before-launch command must print nothing, or JSON with the launch's bootstrap";
    throw new MillwrightError('HookFailed', message);
  }
}

/** Finds each `"unfit": [...]` among whatever else the command prints, as `kubectl uncordon` does. */
function findUnfit(printed: string): HookResult {
  const lists = [...printed.matchAll(/"unfit"\s*:\s*(\[[^\]]*\]?)/g)].map(([, list = '']) => list);
  try {
    return { unfit: lists.flatMap((list) => JSON.parse(list) as string[]) };
  } catch {
    throw new MillwrightError('HookFailed', 'the --after-keep command printed an "unfit" that is not a JSON list');
  }
}
