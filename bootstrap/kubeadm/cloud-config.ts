import type { File, KubeadmSpec } from './canonical.js';
import { REPORT_EARLY_EXIT, reporting } from './outcome.js';
import { PARTITION_CODES } from './schema.js';
import { toYaml } from './yaml.js';

/** cloud-init's names for fields of users and disks, where they are not the spec's. */
const NAMES: Record<string, string> = {
  homeDir: 'homedir',
  lockPassword: 'lock_passwd',
  primaryGroup: 'primary_group',
  sshAuthorizedKeys: 'ssh_authorized_keys',
  tableType: 'table_type',
  replaceFS: 'replace_fs',
  extraOpts: 'extra_opts',
};

/** cloud-init runs `runcmd` as one script, which goes on after a command has failed. */
export function cloudConfigOf(spec: KubeadmSpec, files: File[], kubeadm: string): string {
  const { preKubeadmCommands = [], postKubeadmCommands = [], diskSetup } = spec;
  const disks = diskSetup?.partitions?.map(({ device, diskLayout, ...disk }) => {
    const shares = diskLayout?.map(({ percentage, partitionType: type }) =>
      type ? [percentage, PARTITION_CODES[type] ?? type] : percentage,
    );
    return [device, renamed({ ...disk, layout: shares ?? disk.layout ?? false })] as const;
  });
  const config = {
    write_files: files.map(({ path, content, ...options }) => ({ path, ...options, content })),
    bootcmd: spec.bootCommands,
    runcmd: [REPORT_EARLY_EXIT, ...preKubeadmCommands, reporting(kubeadm), ...postKubeadmCommands],
    users: spec.users?.map(renamed),
    ntp: spec.ntp,
    disk_setup: disks && Object.fromEntries(disks),
    fs_setup: diskSetup?.filesystems?.map(renamed),
    mounts: spec.mounts,
  };
  return `## template: jinja\n#cloud-config\n${toYaml(config, true)}`;
}

function renamed(fields: object): object {
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [NAMES[key] ?? key, value]));
}
