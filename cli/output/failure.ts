import { asCallersSee, MillwrightError } from '../../client/errors.js';
import type { OptionName } from '../../client/manifests/options.js';
import { describeProblem, type ManifestProblem } from '../../client/manifests/problems.js';
import { CommandError, exitCodeFor, messageOf } from '../exit.js';
import type { Flags } from '../flags.js';
import { cleanupTable, printData } from './results.js';
import { count, say, tableOf, warn } from './terminal.js';

const FLAG_FOR_OPTION: Record<OptionName, string> = {
  'cluster.name': '--cluster',
  'cluster.region': '--region',
  'cluster.s3Bucket': '--bucket',
  'cluster.subnets': '--subnet',
  names: '--name',
  template: '--template',
  role: '--role',
  kubernetesVersion: '--kubernetes-version',
  adopt: '--adopt',
  bootstrap: '--bootstrap',
  bootstrapFor: '--bootstrap NAME=FILE',
};

/** Fields of a request that a flag sets directly. */
const FLAG_FOR_PATH = new Map([
  ['timeouts.drain', '--drain'],
  ['timeouts.cleanup', '--cleanup-timeout'],
  ['cluster.identity.roleArn', '--role-arn'],
  ['rollout.drain', '--drain'],
  ['rollout.healthy', '--healthy-timeout'],
  ['rollout.hooks.timeout', '--hook-timeout'],
  ['rollout.maxSurge', '--max-surge'],
  ['rollout.maxUnavailable', '--max-unavailable'],
  ['replicas', '--replicas'],
  ['every', '--every'],
  ['ttl', '--ttl'],
  ['key', '--key'],
  ['by', '--by'],
  ['reason', '--reason'],
]);

export function problemLine(problem: ManifestProblem): string {
  const flag = problem.option ? FLAG_FOR_OPTION[problem.option] : FLAG_FOR_PATH.get(problem.path);
  return `${describeProblem(problem)}${flag ? ` (see ${flag})` : ''}`;
}

/** Says why a command failed, and returns its exit code. */
export function reportFailure(thrown: unknown, flags: Flags): number {
  const error = asCallersSee(thrown);
  const known = error instanceof MillwrightError || error instanceof CommandError;
  const { type, message, details } = known ? error : new CommandError('Failed', messageOf(error));

  if (error instanceof MillwrightError) explain(error);
  else if (error instanceof CommandError) sayLines(error);
  else say(`error: ${(isDefect(error) ? error.stack : undefined) ?? message}`.split('\n'), 'red');

  if (flags.json) printData({ error: { type, message, details } }, flags);
  return exitCodeFor(type);
}

/** Whether the error is a bug of ours, in which case its stack trace is worth printing. */
function isDefect(error: unknown): error is Error {
  return error instanceof TypeError || error instanceof ReferenceError || error instanceof RangeError;
}

/** A message may quote a host's output. Its lines are indented, so that none can pass for one of ours. */
function linesOf(message: string): string[] {
  return message.trimEnd().replaceAll('\n', '\n  ').split('\n');
}

function sayLines({ type, lines: [first = '', ...rest] }: CommandError): void {
  if (type === 'Interrupted' || type === 'StillRunning') say(first);
  else say(`error: ${first}`, 'red');
  say(rest);
}

function explain({ type, message, details }: MillwrightError): void {
  const { problems = [], machines = [], cleanup, console } = details;
  const onlyProblems = problems.length > 0 && machines.length === 0;
  say(linesOf(`error: ${type}: ${onlyProblems ? count(problems.length, 'problem') : message}`), 'red');
  if (onlyProblems) say(problems.map(problemLine));
  const rows = machines.map(({ name, outcome, machine, failure }) => [
    name,
    outcome,
    machine?.instanceId,
    failure && linesOf(`${failure.type}: ${failure.message}`)[0],
  ]);
  say(tableOf(['NAME', 'OUTCOME', 'INSTANCE', 'FAILURE'], rows));
  say(cleanupTable(cleanup?.resources ?? []));
  warn(cleanup?.warnings ?? []);
  if (console) say('The failure holds the end of the console, sealed. `millwright attach ID --console` shows it.');
}
