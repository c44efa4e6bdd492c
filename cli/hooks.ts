import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { MillwrightError } from '../client/errors.js';
import type { Hook } from '../client/hooks.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { Hooks } from '../contract/schemas/requests.js';
import { HOOK_NAMES, type HookName } from '../contract/workflows.js';
import { messageOf } from './exit.js';
import { HOOK_FLAGS, type HookFlags } from './flags.js';
import { say, shellWord, warn } from './output/terminal.js';
import type { Session } from './session.js';
import { requireWorker } from './workers.js';

/** How a shell says that it cannot run, or cannot find, a command. Another try would not help. */
const FINAL_CODES = [126, 127];

export function servesHooks(flags: HookFlags): boolean {
  return hooksServed(flags).length > 0;
}

export function hooksServed(flags: HookFlags): HookName[] {
  return HOOK_NAMES.filter((name) => flags.kubeconfig || flags[name]);
}

function onError(error: unknown): void {
  warn([`Hooks cannot be served just now: ${messageOf(error)}`]);
}

/** One adapter serves all the workflows of a session. Its code is loaded only now. */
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

/** The queue follows from `subject`, a workflow's ID, so that `attach` can take over from a command that has gone. */
export function serveCommands(session: Session, subject: string, flags: HookFlags): Hooks | undefined {
  const given = HOOK_NAMES.flatMap((name) =>
    flags[name] ? [{ name, flag: HOOK_FLAGS[name][0], command: flags[name] }] : [],
  );
  if (given.length === 0) return undefined;
  session.hookWords = given.flatMap(({ flag, command }) => [flag, shellWord(command)]);
  return session.millwright.serveHooks({
    taskQueue: `millwright-hooks-${createHash('sha256').update(subject).digest('hex').slice(0, 32)}`,
    ...Object.fromEntries(given.map(({ name, flag, command }) => [name, commandHook(flag, command)])),
    onError,
  }).hooks;
}

function commandHook(flag: string, command: string): Hook {
  return async (input, { signal }) => {
    say(`Running ${flag} for ${input.launch?.name ?? input.machines.map(({ name }) => name).join(', ')}`);
    // Our standard output is kept for the result. A group of its own lets one signal reach all that the shell starts.
    const child = spawn(command, {
      shell: true,
      stdio: ['pipe', input.launch ? 'pipe' : process.stderr, process.stderr],
      detached: true,
    });
    const printed = child.stdout && text(child.stdout);
    const stop = (): void => {
      if (child.pid) process.kill(-child.pid);
    };
    signal.addEventListener('abort', stop);
    // A command need not read its input.
    child.stdin?.on('error', () => undefined).end(`${JSON.stringify(input)}\n`);
    const exit = once(child, 'exit').finally(() => signal.removeEventListener('abort', stop));
    const [code, killedBy] = (await exit) as [number | null, string | null];
    if (code === 0) return resultOf(flag, (await printed)?.trim());
    const message = `the ${flag} command ${code === null ? `was ended by ${killedBy ?? ''}` : `exited with ${code}`}`;
    throw FINAL_CODES.includes(code ?? 0) ? new MillwrightError('HookFailed', message) : new Error(message);
  };
}

/** The parser's own message would quote the output, which may hold a token. */
function resultOf(flag: string, printed: string | undefined): unknown {
  try {
    return printed && JSON.parse(printed);
  } catch {
    throw new MillwrightError(
      'HookFailed',
      `the ${flag} command must print nothing, or JSON with the launch's bootstrap`,
    );
  }
}
