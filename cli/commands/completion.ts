import type { Command } from 'commander';
import { usageError } from '../exit.js';
import { print } from '../output/terminal.js';

const PRELUDES = new Map([
  ['bash', []],
  [
    'zsh',
    [
      '(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }',
      'autoload -Uz bashcompinit && bashcompinit',
    ],
  ],
]);

/** Completes commands, flags and flags' choices, and leaves the rest to the shell's file names. */
export function completion(_: unknown, [shell = '']: string[], { commands }: Command): void {
  const prelude = PRELUDES.get(shell);
  if (!prelude) throw usageError(`There is completion for bash and zsh, and not for "${shell}".`);
  const names = [...commands.map((command) => command.name()), 'help'].join(' ');
  print([
    ...prelude,
    '_millwright() {',
    '  local current=${COMP_WORDS[COMP_CWORD]} offered=',
    '  case "$COMP_CWORD:${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD-1]}:$current" in',
    `    1:*|2:help:*) offered='${names} --help --version' ;;`,
    `    2:completion:*) offered='${[...PRELUDES.keys()].join(' ')}' ;;`,
    ...commands.flatMap(casesFor),
    '  esac',
    '  COMPREPLY=($(compgen -W "$offered" -- "$current"))',
    '}',
    'complete -o default -F _millwright millwright',
  ]);
}

function casesFor(command: Command): string[] {
  const name = command.name();
  const choices = command.options.flatMap(({ short, long, argChoices }) => {
    const patterns = [short, long].flatMap((flag) => (flag ? `*:${name}:${flag}:*` : []));
    return argChoices ? `    ${patterns.join('|')}) offered='${argChoices.join(' ')}' ;;` : [];
  });
  const flags = [...command.options.map(({ long }) => long), '--help'];
  return [...choices, `    *:${name}:*:-*) offered='${flags.join(' ')}' ;;`];
}
