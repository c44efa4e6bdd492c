import { namesOf } from '../contract/core/lists.js';
import type { Desired } from '../contract/schemas/requests.js';
import type { Change } from '../contract/schemas/results.js';
import { type ClusterStatus, oldestMinor } from './joins.js';

// What a plan says besides its changes.

/** Names what the cluster has and the request does not, and what the files ask for and the engine does not make. */
export function omissionsOf({ prune, unread = [] }: Desired, unnamed: Change[]): string[] {
  const leftOver = (['machine', 'pool'] as const).flatMap((kind) => {
    const ofKind = unnamed.filter((change) => change.kind === kind);
    const [subject, them] = ofKind.length === 1 ? [`1 ${kind} is`, 'it'] : [`${ofKind.length} ${kind}s are`, 'them'];
    const advice = `The request does not name ${them}, and prune (--prune) would delete ${them}`;
    return ofKind.length > 0 && !prune ? `${subject} left over: ${namesOf(ofKind, 20)}. ${advice}` : [];
  });
  return [...leftOver, ...unread];
}

export function unreadRefusals({ prune, unread: [first] = [] }: Desired): string[] {
  const wayOut = 'Mend that or take it out of the files, or else delete what is left over by name.';
  return prune && first ? [`Nothing is pruned while the files are only partly understood (${first}). ${wayOut}`] : [];
}

export function controlPlaneAdvice(
  { cluster, machines = [], pools = [] }: Desired,
  changes: Change[],
  { masters }: ClusterStatus,
): string[] {
  const does = (action: Change['action'], name: string): boolean =>
    changes.some((change) => change.kind === 'machine' && change.name === name && change.action === action);
  const named = machines
    .filter(({ role }) => role === 'control-plane')
    .map(({ name, kubernetesVersion }) => ({ name, version: kubernetesVersion }));
  const others = masters.filter(({ name }) => !does('delete', name) && !machines.some((one) => one.name === name));
  const after = [...named, ...others];
  const [only] = masters.length === 1 ? masters : [];
  const minor = oldestMinor(after) ?? 0;

  const advice = pools
    .filter(({ kubernetesVersion: version }) => (oldestMinor([{ version }]) ?? minor) < minor)
    .map(
      ({ name, kubernetesVersion = '' }) =>
        `pool ${name} stays on ${kubernetesVersion}, an older minor version than the control plane's 1.${minor}. ` +
        'kubeadm may refuse to join its new members, so upgrade it next',
    );
  if (named.length > 0 && after.length % 2 === 0)
    advice.push(
      `the control plane has an even number of machines, ${after.length}, and survives no more losses than with ${after.length - 1}`,
    );
  if (only && does('replace', only.name) && !cluster.snapshots)
    advice.push(
      `${only.name} is the only control-plane machine. Save etcd before it is replaced, as cluster.snapshots does for kubeadm`,
    );
  return advice;
}
