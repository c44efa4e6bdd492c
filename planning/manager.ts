import type { ClusterLedger } from '../model/cluster.js';
import { type InstanceView, isEnding } from '../model/instance.js';
import { sha256 } from './digest.js';

// A cluster's manager is the Temporal namespace that its instances' tags name. Records are no help: each namespace has its own.

/** A namespace as tags name it. Only the digest counts, since a tag may have no room for the whole name. */
export function managerOf(namespace: string): string {
  return `${sha256(namespace).slice(0, 8)}:${namespace.replace(/[^\w.-]/g, '_')}`;
}

/** Absent on a copy, and on an instance from before 0.4.0. */
function managerIn({ facts, member }: InstanceView): string | undefined {
  return (facts ?? member)?.manager;
}

function isManagedBy(manager: string, instance: InstanceView): boolean {
  return managerIn(instance)?.split(':')[0] === manager.split(':')[0];
}

/** The name of the namespace that manages one of these instances, if that is not `own`. */
export function otherManagerOf(own: string, instances: InstanceView[]): string | undefined {
  const anothers = instances.find((instance) => managerIn(instance) && !isManagedBy(own, instance));
  return anothers && managerIn(anothers)?.split(':')[1];
}

/**
 * The other namespace that manages a cluster, if any. A deleted cluster's name is free, but not for the namespace that
 * lost the cluster, whose healing would bring it back. That goes by the instances on its record, or by what its watch last saw.
 */
export function otherManagerOfCluster(
  own: string,
  instances: InstanceView[],
  { seen }: ClusterLedger,
  recorded: InstanceView[] = [],
): string | undefined {
  const live = instances.filter((instance) => !isEnding(instance));
  const former = otherManagerOf(own, recorded) ?? seen?.managedBy;
  return otherManagerOf(own, live) ?? (live.some((instance) => isManagedBy(own, instance)) ? undefined : former);
}

/** The live machines and members whose tags do not name `own`. */
export function unclaimedIn(own: string, instances: InstanceView[]): InstanceView[] {
  return instances.filter((one) => (one.facts ?? one.member) && !isEnding(one) && !isManagedBy(own, one));
}

export const FORGET_IT = 'To forget it here and leave AWS alone, run `millwright release` for the whole cluster.';

const TAKE_IT = 'To move it here, apply or restore it with takeOver (--take-over). Another cluster needs another name.';

export function managedMessage(subject: string, namespace: string): string {
  return `${subject} is managed by the Temporal namespace ${namespace}.`;
}

export function managedRefusal(cluster: string, namespace: string, isOnRecord: boolean): string {
  return `${managedMessage(`Cluster ${cluster}`, namespace)} Send the request there. ${isOnRecord ? FORGET_IT : TAKE_IT}`;
}
