import { createRequire } from 'node:module';
import { Command } from 'commander';
import { COMMANDS } from './command-table.js';
import type { FlagList, Flags } from './flags.js';
import { printable } from './output/terminal.js';

const { version } = createRequire(import.meta.url)('millwright-aws/package.json') as { version: string };

const EPILOGUE = `
Examples:
  millwright demo
  millwright apply -f cluster-api/
  millwright apply --help

Settings: TEMPORAL_ADDRESS and Temporal's other standard ones,
MILLWRIGHT_TASK_QUEUE, MILLWRIGHT_SEAL_KEYS, MILLWRIGHT_CLUSTER, AWS_REGION,
MILLWRIGHT_ACTOR, MILLWRIGHT_DATA_CONVERTER, NO_COLOR.

Exit codes: 0 success, 1 the operation failed, 2 bad request or usage,
3 no server or no worker, 4 differences under --exit-code,
124 detached by --timeout, 130 detached by Ctrl-C or SIGTERM.`;

export function buildProgram(): Command {
  const program = new Command('millwright')
    .description('Creates, changes and deletes EC2 machines for cluster installers, as Temporal workflows.')
    .version(version)
    .exitOverride()
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: (text, write) => write(text.split('\n').map(printable).join('\n')) })
    .showHelpAfterError('Add --help for usage.')
    .addHelpText('after', EPILOGUE);

  for (const [heading, definitions] of Object.entries(COMMANDS)) {
    program.commandsGroup(heading);
    for (const { usage, summary, flags = [], examples, load } of definitions) {
      const command = program.command(usage).description(summary);
      addFlags(command, flags);
      command
        .addHelpText('after', ['\nExamples:', ...examples.map((example) => `  millwright ${example}`)].join('\n'))
        .action(async () => (await load())(flagsOf(command) as never, command.args, program));
    }
  }
  return program.commandsGroup('Help:').helpCommand('help [command]', 'Show help for a command');
}

function addFlags(command: Command, flags: FlagList): void {
  for (const item of flags) {
    if (Array.isArray(item)) addFlags(command, item);
    else if (typeof item === 'string') command.optionsGroup(item);
    else command.addOption(item);
  }
}

/** Joins names in the arguments to `--name`, and sets `json` for `-o json` and `-o yaml`. */
function flagsOf(command: Command): Flags {
  const flags = command.opts<Flags>();
  const hasNames = command.registeredArguments[0]?.name() === 'name' && command.args.length > 0;
  return {
    ...flags,
    name: hasNames ? [...command.args, ...(flags.name ?? [])] : flags.name,
    json: flags.json ?? (flags.output === 'json' || flags.output === 'yaml'),
  };
}
