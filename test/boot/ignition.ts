import type { Guest, Run } from './guest.js';

/** Debian builds Ignition to relabel files for SELinux, which the guest does not have. */
const BOOT = `
  set -e
  mkdir -p /etc/selinux
  echo SELINUXTYPE=none > /etc/selinux/config
  ln -sf /bin/true /usr/local/bin/setfiles
  ignition -platform file -stage fetch -root / -log-to-stdout
  ignition -platform file -stage files -root / -log-to-stdout
`;

/** Runs the stages of Ignition that need no disk: it fetches the config, then makes its users, files and units. */
export function bootIgnition(guest: Guest, userData: Buffer): Promise<Run> {
  guest.write('/user-data.ign', userData);
  return guest.run(BOOT, { IGNITION_CONFIG_FILE: '/user-data.ign' });
}
