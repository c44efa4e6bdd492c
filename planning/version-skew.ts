import { versionNumbers } from '../contract/versions.js';
import type { Launcher, Standing } from './arrivals.js';

/** Where launches would break Kubernetes' version skew policy. A machine with no version on record is not judged. */
export function skewRefusals(launches: Launcher[], { masters }: Standing): string[] {
  const newMasters = launches.filter(({ role }) => role === 'control-plane');
  const untouched = masters.filter(({ name }) => !launches.some((launch) => launch.name === name));
  const before = oldestMinor(masters);
  const after = oldestMinor([...newMasters, ...untouched]);

  return launches.flatMap(({ kind, name, role, version }) => {
    const minor = oldestMinor([{ version }]);
    const wanted = `${kind === 'pool' ? 'Pool' : 'Machine'} ${name} would run Kubernetes ${version ?? ''}`;
    if (minor === undefined) return [];
    if (role === 'node')
      return after !== undefined && minor > after
        ? `${wanted}, which is newer than the control plane's 1.${after}. Upgrade the masters first.`
        : [];
    if (before === undefined) return [];
    if (minor > before + 1)
      return `${wanted}, which skips a minor version from 1.${before}. Upgrade one minor at a time: every master to 1.${before + 1} first.`;
    // While one master still has the old version, the upgrade is unfinished and can be taken back.
    return minor < before
      ? `${wanted}, but every master is on 1.${before} or later, and a finished upgrade cannot be taken back a minor version. Stay on 1.${before}, or restore a snapshot into a new cluster.`
      : [];
  });
}

export function oldestMinor(machines: { version?: string }[]): number | undefined {
  const minors = machines.flatMap(({ version }) => (version ? versionNumbers(version)[1] : []));
  return minors.length > 0 ? Math.min(...minors) : undefined;
}
