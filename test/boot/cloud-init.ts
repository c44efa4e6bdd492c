import type { Guest } from './guest.js';

export const INSTANCE_ID = 'i-0123456789abcdef0';
export const INSTANCE_FOLDER = `/var/lib/cloud/instances/${INSTANCE_ID}`;

/** Debian's own settings stay, less what needs a disk, a network or an SSH server. */
const SETTINGS = {
  datasource_list: ['NoCloud'],
  network: { config: 'disabled' },
  growpart: { mode: 'off' },
  resize_rootfs: false,
  locale: false,
  ssh_genkeytypes: [],
  ssh: { emit_keys_to_console: false },
  no_ssh_fingerprints: true,
};

/** EC2 always gives a launch index, and with one cloud-init works on a copy of the user data. */
const META_DATA = { 'instance-id': INSTANCE_ID, 'local-hostname': 'ip-10-0-0-7', 'launch-index': 0 };

/** The EC2 datasource drops its pickled state on every boot, and reads the user data again. */
const BOOT = `
  rm -f /var/lib/cloud/instance/obj.pkl
  cloud-init init --local
  cloud-init init
  cloud-init modules --mode=config
  cloud-init modules --mode=final
  cloud-init status --long
`;

export interface Boot {
  /** What `cloud-init status` says: `done` or `error`. */
  status: string | undefined;
  /** The console, and cloud-init's own log of every boot so far. */
  log: string;
}

export function seedUserData(guest: Guest, userData: Buffer): void {
  guest.write('/etc/cloud/cloud.cfg.d/99_test.cfg', JSON.stringify(SETTINGS));
  guest.write('/var/lib/cloud/seed/nocloud/meta-data', JSON.stringify(META_DATA));
  guest.write('/var/lib/cloud/seed/nocloud/user-data', userData);
}

/** Runs cloud-init's four stages in the order of its systemd units. */
export async function bootCloudInit(guest: Guest, metadataEndpoint: string, environment = {}): Promise<Boot> {
  const { output } = await guest.run(BOOT, { ...environment, AWS_EC2_METADATA_SERVICE_ENDPOINT: metadataEndpoint });
  return { status: /^status: (.+)$/m.exec(output)?.[1], log: output + (guest.read('/var/log/cloud-init.log') ?? '') };
}
