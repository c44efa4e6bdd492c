import { setTimeout as sleep } from 'node:timers/promises';
import type { V1Node } from '@kubernetes/client-node';
import { hasEnded } from '../contract/core/ec2.js';
import { namesOf } from '../contract/core/lists.js';
import type { Machine } from '../contract/schemas/results.js';
import { type Adapter, forAll, NotYet, persist } from './adapter.js';
import { type Api, SYSTEM, unlessMissing } from './api.js';
import { changeNode, unmarkLeaving, unmarkOutdated } from './node-marks.js';
import { instanceIdOf, isMaster, isReady, nameOf, nodeFinder, privateAddressesOf } from './nodes.js';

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
      const { metadata, spec } = (await coordination.readNamespacedLease(lease).catch(unlessMissing)) ?? {};
      const body = { preconditions: { resourceVersion: metadata?.resourceVersion } };
      if (Number(spec?.renewTime) < beganAt) await coordination.deleteNamespacedLease({ ...lease, body });
    });
  }
}

/** Returns once kubeadm has marked the master's Node, by when it has also stored the configuration that others join by. */
export function awaitMasterNode(adapter: Adapter, master: Machine): Promise<void> {
  return persist(adapter, async () => {
    const node = nodeFinder(await adapter.api.listNodes({ isUrgent: true }))(master, privateAddressesOf(master));
    if (!node || !isLabelledMaster(node)) throw new NotYet(`${master.name}: has not joined as a Node yet`);
  });
}

/**
 * Deletes the Nodes of the old masters, and of instances that have ended, whoever launched those.
 * A drain or a roll that the snapshot caught half way is over, so the other Nodes lose its marks.
 */
export function tidyNodes(
  adapter: Adapter,
  beganAt: number,
  isGone: (instanceId: string) => Promise<boolean>,
): Promise<void> {
  const { api, log } = adapter;
  return persist(adapter, async () => {
    const nodes = await api.listNodes({ isUrgent: true });
    const find = nodeFinder(nodes);
    const live = (await adapter.machines()).filter(({ state }) => !hasEnded(state));
    const claimed = new Set(live.map((machine) => find(machine, privateAddressesOf(machine))));
    const restored = nodes.filter((node) => madeAt(node) < beganAt);
    const gone = await Promise.all(
      restored.map(async (node) => {
        const id = instanceIdOf(node);
        return !claimed.has(node) && (isLabelledMaster(node) || (id !== undefined && (await isGone(id))));
      }),
    );
    await forAll(adapter, [...restored.entries()], async ([index, node]) => {
      if (!gone[index]) return changeNode(api, await changeNode(api, node, unmarkOutdated), unmarkLeaving);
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
    const { items: leases } = await api.coordination.listNamespacedLease({ namespace: 'kube-node-lease' });
    const heard = new Set(
      leases.flatMap(({ metadata, spec }) => (Number(spec?.renewTime) > beganAt ? metadata?.name : [])),
    );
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
    if (awaited.length > 0) throw new NotYet(`waiting for ${namesOf(awaited)} to be Ready again`);
    return survivors;
  });
}

function isLabelledMaster({ metadata }: V1Node): boolean {
  return metadata?.labels?.[MASTER_LABEL] !== undefined;
}

function madeAt({ metadata }: V1Node): number {
  return Number(metadata?.creationTimestamp);
}

function readinessChangedAt({ status }: V1Node): number {
  return Number(status?.conditions?.find(({ type }) => type === 'Ready')?.lastTransitionTime);
}
