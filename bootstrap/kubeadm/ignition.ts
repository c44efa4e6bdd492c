import { normalize } from 'node:path/posix';
import type { File, KubeadmSpec } from './canonical.js';
import { EXIT_IF_FAILED, REPORT_EARLY_EXIT, reporting } from './outcome.js';
import { deviceLabelled, parseAdditionalConfig } from './rules.js';
import type { AdditionalConfig } from './schema.js';

/** Users' commands and drop-ins name this file, the script and the unit, so all three are as Cluster API has them. */
export const IGNITION_CONFIGURATION_PATH = '/etc/kubeadm.yml';
const SCRIPT_PATH = '/etc/kubeadm.sh';

/** The first version whose pointer can name a proxy. */
const VERSION = '3.1.0';

const AT_BOOT = '[Install]\nWantedBy=multi-user.target\n';

const KUBEADM_UNIT = `[Unit]
Description=Run kubeadm once
ConditionPathExists=${IGNITION_CONFIGURATION_PATH}
After=network.target
[Service]
Type=oneshot
ExecStart=/bin/bash ${SCRIPT_PATH}
StandardOutput=journal+console
${AT_BOOT}`;

type Unit = NonNullable<NonNullable<AdditionalConfig['systemd']>['units']>[number];
type AdditionalFile = NonNullable<NonNullable<AdditionalConfig['storage']>['files']>[number];

interface IgnitionFile extends Pick<AdditionalFile, 'path' | 'mode' | 'overwrite' | 'user' | 'group'> {
  contents?: object;
  append?: object[];
}

export function ignitionConfigOf(spec: KubeadmSpec, files: File[], kubeadm: string): string {
  const additional = parseAdditionalConfig(spec) as AdditionalConfig;
  const { partitions, filesystems } = spec.diskSetup ?? {};
  const script = { path: SCRIPT_PATH, permissions: '0700', content: scriptOf(spec, kubeadm) };
  const units = [
    { name: 'kubeadm.service', enabled: true, contents: KUBEADM_UNIT },
    ...(spec.ntp?.enabled ? [{ name: 'ntpd.service', enabled: true }] : []),
    ...(spec.mounts ?? []).map((mount) => mountUnit(mount, spec)),
    ...(additional.systemd?.units ?? []),
  ];
  const users = spec.users?.map(({ name, gecos, groups, homeDir, shell, passwd, primaryGroup, sshAuthorizedKeys }) => ({
    ...{ name, gecos, homeDir, shell, primaryGroup, sshAuthorizedKeys },
    groups: groups?.match(/[^\s,]+/g) ?? undefined,
    passwordHash: passwd,
  }));
  const storage = {
    disks: partitions?.map(({ device, overwrite, layout }) => ({
      device,
      wipeTable: overwrite,
      partitions: layout ? [{ number: 1 }] : undefined,
    })),
    filesystems: filesystems?.map(({ device, filesystem, label, overwrite, extraOpts }) => ({
      ...{ device, label },
      format: filesystem,
      wipeFilesystem: overwrite,
      options: extraOpts,
    })),
    files: mergedFiles([
      ...[...settingsFiles(spec), ...files, script].map(fromSpec),
      ...(additional.storage?.files ?? []).map(fromAdditionalConfig),
    ]),
  };
  const config = {
    ignition: { version: VERSION },
    passwd: users && { users },
    storage,
    systemd: { units: mergedUnits(units) },
  };
  return `${JSON.stringify(config, undefined, 2)}\n`;
}

function scriptOf({ preKubeadmCommands = [], postKubeadmCommands = [] }: KubeadmSpec, kubeadm: string): string {
  return [
    '#!/bin/bash\nset -e',
    REPORT_EARLY_EXIT,
    ...preKubeadmCommands,
    reporting(kubeadm),
    EXIT_IF_FAILED,
    `mv ${IGNITION_CONFIGURATION_PATH} /tmp/`,
    ...postKubeadmCommands,
    '',
  ].join('\n');
}

/** The files for what cloud-init has settings for, and Ignition has none. */
function settingsFiles({ users = [], ntp }: KubeadmSpec): File[] {
  const files = users.flatMap(({ name, sudo }) =>
    // sudo skips a file that has a dot in its name.
    sudo
      ? { path: `/etc/sudoers.d/${name.replaceAll('.', '%')}`, permissions: '0440', content: `${name} ${sudo}\n` }
      : [],
  );
  const unlocked = users.filter(({ lockPassword }) => lockPassword === false).map(({ name }) => name);
  if (unlocked.length > 0) {
    const content = `Match User ${unlocked.join()}\n  PasswordAuthentication yes\n`;
    files.push({ path: '/etc/ssh/sshd_config.d/passwords.conf', permissions: '0600', content });
  }
  if (ntp?.enabled && ntp.servers) {
    const access = ['default kod limited nomodify nopeer noquery notrap', '127.0.0.1', '::1'];
    const lines = [...ntp.servers.map((server) => `server ${server}\n`), ...access.map((rule) => `restrict ${rule}\n`)];
    files.push({ path: '/etc/ntp.conf', permissions: '0644', content: lines.join('') });
  }
  return files;
}

function mountUnit([label, folder = '', ...options]: string[], spec: KubeadmSpec): Unit {
  const path = normalize(folder).replace(/^\/|\/$/g, '');
  // systemd refuses a mount whose unit is not named as `systemd-escape` would name it.
  const name = path.replace(/^\.|[^\w.:/]/gu, (odd) => Buffer.from(odd).toString('hex').replace(/../g, '\\x$&'));
  const mount = `[Mount]\nWhat=${deviceLabelled(label, spec) ?? ''}\nWhere=/${path}\nOptions=${options.join()}\n`;
  return { name: `${name.replaceAll('/', '-')}.mount`, enabled: true, contents: mount + AT_BOOT };
}

function fromSpec({ path, owner = '', permissions = '0644', append, content = '', encoding }: File): IgnitionFile {
  const [user, group] = owner.split(':').map((part) => {
    const name = part.trim();
    return /^\d+$/.test(name) ? { id: Number(name) } : name ? { name } : undefined;
  });
  const source = dataUrl(Buffer.from(content, encoding ? 'base64' : 'utf8'));
  return { path, mode: parseInt(permissions, 8), user, group, ...writing({ source }, append) };
}

function fromAdditionalConfig({ filesystem, append, contents = {}, ...file }: AdditionalFile): IgnitionFile {
  const { inline = '', remote } = contents;
  const hash = remote?.verification?.hash;
  const verification = hash && { hash: `${hash.function}-${hash.sum}` };
  const source = remote?.url ?? dataUrl(Buffer.from(inline));
  return { ...writing({ source, compression: remote?.compression, verification }, append), ...file };
}

function writing(resource: object, appends: boolean | undefined): Partial<IgnitionFile> {
  return appends ? { append: [resource] } : { overwrite: true, contents: resource };
}

function dataUrl(bytes: Buffer): string {
  return `data:;base64,${bytes.toString('base64')}`;
}

/** Ignition 3 takes each path once. A later file replaces an earlier one, or is appended to it. */
function mergedFiles(files: IgnitionFile[]): IgnitionFile[] {
  const byPath = new Map<string, IgnitionFile>();
  for (const file of files) {
    const path = normalize(file.path);
    const earlier = file.append && byPath.get(path);
    byPath.set(
      path,
      earlier ? { ...earlier, append: [earlier.append ?? [], file.append ?? []].flat() } : { ...file, path },
    );
  }
  return [...byPath.values()];
}

/** Ignition 3 takes each unit once. A later unit's fields win, and its drop-ins are added. */
function mergedUnits(units: Unit[]): Unit[] {
  const byName = new Map<string, Unit>();
  for (const { enable, ...unit } of units) {
    const earlier = byName.get(unit.name);
    const dropins = [earlier?.dropins ?? [], unit.dropins ?? []].flat().map((dropin) => [dropin.name, dropin] as const);
    byName.set(unit.name, {
      ...earlier,
      ...(enable && { enabled: true }),
      ...unit,
      dropins: [...new Map(dropins).values()],
    });
  }
  return [...byName.values()];
}
