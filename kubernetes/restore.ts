import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Lease, V1Node } from '@kubernetes/client-node';
import { hasEnded } from '../contract/core/ec2.js';
import { namesOf } from '../contract/core/lists.js';
import type { Machine } from '../contract/schemas/results.js';
import { type Adapter, forAll, NotYet, persist } from './adapter.js';
import { type Api, SYSTEM, unlessMissing } from './api.js';
import { checkMemberVotes } from './masters.js';
import { changeNode, unmarkLeaving, unmarkOutdated } from './node-marks.js';
import { instanceIdOf, isMaster, isReady, nameOf, nodeFinder, privateAddressesOf } from './nodes.js';
import { readView } from './view.js';

// What a cluster that has been restored from a snapshot needs, so that it describes today's machines.

const MASTER_LABEL = 'node-role.kubernetes.io/control-plane';

export interface RestoreTimes {
  takenAt: number;
  beganAt: number;
}

/** A read that names no resource version is linearizable, so an answer proves a quorum. Silence proves nothing. */
export function answers({ core }: Api, patienceMs: number): Promise<boolean> {
  const read = core.readNamespace({ name: SYSTEM }).then(Boolean, () => false);
  return Promise.race([read, sleep(patienceMs, false, { ref: false })]);
}

/** Their holders are stopped, and the new master's controllers would otherwise wait for them to expire. */
export async function releaseLeaderships(adapter: Adapter, beganAt: number): Promise<void> {
  const { coordination } = adapter.api;
  for (const name of ['kube-controller-manager', 'kube-scheduler']) {
    await persist(adapter, async () => {
      const lease = { name, namespace: SYSTEM };
      const held = await coordination.readNamespacedLease(lease).catch(unlessMissing);
      const body = { preconditions: { resourceVersion: held?.metadata?.resourceVersion } };
      if (held && renewedAt(held) < beganAt) await coordination.deleteNamespacedLease({ ...lease, body });
    });
  }
}

/** Returns once kubeadm has marked the master's own Node, by when it has also stored the configuration that others join by. */
export function awaitMasterNode(adapter: Adapter, master: Machine, takenAt: number): Promise<void> {
  return persist(adapter, async () => {
    const node = nodeFinder(await adapter.api.listNodes({ isUrgent: true }))(master, privateAddressesOf(master));
    if (!node || !isLabelledMaster(node) || madeAt(node) < takenAt)
      throw new NotYet(`${master.name}: has not joined as a Node yet`);
  });
}

export function awaitVoter(adapter: Adapter, master: Machine): Promise<void> {
  return persist(adapter, async () => {
    const view = await readView(adapter, [master], { asksEngine: false });
    for (const host of view.hosts) await checkMemberVotes(adapter, view, host);
  });
}

/** Longer than a kubelet needs to find that its connection is dead, and to renew its lease. */
const LONGEST_SILENCE_MS = 60_000;

/**
 * Deletes the Nodes of the old masters, and of instances that have ended, whoever launched those. kubeadm would not let
 * a new host have such a name. A drain or a roll that the snapshot caught is over, so the other Nodes lose its marks.
 */
export function tidyNodes(
  adapter: Adapter,
  beganAt: number,
  isGone: (instanceId: string) => Promise<boolean>,
): Promise<void> {
  const { api, log } = adapter;
  const silentUntil = Date.now() + LONGEST_SILENCE_MS;
  return persist(adapter, async () => {
    const [nodes, heard] = await Promise.all([api.listNodes({ isUrgent: true }), heardSince(api, beganAt)]);
    const find = nodeFinder(nodes);
    const live = (await adapter.machines()).filter(({ state }) => !hasEnded(state));
    const claimed = new Set(live.map((machine) => find(machine, privateAddressesOf(machine))));

    async function isLost(node: V1Node): Promise<boolean> {
      if (claimed.has(node)) return false;
      if (isLabelledMaster(node)) return true;
      const instanceId = instanceIdOf(node);
      if (instanceId) return isGone(instanceId);
      // A Node that names no instance may be anyone's, and only its kubelet can show that it lives.
      if (heard.has(nameOf(node))) return false;
      if (Date.now() < silentUntil)
        throw new NotYet(`waiting to hear from Node ${nameOf(node)}, which names no instance`);
      return true;
    }

    const restored = nodes.filter((node) => madeAt(node) < beganAt);
    await forAll(adapter, restored, async (node) => {
      if (!(await isLost(node))) return changeNode(api, await changeNode(api, node, unmarkOutdated), unmarkLeaving);
      const body = { preconditions: { uid: node.metadata?.uid } };
      await api.core.deleteNode({ name: nameOf(node), body }).catch(unlessMissing);
      log(`Deleted Node ${nameOf(node)}.`);
      return undefined;
    });
  });
}

export interface Survivors {
  /** The nodes that the snapshot does not know. */
  late: Machine[];
  /** Those that were not Ready in the snapshot either, and are not waited for. */
  unready: Machine[];
}

/** Returns once each node that was Ready in the snapshot is Ready again, by its own word and not the snapshot's. */
export function awaitSurvivors(adapter: Adapter, { takenAt, beganAt }: RestoreTimes): Promise<Survivors> {
  const { api } = adapter;
  return persist(adapter, async () => {
    const find = nodeFinder(await api.listNodes());
    const heard = await heardSince(api, beganAt);
    const survivors: Survivors = { late: [], unready: [] };
    const awaited: Machine[] = [];
    for (const machine of await adapter.machines()) {
      const { state, launchedAt = '' } = machine;
      if (isMaster(machine) || state !== 'running' || Date.parse(launchedAt) > beganAt) continue;
      const node = find(machine, privateAddressesOf(machine));
      if (!node || madeAt(node) > takenAt) survivors.late.push(machine);
      else if (!isReady(node) && readinessChangedAt(node) < takenAt) survivors.unready.push(machine);
      else if (!isReady(node) || !heard.has(nameOf(node))) awaited.push(machine);
    }
    if (awaited.length > 0)
      throw new NotYet(
        `waiting for ${namesOf(awaited)} to be Ready again. For one that has died, run \`millwright replace NAME\``,
      );
    return survivors;
  });
}

/** The names of the Nodes whose kubelets have renewed their leases since then. */
async function heardSince({ coordination }: Api, time: number): Promise<Set<string | undefined>> {
  const { items } = await coordination.listNamespacedLease({ namespace: 'kube-node-lease' });
  return new Set(items.filter((lease) => renewedAt(lease) > time).map(({ metadata }) => metadata?.name));
}

function isLabelledMaster({ metadata }: V1Node): boolean {
  return metadata?.labels?.[MASTER_LABEL] !== undefined;
}

/** The library leaves a time with microseconds as text, whatever its type says. */
function renewedAt({ spec }: V1Lease): number {
  return new Date(spec?.renewTime ?? 0).getTime();
}

function madeAt({ metadata }: V1Node): number {
  return Number(metadata?.creationTimestamp);
}

function readinessChangedAt({ status }: V1Node): number {
  return Number(status?.conditions?.find(({ type }) => type === 'Ready')?.lastTransitionTime);
}
