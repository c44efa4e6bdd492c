import { Option } from 'commander';
import type { Cluster, InputOf, Role } from '../client/index.js';
import { HOOK_NAMES, type HookName } from '../contract/core/workflows.js';
import type { Pace } from '../contract/schemas/requests.js';
import { addSecurityGroup, addTargetGroup, append, countOrPercentage, duration } from './flag-values.js';

/** The flags that commands share, as Commander parses them. The command table says which command takes which. */
export interface Flags extends Partial<Record<HookName, string>>, Pace {
  // Which cluster and machines are meant.
  file?: string[];
  cluster?: string;
  region?: string;
  roleArn?: string;
  bucket?: string;
  snapshots?: string;
  targetGroup?: Cluster['controlPlaneTargetGroups'];
  name?: string[];
  template?: string;
  role?: Role;
  bootstrap?: string[];
  bootstrapFormat?: 'ignition' | 'cloud-init' | 'raw' | 'kubeadm';
  kubernetesVersion?: string;
  subnet?: string[];
  securityGroup?: Cluster['securityGroups'];
  adopt?: boolean;

  // What to do.
  yes?: boolean;
  dryRun?: boolean;
  onFailure?: InputOf<'createMachines'>['onFailure'];
  prune?: boolean;
  out?: string;
  show?: string;
  plan?: string;
  allowReplace?: boolean;
  takeOver?: boolean;
  force?: boolean;
  cleanupTimeout?: string;
  shrink?: boolean;
  healthyTimeout?: string;
  drain?: string;
  kubeconfig?: string;
  skipHooks?: boolean;
  hookTimeout?: string;
  key?: string;
  by?: string;
  reason?: string;

  // How to wait, and what to print.
  wait?: boolean;
  timeout?: string;
  exitCode?: boolean;
  console?: boolean;
  /** Standard output is for a program. Set by `--json`, `-o json` and `-o yaml`. */
  json?: boolean;
  output?: 'json' | 'yaml' | 'wide';
  /** Not a flag: commands that list set it, so that a pool's members get rows beside its summary. */
  showsMembers?: boolean;
}

/** Flags in the order of `--help`. A string is the heading of the flags after it. */
export type FlagList = (Option | string | FlagList)[];

export function flag<T>(usage: string, description: string, parse?: (text: string, earlier: T) => T): Option {
  const option = new Option(usage, description);
  return parse ? option.argParser(parse) : option;
}

export const clusterFlags = [
  'Which cluster:',
  flag('-f, --file <path...>', 'requests or manifests: files, folders, or - for standard input'),
  flag('--cluster <name>', "the cluster's name (default: the files', then MILLWRIGHT_CLUSTER)"),
  flag('--region <region>', "its AWS region (default: the files', then AWS_REGION)"),
  flag('--role-arn <arn>', 'the IAM role that the worker assumes for it'),
  flag('--bucket <name>', 'its bucket for bootstrap data'),
  flag('--snapshots <s3-uri>', 'where its etcd is saved'),
  flag('--target-group <arn[=port]>', 'a target group for its control plane; repeatable', addTargetGroup),
];

export const namedFlags = [
  clusterFlags,
  flag('--name <name...>', 'the same as names in the arguments (default: all in the files)'),
];

const FORMATS = ['ignition', 'cloud-init', 'raw', 'kubeadm'];

export const machineFlags = [
  'What the files lack:',
  flag('--template <name>', 'the AWSMachineTemplate for the names, if the files hold several'),
  flag('--role <role>', "the machines' role").choices(['control-plane', 'node']),
  flag(
    '--bootstrap <[name=]file>',
    'bootstrap data: for a machine, control plane, pool or Secret by name, or for the rest; repeatable',
    append,
  ),
  flag('--bootstrap-format <format>', "the data's format, if it is not to be detected").choices(FORMATS),
  flag('--kubernetes-version <version>', 'for looking up an image, and for kubeadm'),
  flag('--subnet <id...>', 'subnets for machines that name none'),
  flag('--security-group <role=id>', 'the group for controlplane, node or lb; repeatable', addSecurityGroup),
  flag('--adopt', 'take over the instances that providerID or instanceID name'),
];

export const specFlags = [namedFlags, machineFlags];

const drainFlag = flag(
  '--drain <duration>',
  'the pause for connections to end; for a master, between leaving the balancers and the hook (default: 20s for a master, otherwise 0s)',
);

export const yesFlag = flag('-y, --yes', 'do not ask first');

export const dryRunFlag = flag('--dry-run', 'show what would be deleted; change nothing');

export const deleteFlags = [
  dryRunFlag,
  yesFlag,
  flag('--force', 'lift termination protection'),
  drainFlag,
  flag('--cleanup-timeout <duration>', 'how long to keep trying for each resource (default: 10m)'),
];

/** For each hook, the flag that gives it as a shell command, and when the command runs. */
export const HOOK_FLAGS: Record<HookName, [flag: string, when: string]> = {
  beforeLaunch: ['--before-launch', 'before a launch into a running cluster'],
  afterCreate: ['--after-create', 'when new instances are healthy'],
  beforeDelete: ['--before-delete', 'before instances go'],
  afterDelete: ['--after-delete', 'when instances have ended'],
  afterKeep: ['--after-keep', 'when a removal or a launch is called off'],
};

export const SERVING_FLAG_NAMES = ['kubeconfig', ...HOOK_NAMES];

/** The flags for hooks that the command serves for as long as it runs. */
export function servingFlags(names: readonly HookName[] = HOOK_NAMES): FlagList {
  const adapter = flag('--kubeconfig <file>', 'look after Kubernetes: join tokens, drains, Nodes and etcd members');
  const commands = names
    .map((hook) => HOOK_FLAGS[hook])
    .map(([name, when]) =>
      flag(`${name} <command>`, `a shell command to run ${when}, with JSON on its standard input`),
    );
  return ['Hooks:', adapter.conflicts(['wait', ...HOOK_NAMES]), commands.map((option) => option.conflicts('wait'))];
}

export const hookTimeoutFlag = flag('--hook-timeout <duration>', 'how long a hook is retried (default: 15m)', duration);

const skipHooksFlag = flag('--skip-hooks', 'run no hooks, not even those that the cluster remembers').conflicts(
  SERVING_FLAG_NAMES,
);

export const hookFlags = [servingFlags(), hookTimeoutFlag, skipHooksFlag];

export const deleteHookFlags = [
  servingFlags(['beforeDelete', 'afterDelete', 'afterKeep']),
  hookTimeoutFlag,
  skipHooksFlag,
];

export const paceFlags = [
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

export const rolloutFlags = [
  'Rollout:',
  flag('--healthy-timeout <duration>', 'how long a successor has to pass its gate (default: 15m)', duration),
  drainFlag,
];

export const outputFlags = [
  'Output:',
  flag('-o, --output <format>', 'how to print the result').choices(['json', 'yaml', 'wide']),
  flag('--json', 'the same as -o json').conflicts('output'),
];

export const followFlags = [
  outputFlags,
  flag('--timeout <duration>', 'stop waiting after this long, and exit 124; the work goes on', duration),
];

export const waitFlags = [followFlags, flag('--no-wait', 'print the workflow ID and return')];

export const authorFlags = [
  'The request:',
  flag('--by <who>', "who asks, for the history (default: MILLWRIGHT_ACTOR, then the user's name)"),
  flag('--reason <text>', 'why, for the history'),
];

/** For a command that changes something. */
export const writeFlags = [
  authorFlags,
  flag('--key <key>', 'run it once: the same key joins the run, or prints its result'),
  waitFlags,
];
