import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Cluster, Role } from '../client/index.js';

export interface OutputFlags {
  json?: boolean;
}

export interface WaitFlags extends OutputFlags {
  wait?: boolean;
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
}

export function clusterFlags(command: Command): void {
  command
    .option('-f, --file <path...>', 'requests or manifests: files, folders, or - for standard input')
    .option('--cluster <name>', "the cluster's name")
    .option('--region <region>', "the cluster's AWS region")
    .option('--bucket <name>', "the cluster's bucket for bootstrap data")
    .option('--target-group <arn[=port]>', 'a target group for control-plane machines; repeatable', addTargetGroup);
}

export function nameFlag(command: Command): void {
  command.option('--name <name...>', 'the machines to act on (default: all that the files define)');
}

export function machineFlags(command: Command): void {
  command
    .option('--template <name>', 'the AWSMachineTemplate for --name, if the files hold several')
    .addOption(new Option('--role <role>', "the machines' role").choices(['control-plane', 'node']))
    .option('--bootstrap <[name=]file>', 'bootstrap data, for all or for one machine or Secret; repeatable', add)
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
}

export function deleteFlags(command: Command): void {
  command
    .option('--force', 'lift termination protection')
    .option('--drain <duration>', 'the pause between deregistering and terminating (default: 0s)')
    .option('--cleanup-timeout <duration>', 'how long to keep trying for each resource (default: 10m)');
}

export function jsonFlag(command: Command): void {
  command.option('--json', 'print the result, or the error, as JSON on standard output');
}

export function waitFlags(command: Command): void {
  jsonFlag(command.option('--no-wait', 'print the workflow ID and return'));
}

export function port(text: string): number {
  const number = /^\d{1,5}$/.test(text) ? Number(text) : 0;
  if (number < 1 || number > 65535) throw new InvalidArgumentError('A port is a number from 1 to 65535.');
  return number;
}

function add(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function addTargetGroup(value: string, earlier: FileFlags['targetGroup'] = []): FileFlags['targetGroup'] {
  const [arn, portText] = splitPair(value);
  return [...earlier, portText === undefined ? { arn } : { arn, port: port(portText) }];
}

function addSecurityGroup(value: string, earlier: FileFlags['securityGroup']): FileFlags['securityGroup'] {
  const [role, id] = splitPair(value);
  if (!id) throw new InvalidArgumentError('Write it as controlplane=sg-..., node=sg-... or lb=sg-...');
  return { ...earlier, [role]: id };
}

function splitPair(text: string): [string, string?] {
  const at = text.indexOf('=');
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}
