import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { type Cluster, type InputOf, MillwrightError } from '../client/index.js';
import { assumedAccount } from '../contract/identity.js';
import { CommandError } from './exit.js';
import type { WaitFlags } from './flags.js';
import type { Results } from './output/results.js';
import { warn } from './output/terminal.js';
import { execute } from './run.js';
import type { Session } from './session.js';

export function requireTerminal(command: string): void {
  if (process.stdin.isTTY) return;
  throw new CommandError('InvalidRequest', `${command} asks first, and there is no terminal to ask on. Add --yes.`);
}

/** Only a worker knows the account and what is in it. If the plan fails, the question must still be put. */
export function planForPrompt(session: Session, request: InputOf<'planCluster'>, flags: WaitFlags): Promise<Results> {
  return execute(session, [{ workflow: 'planCluster', request }], flags).catch((error: unknown) => {
    if (!(error instanceof MillwrightError)) throw error;
    warn([`The cluster could not be read first: ${error.message}`]);
    return {};
  });
}

/** Such as `cluster prod in us-west-2 of account 123456789012`. */
export function placeOf(cluster: Cluster, account = assumedAccount(cluster)): string {
  return `cluster ${cluster.name} in ${cluster.region}${account ? ` of account ${account}` : ''}`;
}

/** Returns on a yes, and otherwise ends the command by saying `declined`. */
export async function confirm(question: string, declined: string): Promise<void> {
  const reader = createInterface({ input: process.stdin, output: process.stderr, prompt: `${question} [y/N] ` });
  reader.prompt();
  // Ctrl-C and Ctrl-D close the reader.
  const [answer] = (await Promise.race([once(reader, 'line'), once(reader, 'close')])) as [string?];
  reader.close();
  if (answer === undefined) process.stderr.write('\n');
  if (!/^y(es)?$/i.test(answer?.trim() ?? '')) throw new CommandError('Interrupted', declined);
}
