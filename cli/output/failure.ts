import { MillwrightError } from '../../client/errors.js';
import { describeProblem, type ManifestProblem } from '../../client/manifests/problems.js';
import { CommandError, exitCodeFor, messageOf } from '../exit.js';
import { cleanupTable, tableOf } from './results.js';
import { count, printJson, say, warn } from './terminal.js';

/** The flag that supplies each thing that files may lack. */
const FLAG_HINTS: [problem: RegExp, flag: string][] = [
  [/^cluster\.name is required/, '--cluster'],
  [/^(cluster|spec)\.region is required/, '--region'],
  [/\bs3Bucket is required/, '--bucket'],
  [/^name is required/, '--name'],
  [/^name .*: pick from/, '--template'],
  [/\brole is required/, '--role'],
  [/\bbootstrap is required| names Secret /, '--bootstrap'],
  [/^bootstrap was given for machines/, '--bootstrap NAME=FILE'],
  [/\bsubnet is required/, '--subnet'],
  [/\bami\.id is required/, '--kubernetes-version'],
  [/set adopt: true/, '--adopt'],
  [/^timeouts\.drain /, '--drain'],
  [/^timeouts\.cleanup /, '--cleanup-timeout'],
  [/^every /, '--every'],
];

export function problemLine(problem: ManifestProblem): string {
  const flag = FLAG_HINTS.find(([pattern]) => pattern.test(`${problem.path} ${problem.message}`))?.[1];
  return `${describeProblem(problem)}${flag ? ` (see ${flag})` : ''}`;
}

/** Says why a command failed, and returns its exit code. */
export function reportFailure(error: unknown, { json }: { json?: boolean }): number {
  const known = error instanceof MillwrightError || error instanceof CommandError;
  const { type, message, details } = known ? error : new CommandError('Failed', messageOf(error));

  if (error instanceof MillwrightError) explain(error);
  else if (error instanceof CommandError) sayLines(error);
  else say(`error: ${(isDefect(error) ? error.stack : undefined) ?? message}`.split('\n'), 'red');

  if (json) printJson({ error: { type, message, details } });
  return exitCodeFor(type);
}

/** The only errors whose stack trace helps anyone. */
function isDefect(error: unknown): error is Error {
  return error instanceof TypeError || error instanceof ReferenceError || error instanceof RangeError;
}

function sayLines({ type, lines: [first = '', ...rest] }: CommandError): void {
  if (type === 'Interrupted') say(first);
  else say(`error: ${first}`, 'red');
  say(rest);
}

function explain({ type, message, details: { problems = [], machines = [], cleanup } }: MillwrightError): void {
  const onlyProblems = problems.length > 0 && machines.length === 0;
  say(`error: ${type}: ${onlyProblems ? count(problems.length, 'problem') : message}`, 'red');
  if (onlyProblems) say(problems.map(problemLine));
  say(
    tableOf(
      ['NAME', 'OUTCOME', 'INSTANCE', 'FAILURE'],
      machines.map(({ name, outcome, machine, failure }) => [
        name,
        outcome,
        machine?.instanceId,
        failure && `${failure.type}: ${failure.message}`,
      ]),
    ),
  );
  say(cleanupTable(cleanup?.resources ?? []));
  warn(cleanup?.warnings ?? []);
}
