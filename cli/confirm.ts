import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Cluster } from '../client/index.js';
import { assumedAccount } from '../contract/spec.js';
import { CommandError, usageError } from './exit.js';

/** Whether a question would be seen, and could be answered. `-f -` uses standard input up. */
export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY && !process.stdin.readableEnded;
}

export function requireTerminal(command: string): void {
  if (!process.stdin.isTTY || process.stdin.readableEnded) throw noTerminalError(command);
}

export function noTerminalError(command: string): CommandError {
  return usageError(`${command} asks first, and there is no terminal to ask on. Add --yes.`);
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
