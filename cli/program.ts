import { Command, Option } from 'commander';
import { clusterFlags, deleteFlags, jsonFlag, machineFlags, nameFlag, port, waitFlags } from './flags.js';
import { printable } from './output/terminal.js';
import { VERSION } from './package.js';

type Handler = (flags: never, args: string[]) => Promise<void> | void;

interface CommandDefinition {
  usage: string;
  summary: string;
  flags?: ((command: Command) => unknown)[];
  examples: string[];
  /** Nothing of a command is imported until it runs, so that `--help` answers at once. */
  load: () => Promise<Handler>;
}

const MACHINES: CommandDefinition[] = [
  {
    usage: 'create',
    summary: 'Create machines, and wait until they run',
    flags: [
      clusterFlags,
      nameFlag,
      machineFlags,
      (command) =>
        command
          .addOption(new Option('--on-failure <action>', 'for the others, if one fails').choices(['keep', 'rollback']))
          .option('--dry-run', 'show what would be launched, with your own AWS credentials; change nothing'),
      waitFlags,
    ],
    examples: [
      'create -f request.json',
      'create -f cluster-api/ --bootstrap prod-bootstrap=bootstrap.ign --bootstrap master.ign',
      'create -f cluster.yaml template.yaml --name node-0 node-1 --bootstrap join.yaml --dry-run',
    ],
    load: async () => (await import('./commands/create.js')).create,
  },
  {
    usage: 'delete',
    summary: 'Delete machines, and wait until they are terminated',
    flags: [clusterFlags, nameFlag, deleteFlags, waitFlags],
    examples: ['delete -f request.json', 'delete --cluster prod --region us-west-2 --name prod-bootstrap'],
    load: async () => (await import('./commands/delete.js')).deleteMachines,
  },
  {
    usage: 'get',
    summary: 'Show machines by name; fail if one does not exist',
    flags: [clusterFlags, nameFlag, jsonFlag],
    examples: ['get --cluster prod --region us-west-2 --name prod-master-0 --json'],
    load: async () => (await import('./commands/list.js')).get,
  },
  {
    usage: 'complete-bootstrap',
    summary: "Remove machines' stored bootstrap data",
    flags: [clusterFlags, nameFlag, waitFlags],
    examples: ['complete-bootstrap -f cluster-api/ --name prod-bootstrap'],
    load: async () => (await import('./commands/delete.js')).completeBootstrap,
  },
];

const CLUSTERS: CommandDefinition[] = [
  {
    usage: 'list',
    summary: "Show a cluster's machines",
    flags: [clusterFlags, jsonFlag],
    examples: ['list --cluster prod --region us-west-2'],
    load: async () => (await import('./commands/list.js')).list,
  },
  {
    usage: 'audit',
    summary: "Compare AWS with the engine's records",
    flags: [
      clusterFlags,
      (command) =>
        command
          .option('--fix', 'remove leftovers; never terminates an instance')
          .option('--every <duration>', 'make it a Temporal Schedule')
          .addOption(new Option('--unschedule', 'remove that schedule').conflicts(['every', 'fix'])),
      waitFlags,
    ],
    examples: ['audit -f cluster.yaml', 'audit -f cluster.yaml --fix --every 1h'],
    load: async () => (await import('./commands/audit.js')).audit,
  },
  {
    usage: 'delete-bootstrap-bucket',
    summary: 'Empty and remove the bucket that the engine made',
    flags: [clusterFlags, waitFlags],
    examples: ['delete-bootstrap-bucket -f cluster.yaml'],
    load: async () => (await import('./commands/delete.js')).deleteBootstrapBucket,
  },
  {
    usage: 'delete-cluster',
    summary: 'Remove all that the engine made for a cluster',
    flags: [clusterFlags, deleteFlags, (command) => command.option('-y, --yes', 'do not ask first'), waitFlags],
    examples: ['delete-cluster -f cluster.yaml', 'delete-cluster --cluster prod --region us-west-2 --yes'],
    load: async () => (await import('./commands/delete.js')).deleteCluster,
  },
];

const WORKFLOWS: CommandDefinition[] = [
  {
    usage: 'attach <workflow-id...>',
    summary: 'Follow workflows to their end, and show the result',
    flags: [jsonFlag],
    examples: ['attach createMachine/prod/node-0/5f3a9c01d2e4'],
    load: async () => (await import('./commands/attach.js')).attach,
  },
  {
    usage: 'cancel <workflow-id...>',
    summary: 'Cancel workflows; a create undoes its work',
    flags: [waitFlags],
    examples: ['cancel createMachine/prod/node-0/5f3a9c01d2e4'],
    load: async () => (await import('./commands/attach.js')).cancel,
  },
];

const OFFLINE: CommandDefinition[] = [
  {
    usage: 'validate',
    summary: 'Check requests and manifests',
    flags: [clusterFlags, nameFlag, machineFlags, jsonFlag],
    examples: ['validate -f cluster-api/', 'validate -f - < template.yaml'],
    load: async () => (await import('./commands/validate.js')).validate,
  },
  {
    usage: 'iam-policy',
    summary: 'Print IAM policies for the worker and for instances',
    flags: [
      clusterFlags,
      nameFlag,
      machineFlags,
      (command) =>
        command
          .option('--feature <name...>', 'features to allow, besides those that the files use')
          .addOption(new Option('--for <who>', 'print only that policy').choices(['worker', 'instance', 'assumeRole'])),
    ],
    examples: ['iam-policy', 'iam-policy -f cluster-api/ --for worker > policy.json'],
    load: async () => (await import('./commands/iam-policy.js')).iamPolicy,
  },
  {
    usage: 'keygen',
    summary: 'Print a new key for MILLWRIGHT_SEAL_KEYS',
    examples: ['keygen'],
    load: async () => (await import('./commands/keygen.js')).keygen,
  },
];

const SERVERS: CommandDefinition[] = [
  {
    usage: 'worker',
    summary: 'Run a worker; its settings come from the environment',
    examples: ['worker'],
    load: async () => (await import('./commands/worker.js')).worker,
  },
  {
    usage: 'dev',
    summary: 'Run Temporal, an AWS emulator and a worker locally',
    flags: [
      (command) =>
        command
          .option('--port <port>', "Temporal's port (default: a free one)", port)
          .option('--ui-port <port>', "the web UI's port (default: a free one)", port)
          .option('--aws-port <port>', "the emulator's port (default: a free one)", port),
    ],
    examples: ['dev', 'dev --ui-port 8233'],
    load: async () => (await import('./commands/dev.js')).dev,
  },
  {
    usage: 'demo',
    summary: 'Install and remove a control plane on an emulator',
    examples: ['demo'],
    load: async () => (await import('./commands/demo.js')).demo,
  },
];

const GROUPS = {
  'Machines:': MACHINES,
  'Clusters:': CLUSTERS,
  'Running workflows:': WORKFLOWS,
  'Without a server:': OFFLINE,
  'Running the engine:': SERVERS,
};

const EPILOGUE = `
Examples:
  millwright demo
  millwright create -f request.json
  millwright create --help

Settings: TEMPORAL_ADDRESS and Temporal's other standard ones,
MILLWRIGHT_TASK_QUEUE, MILLWRIGHT_SEAL_KEYS, NO_COLOR.

Exit codes: 0 success, 1 the operation failed, 2 bad request or usage,
3 no server or no worker, 130 detached with Ctrl-C.`;

export function buildProgram(): Command {
  const program = new Command('millwright')
    .description('Creates and deletes EC2 machines for cluster installers, as Temporal workflows.')
    .version(VERSION)
    .exitOverride()
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .configureOutput({ outputError: (text, write) => write(text.split('\n').map(printable).join('\n')) })
    .showHelpAfterError('Add --help for usage.')
    .addHelpText('after', EPILOGUE);

  for (const [heading, definitions] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const { usage, summary, flags = [], examples, load } of definitions) {
      const command = program.command(usage).description(summary);
      for (const addTo of flags) addTo(command);
      command
        .addHelpText('after', ['\nExamples:', ...examples.map((example) => `  millwright ${example}`)].join('\n'))
        .action(async () => (await load())(command.opts<never>(), command.args));
    }
  }
  return program.commandsGroup('Help:').helpCommand('help [command]', 'Show help for a command');
}
