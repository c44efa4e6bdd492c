import { type Command, Option } from 'commander';
import type { Cluster, Role } from '../client/index.js';
import { add, addSecurityGroup, addTargetGroup, duration, wholeNumber } from './flag-values.js';

export interface OutputFlags {
  /** Set by `--json`, and by `-o json` and `-o yaml` too: standard output is for a program. */
  json?: boolean;
  output?: 'json' | 'yaml' | 'wide';
}

export interface WaitFlags extends OutputFlags {
  wait?: boolean;
  timeout?: string;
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

export interface DeleteFlags extends FileFlags, WaitFlags {
  force?: boolean;
  drain?: string;
  cleanupTimeout?: string;
  dryRun?: boolean;
  yes?: boolean;
}

export interface RolloutFlags extends WaitFlags {
  healthyTimeout?: string;
  drain?: string;
  maxSurge?: number | string;
  afterCreate?: string;
  beforeDelete?: string;
  hookTimeout?: string;
}

/** Adds some flags to a command. */
export type Flags = (command: Command) => unknown;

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

const drainFlag = flag('--drain <duration>', 'the pause between deregistering and terminating (default: 0s)');

export const yesFlag = flag('-y, --yes', 'do not ask first');

export const deleteFlags: Flags[] = [
  flag('--dry-run', 'show what would be deleted; change nothing'),
  yesFlag,
  flag('--force', 'lift termination protection'),
  drainFlag,
  flag('--cleanup-timeout <duration>', 'how long to keep trying for each resource (default: 10m)'),
];

function hookFlag(name: string, when: string): Flags {
  const description = `a shell command to run ${when}, with the machines as JSON on its standard input`;
  return (command) => command.addOption(new Option(`--${name} <command>`, description).conflicts('wait'));
}

export const afterCreateFlag = hookFlag('after-create', 'when successors are healthy');
export const beforeDeleteFlag = hookFlag('before-delete', 'before instances go');
export const hookTimeoutFlag = flag('--hook-timeout <duration>', 'how long a hook is retried (default: 15m)', duration);

export const maxSurgeFlag = flag(
  '--max-surge <count|percent>',
  'how many extra members a pool may have while it rolls (default: 25%)',
  (text) => (/^(100|\d{1,2})%$/.test(text) ? text : wholeNumber(text)),
);

export const rolloutFlags: Flags[] = [
  (command) => command.optionsGroup('Rollout:'),
  flag('--healthy-timeout <duration>', 'how long a successor has to pass its gate (default: 15m)', duration),
  drainFlag,
  afterCreateFlag,
  beforeDeleteFlag,
  hookTimeoutFlag,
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
