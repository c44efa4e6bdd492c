import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { milliseconds } from '../contract/core/duration.js';
import { namesOf } from '../contract/core/lists.js';
import type { HookMachine } from '../contract/schemas/results.js';
import { type Adapter, forAll, NotYet, persist } from './adapter.js';
import { describeError, hasCode, statusOf, unlessMissing } from './api.js';
import {
  controllerOf,
  drainDeadlineOf,
  fateOf,
  hasComeBack,
  healthOf,
  isDue,
  lossesOf,
  type NodeHealth,
  type PodFate,
} from './drain-rules.js';
import { BEGAN, changeNode, markDetaching, markDoomed, markLeaving } from './node-marks.js';
import { isReady, isUp, nameOf, readinessOf } from './nodes.js';
import { readView } from './view.js';
import { findDetachingVolume } from './volumes.js';

/** How often the engine is asked whether the instance of a Node that is not Ready still runs. */
const ASK_ENGINE_EVERY_MS = 15_000;

/** A drain that is called at or after its deadline still gets the time to cordon and to evict. */
const ONE_TRY_MS = 10_000;
/** This close to a deadline, another round would end too late. */
const LAST_ROUND_MS = 2000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

type IsDaemon = (pod: V1Pod) => Promise<boolean>;

/** Drains machines that all have a deadline. It returns at the last of those, even if the API does not answer. */
export async function drainByDeadline(adapter: Adapter, machines: HookMachine[]): Promise<void> {
  if (machines.length === 0) return;
  const leftMs = Math.max(ONE_TRY_MS, ...machines.map((machine) => drainDeadlineOf(machine) - Date.now()));
  const ended = new AbortController();
  const signal = AbortSignal.any([adapter.signal, ended.signal]);
  const timeUp = sleep(Math.min(leftMs, LONGEST_TIMER_MS), undefined, { signal }).then(() =>
    adapter.log(`The drain of ${namesOf(machines)} has been cut short by its deadline.`),
  );
  await Promise.race([drain({ ...adapter, signal }, machines), timeUp]).finally(() => ended.abort());
}

/** Cordons the machines' Nodes, and returns once their pods and volumes have gone. */
export async function drain(adapter: Adapter, machines: HookMachine[]): Promise<void> {
  if (machines.length === 0) return;
  const [isDaemon, said] = [daemonFinder(adapter), new Set<string>()];
  const drains = new Map(machines.map(({ instanceId }) => [instanceId, new NodeDrain(adapter, isDaemon, said)]));
  let [askedAt, hasSickNode] = [0, false];
  await persist(adapter, async () => {
    const asksEngine = hasSickNode && Date.now() - askedAt > ASK_ENGINE_EVERY_MS;
    if (asksEngine) askedAt = Date.now();
    const left = machines.filter(({ instanceId }) => drains.has(instanceId));
    const { hosts } = await readView(adapter, left, { asksEngine });
    const joined = hosts.flatMap(({ machine, node }) => (node ? [{ machine, node }] : []));
    hasSickNode = joined.some(({ node }) => !isReady(node));

    // Every node is cordoned before any is drained, or a pod could move to a node that is about to go.
    await forAll(adapter, joined, async (host) => {
      const { deadline } = host.machine;
      host.node = await changeNode(adapter.api, host.node, deadline ? markDoomed(deadline) : markLeaving);
    });
    const obstacles = await forAll(adapter, joined, async ({ machine, node }) => {
      const obstacle = await drains.get(machine.instanceId)?.advance(machine, node);
      if (!obstacle) drains.delete(machine.instanceId);
      return obstacle && `${machine.name}: ${obstacle}`;
    });
    const obstacle = obstacles.find(Boolean);
    if (obstacle) throw new NotYet(obstacle);
  });
}

/** A live DaemonSet would put its pod straight back. Each DaemonSet is read once in a hook. */
function daemonFinder({ api }: Adapter): IsDaemon {
  const known = new Map<string, Promise<unknown>>();
  return async (pod) => {
    const { kind, name = '' } = controllerOf(pod) ?? {};
    if (kind !== 'DaemonSet') return false;
    const namespace = pod.metadata?.namespace ?? '';
    const key = `${namespace}/${name}`;
    if (!known.has(key)) known.set(key, api.apps.readNamespacedDaemonSet({ name, namespace }).catch(unlessMissing));
    try {
      return (await known.get(key)) !== undefined;
    } catch (error) {
      known.delete(key);
      throw error;
    }
  };
}

/** The drain of one Node, and what it remembers from round to round. */
class NodeDrain {
  /** The pods that this drain has set out to remove. */
  private followed?: V1Pod[];
  private unknownSince?: number;

  constructor(
    private readonly adapter: Adapter,
    private readonly isDaemon: IsDaemon,
    /** What any drain of this hook has logged. */
    private readonly said: Set<string>,
  ) {}

  /** One round of evictions. Returns what the drain is waiting for, if anything. */
  async advance(machine: HookMachine, node: V1Node): Promise<string | undefined> {
    const { api } = this.adapter;
    const health = isUp(machine) ? this.noteHealth(node) : 'silent';
    const fates = await this.sortPods(node, health);
    const podsThat = (...wanted: PodFate[]): V1Pod[] =>
      [...fates].filter(([, fate]) => wanted.includes(fate)).map(([pod]) => pod);

    await forAll(this.adapter, podsThat('finished'), (pod) => this.evict(pod));
    const going = podsThat('evict', 'await');
    const refusals = await forAll(this.adapter, going, async (pod) => {
      const mustGo = isDue(pod, drainDeadlineOf(machine), Date.now());
      const refusal = mustGo || fates.get(pod) === 'evict' ? await this.evict(pod, lossesOf(pod)) : undefined;
      return refusal && mustGo && (await this.deletePod(pod, machine)) ? undefined : refusal;
    });
    // A budget protects nothing on an instance that has stopped.
    if (!isUp(machine)) return undefined;

    const doubt = health === 'doubtful' ? ", or for the Node's status to settle" : '';
    const obstacle = refusals.find(Boolean) ?? (going[0] && `waiting for pod ${fullNameOf(going[0])} to stop${doubt}`);
    if (obstacle && !this.hasTimedOut(machine, node, 'nodeDrain')) return obstacle;
    for (const pod of going) this.say(`Pod ${fullNameOf(pod)} ends with ${machine.name}`, lossesOf(pod));

    const volume =
      health !== 'silent' && (await findDetachingVolume(api, node, podsThat('stay', 'stuck').concat(going)));
    if (!volume || this.hasTimedOut(machine, await changeNode(api, node, markDetaching), 'volumeDetach'))
      return undefined;
    return `waiting for volume ${volume} to detach`;
  }

  private noteHealth(node: V1Node): NodeHealth {
    const now = Date.now();
    this.unknownSince = readinessOf(node) === 'Unknown' ? (this.unknownSince ?? now) : undefined;
    return healthOf(node, now, { unknownSince: this.unknownSince, outageAt: this.adapter.outageAt });
  }

  private async sortPods(node: V1Node, health: NodeHealth): Promise<Map<V1Pod, PodFate>> {
    const fieldSelector = `spec.nodeName=${nameOf(node)}`;
    const { items: pods } = await this.adapter.api.core.listPodForAllNamespaces({ fieldSelector });
    const followed = (this.followed ??= pods);
    const fates = new Map<V1Pod, PodFate>();
    for (const pod of pods) {
      const fate = (await this.isDaemon(pod)) ? 'stay' : fateOf(pod, health, Date.now());
      const isBack = fate !== 'stay' && hasComeBack(pod, followed);
      if (isBack) this.say(`Pod ${fullNameOf(pod)} came to ${nameOf(node)} in spite of the cordon, and ends with it`);
      else if (!followed.some(({ metadata }) => metadata?.uid === pod.metadata?.uid)) followed.push(pod);
      fates.set(pod, isBack ? 'stay' : fate);
    }
    return fates;
  }

  /** Evicts the pod. Returns the reason if a disruption budget or a webhook forbids that for now. */
  private async evict(pod: V1Pod, losses: string[] = []): Promise<string | undefined> {
    const { name = '', namespace = '', uid, deletionTimestamp } = pod.metadata ?? {};
    if (deletionTimestamp) return undefined;
    try {
      // The uid protects a StatefulSet's next pod, which has the same name and may already run elsewhere.
      const body = { metadata: { name, namespace }, deleteOptions: { preconditions: { uid } } };
      await this.adapter.api.core.createNamespacedPodEviction({ name, namespace, body });
    } catch (error) {
      if (hasCode(error, 404, 409)) return undefined;
      if (!hasCode(error, 400, 403, 422, 429, 500)) throw error;
      return `pod ${fullNameOf(pod)} cannot be evicted: ${statusOf(error).details?.causes?.[0]?.message ?? describeError(error)}`;
    }
    if (losses.length > 0) this.say(`Evicted pod ${fullNameOf(pod)}`, losses);
    return undefined;
  }

  /** Deletes the pod, which no budget can forbid and which leaves it its grace period. Returns whether that is allowed. */
  private async deletePod(pod: V1Pod, machine: HookMachine): Promise<boolean> {
    const { name = '', namespace = '', uid } = pod.metadata ?? {};
    try {
      await this.adapter.api.core.deleteNamespacedPod({ name, namespace, body: { preconditions: { uid } } });
    } catch (error) {
      if (hasCode(error, 404, 409)) return true;
      if (!hasCode(error, 403)) throw error;
      this.say('The adapter may not delete pods, so one that cannot be evicted by its deadline ends with its instance');
      return false;
    }
    this.say(`Deleted pod ${fullNameOf(pod)}, which could not be evicted before ${machine.name} ends`, lossesOf(pod));
    return true;
  }

  private hasTimedOut(machine: HookMachine, { metadata }: V1Node, wait: keyof typeof BEGAN): boolean {
    if (Date.now() >= drainDeadlineOf(machine) - LAST_ROUND_MS) return true;
    const { name, timeouts } = machine;
    const timeout = timeouts?.[wait];
    const began = Date.parse(metadata?.annotations?.[BEGAN[wait]] ?? '');
    const isOver = timeout !== undefined && Date.now() - began >= milliseconds(timeout);
    if (isOver) this.say(`${name} is waited for no longer, since its ${wait} timeout of ${timeout} has passed`);
    return isOver;
  }

  private say(event: string, losses: string[] = []): void {
    if (!this.said.has(event)) this.adapter.log(`${event}${losses.length > 0 ? `: ${losses.join(', and ')}` : ''}.`);
    this.said.add(event);
  }
}

function fullNameOf({ metadata }: V1Pod): string {
  return `${metadata?.namespace ?? ''}/${metadata?.name ?? ''}`;
}
