import { type Command, Option } from 'commander';
import type { Cluster, Role } from '../client/index.js';
import type { Pace } from '../contract/schemas/requests.js';
import { HOOK_NAMES, type HookName } from '../contract/workflows.js';
import { add, addSecurityGroup, addTargetGroup, duration, wholeNumber } from './flag-values.js';

export interface OutputFlags {
  /** Set by `--json`, and by `-o json` and `-o yaml` too: standard output is for a program. */
  json?: boolean;
  output?: 'json' | 'yaml' | 'wide';
  /** Set by commands that list: a pool's members get rows beside its summary. */
  showsMembers?: boolean;
}

export interface WaitFlags extends OutputFlags {
  wait?: boolean;
  timeout?: string;
  key?: string;
  by?: string;
  reason?: string;
}

/** What says which cluster and machines are meant. Each command takes some of these. */
export interface FileFlags {
  file?: string[];
  cluster?: string;
  region?: string;
  roleArn?: string;
  bucket?: string;
  targetGroup?: Cluster['controlPlaneTargetGroups'];
  name?: string[];
  template?: string;
  role?: Role;
  bootstrap?: string[];
  bootstrapFormat?: 'ignition' | 'cloud-init' | 'raw';
  kubernetesVersion?: string;
  subnet?: string[];
  securityGroup?: Cluster['securityGroups'];
  adopt?: boolean;
}

export interface DeleteFlags extends FileFlags, RolloutFlags {
  force?: boolean;
  cleanupTimeout?: string;
  shrink?: boolean;
  dryRun?: boolean;
  yes?: boolean;
}

export interface HookFlags extends Partial<Record<HookName, string>> {
  kubeconfig?: string;
  skipHooks?: boolean;
  hookTimeout?: string;
}

export interface RolloutFlags extends WaitFlags, HookFlags, Pace {
  healthyTimeout?: string;
  drain?: string;
}

/** Adds some flags to a command. */
export type Flags = (command: Command) => unknown;

export interface CommandDefinition {
  usage: string;
  summary: string;
  flags?: (Flags | Flags[])[];
  examples: string[];
  /** Nothing of a command is imported until it runs, so that `--help` answers at once. */
  load: () => Promise<(flags: never, args: string[]) => Promise<void> | void>;
}

export function flag(usage: string, description: string, parse?: (text: string) => unknown): Flags {
  const option = new Option(usage, description);
  return (command) => command.addOption(parse ? option.argParser(parse) : option);
}

export function choice(usage: string, description: string, choices: string[]): Flags {
  return (command) => command.addOption(new Option(usage, description).choices(choices));
}

export const clusterFlags: Flags = (command) =>
  command
    .optionsGroup('Which cluster:')
    .option('-f, --file <path...>', 'requests or manifests: files, folders, or - for standard input')
    .option('--cluster <name>', "the cluster's name (default: the files', then MILLWRIGHT_CLUSTER)")
    .option('--region <region>', "its AWS region (default: the files', then AWS_REGION)")
    .option('--role-arn <arn>', 'the IAM role that the worker assumes for it')
    .option('--bucket <name>', 'its bucket for bootstrap data')
    .option('--target-group <arn[=port]>', 'a target group for its control plane; repeatable', addTargetGroup);

export const nameFlag = flag('--name <name...>', 'the same as names in the arguments (default: all in the files)');

export const machineFlags: Flags = (command) =>
  command
    .optionsGroup('What the files lack:')
    .option('--template <name>', 'the AWSMachineTemplate for the names, if the files hold several')
    .addOption(new Option('--role <role>', "the machines' role").choices(['control-plane', 'node']))
    .option(
      '--bootstrap <[name=]file>',
      'bootstrap data: for a machine, control plane, pool or Secret by name, or for the rest; repeatable',
      add,
    )
    .addOption(
      new Option('--bootstrap-format <format>', "the data's format, if it is not to be detected").choices([
        'ignition',
        'cloud-init',
        'raw',
      ]),
    )
    .option('--kubernetes-version <version>', 'for looking up an image')
    .option('--subnet <id...>', 'subnets for machines that name none')
    .option('--security-group <role=id>', 'the group for controlplane, node or lb; repeatable', addSecurityGroup)
    .option('--adopt', 'take over the instances that providerID or instanceID name');

export const specFlags = [clusterFlags, nameFlag, machineFlags];

const drainFlag = flag('--drain <duration>', 'the pause between deregistering and terminating (default: 0s)');

export const yesFlag = flag('-y, --yes', 'do not ask first');

export const dryRunFlag = flag('--dry-run', 'show what would be deleted; change nothing');

export const deleteFlags: Flags[] = [
  dryRunFlag,
  yesFlag,
  flag('--force', 'lift termination protection'),
  drainFlag,
  flag('--cleanup-timeout <duration>', 'how long to keep trying for each resource (default: 10m)'),
];

/** The flag that gives each hook as a shell command, and when that runs. */
export const HOOK_FLAGS: Record<HookName, [flag: string, when: string]> = {
  beforeLaunch: ['--before-launch', 'before a launch into a running cluster'],
  afterCreate: ['--after-create', 'when new instances are healthy'],
  beforeDelete: ['--before-delete', 'before instances go'],
  afterDelete: ['--after-delete', 'when instances have ended'],
};

/** Hooks that the command serves for as long as it runs. */
export function servingFlags(names: readonly HookName[] = HOOK_NAMES): Flags {
  return (command) => {
    const adapter = new Option(
      '--kubeconfig <file>',
      'look after Kubernetes: join tokens, drains, Nodes and etcd members',
    );
    command.optionsGroup('Hooks:').addOption(adapter.conflicts(['wait', ...HOOK_NAMES]));
    for (const [name, when] of names.map((hook) => HOOK_FLAGS[hook]))
      command.addOption(
        new Option(`${name} <command>`, `a shell command to run ${when}, with JSON on its standard input`).conflicts(
          'wait',
        ),
      );
  };
}

export const hookTimeoutFlag = flag('--hook-timeout <duration>', 'how long a hook is retried (default: 15m)', duration);

export function hookFlags(names?: HookName[]): Flags[] {
  const skip = (): Option => new Option('--skip-hooks', 'run no hooks, not even those that the cluster remembers');
  return [
    servingFlags(names),
    hookTimeoutFlag,
    (command) => command.addOption(skip().conflicts(['kubeconfig', ...HOOK_NAMES])),
  ];
}

export const deleteHookFlags = hookFlags(['beforeDelete', 'afterDelete']);

const countOrPercentage = (text: string): number | string => (/^(100|\d{1,2})%$/.test(text) ? text : wholeNumber(text));

export const paceFlags: Flags[] = [
  flag(
    '--max-surge <count|percent>',
    'how many extra members a pool may have while it rolls (default: 25%)',
    countOrPercentage,
  ),
  flag(
    '--max-unavailable <count|percent>',
    'with --max-surge 0, how many members go before their successors launch',
    countOrPercentage,
  ),
];

export const rolloutFlags: Flags[] = [
  (command) => command.optionsGroup('Rollout:'),
  flag('--healthy-timeout <duration>', 'how long a successor has to pass its gate (default: 15m)', duration),
  drainFlag,
];

export const outputFlags: Flags = (command) =>
  command
    .optionsGroup('Output:')
    .addOption(new Option('-o, --output <format>', 'how to print the result').choices(['json', 'yaml', 'wide']))
    .addOption(new Option('--json', 'the same as -o json').conflicts('output'));

export const followFlags: Flags[] = [
  outputFlags,
  flag('--timeout <duration>', 'stop waiting after this long, and exit 124; the work goes on', duration),
];

export const waitFlags: Flags[] = [...followFlags, flag('--no-wait', 'print the workflow ID and return')];

export const authorFlags: Flags[] = [
  (command) => command.optionsGroup('The request:'),
  flag('--by <who>', "who asks, for the history (default: MILLWRIGHT_ACTOR, then the user's name)"),
  flag('--reason <text>', 'why, for the history'),
];

/** For a command that changes something. */
export const writeFlags: Flags[] = [
  ...authorFlags,
  flag('--key <key>', 'run it once: the same key joins the run, or prints its result'),
  ...waitFlags,
];
