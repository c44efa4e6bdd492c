import { compareVersions, versionNumbers } from '../contract/spec.js';
import { describeMember, type EtcdMember } from './etcd-rules.js';

// Which etcd a new master may bring. etcd goes up one minor at a time, from a recent patch, and never down.

/** Newest first. `since` is the first Kubernetes whose kubeadm installs it, and `from` the oldest etcd that may go to it. */
const RELEASES = [
  { etcd: '3.7', since: '1.37', from: '3.6.11' },
  // From an older 3.5, the upgrade can bring back removed members, or turn voters into learners.
  { etcd: '3.6', since: '1.34', from: '3.5.26' },
  { etcd: '3.5', since: '1.22', from: '3.4.0' },
];

/** A later kubeadm may install an etcd that is not listed above. */
const NEWEST_KNOWN_KUBERNETES = '1.37';

const minorOf = (version: string): number => versionNumbers(version)[1];

function etcdOf(kubernetesVersion: string, pinnedTag?: string): string | undefined {
  return pinnedTag ?? RELEASES.find(({ since }) => compareVersions(kubernetesVersion, since) >= 0)?.etcd;
}

/** Whether a master of this Kubernetes version would run an etcd that cannot read the data of `etcdVersion`. */
export function isEtcdOlder(kubernetesVersion: string, pinnedTag: string | undefined, etcdVersion: string): boolean {
  const [major, minor] = versionNumbers(etcdOf(kubernetesVersion, pinnedTag) ?? '');
  const isCertain = pinnedTag !== undefined || minorOf(kubernetesVersion) <= minorOf(NEWEST_KNOWN_KUBERNETES);
  return isCertain && major === 3 && minor < minorOf(etcdVersion);
}

/** Why a master of this Kubernetes version must not join. `pinnedTag` is kubeadm's `etcd.local.imageTag`. */
export function obstacleToVersion(
  members: EtcdMember[],
  kubernetesVersion: string,
  pinnedTag?: string,
): string | undefined {
  const coming = etcdOf(kubernetesVersion, pinnedTag);
  // The oldest member sets the version that the whole of etcd speaks.
  const [oldest] = members
    .flatMap((member) => (member.version ? { ...member, version: member.version } : []))
    .sort((a, b) => compareVersions(a.version, b.version));
  if (!coming || versionNumbers(coming)[0] !== 3 || !oldest) return undefined;

  const facts = `a master of ${kubernetesVersion} would run etcd 3.${minorOf(coming)}, and ${describeMember(oldest)} runs ${oldest.version}`;
  const pin = (version: string): string => `set etcd.local.imageTag to ${version}-0 in the kubeadm-config ConfigMap`;
  const step = minorOf(coming) - minorOf(oldest.version);
  if (isEtcdOlder(kubernetesVersion, pinnedTag, oldest.version))
    return `${facts}. etcd cannot go back: ${pin(oldest.version)}`;
  if (step <= 0) return undefined;

  const needed = RELEASES.filter(({ etcd }) => minorOf(etcd) > minorOf(oldest.version))
    .filter(({ etcd, from }) => minorOf(etcd) <= minorOf(coming) && compareVersions(oldest.version, from) < 0)
    .at(-1)?.from;
  if (needed)
    return `${facts}. etcd must be at ${needed} or later first: ${pin(needed)}, roll the masters, and then take that out`;
  return step > 1 ? `${facts}. etcd goes up one minor at a time` : undefined;
}
