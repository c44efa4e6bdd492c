import type { V1Node, V1OwnerReference, V1Pod } from '@kubernetes/client-node';
import type { HookMachine } from '../contract/schemas/results.js';
import { isMaster, isReady, readinessOf } from './nodes.js';

// What a drain does with each pod, and when it believes that a Node is down.

/** Cluster API's label, whose value is `skip` or `wait-completed`. */
const DRAIN_LABEL = 'cluster.x-k8s.io/drain';

/** Every Node turns Unknown while the API is cut off. A live kubelet reports again well within this time. */
const SETTLE_MS = 45_000;

/**
 * `doubtful`: the Node's status may only show an outage of the API. `failing`: its kubelet says that it is not Ready.
 * `silent`: its kubelet has stopped reporting to an API that it could reach.
 */
export type NodeHealth = 'ready' | 'doubtful' | 'failing' | 'silent';

/** `unknownSince` is the first of this drain's readings in a row that found the Node Unknown. */
export function healthOf(node: V1Node, now: number, { unknownSince = now, outageAt = -Infinity }): NodeHealth {
  if (now - outageAt < SETTLE_MS) return 'doubtful';
  if (readinessOf(node) === 'Unknown') return now - unknownSince < SETTLE_MS ? 'doubtful' : 'silent';
  return isReady(node) ? 'ready' : 'failing';
}

/** `stay` and `finished` hold nothing up. `stuck` has been told to stop, and its kubelet will never confirm that. */
export type PodFate = 'stay' | 'finished' | 'stuck' | 'evict' | 'await';

/** The fate of a pod that no live DaemonSet owns. */
export function fateOf(pod: V1Pod, health: NodeHealth, now: number): PodFate {
  const { annotations, labels, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata ?? {};
  const label = labels?.[DRAIN_LABEL]?.toLowerCase().replace('-', '');
  if (annotations?.['kubernetes.io/config.mirror'] || label === 'skip') return 'stay';
  const hasStopped = pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed';
  // The kubelet removes a stopped pod by setting its grace period to 0. If its instance ends first, the pod's name stays taken.
  if (hasStopped && !deletionGracePeriodSeconds) return 'finished';
  // A deletionTimestamp is the end of the grace period.
  if (deletionTimestamp)
    return health === 'silent' || (health === 'failing' && deletionTimestamp.getTime() < now) ? 'stuck' : 'await';
  if (label === 'waitcompleted' && health !== 'silent') return 'await';
  // An outage also marks healthy pods as not Ready, and a budget may let such a pod go.
  return health === 'doubtful' && pod.status?.phase === 'Running' && !isReady(pod) ? 'await' : 'evict';
}

/** A master must still have the time to leave etcd. */
const LEAVING_ETCD_MS = 30_000;

/** When the machine's drain must have ended. */
export function drainDeadlineOf(machine: HookMachine): number {
  return machine.deadline ? Date.parse(machine.deadline) - (isMaster(machine) ? LEAVING_ETCD_MS : 0) : Infinity;
}

/** Longer than one round of a drain in a large cluster. */
const ROUND_MS = 10_000;

/** Whether the pod must be told to stop now, if it is to have its grace period before the deadline. */
export function isDue({ spec }: V1Pod, deadline: number, now: number): boolean {
  return now >= deadline - (spec?.terminationGracePeriodSeconds ?? 30) * 1000 - ROUND_MS;
}

export function controllerOf({ metadata }: V1Pod): V1OwnerReference | undefined {
  return metadata?.ownerReferences?.find(({ controller }) => controller);
}

/** Whether the pod came in spite of the cordon, so that evicting it would only bring another. */
export function hasComeBack(pod: V1Pod, earlier: V1Pod[]): boolean {
  if (earlier.some(({ metadata }) => metadata?.uid === pod.metadata?.uid)) return false;
  const toleratesCordon = (pod.spec?.tolerations ?? []).some(
    ({ key, operator, effect }) =>
      (key ? key === 'node.kubernetes.io/unschedulable' : operator === 'Exists') &&
      (!effect || effect === 'NoSchedule'),
  );
  // A controller that sets `nodeName` needs no toleration.
  const controller = controllerOf(pod)?.uid;
  return toleratesCordon || (controller !== undefined && earlier.some((one) => controllerOf(one)?.uid === controller));
}

/** What is lost for good with the pod. */
export function lossesOf(pod: V1Pod): string[] {
  const scratch = (pod.spec?.volumes ?? []).filter(({ emptyDir }) => emptyDir).map(({ name }) => name);
  return [
    ...(controllerOf(pod) ? [] : ['it has no controller, so nothing will make it again']),
    ...(scratch.length > 0 ? [`the data in its emptyDir ${scratch.join(', ')} is lost`] : []),
  ];
}
