import type { V1Node, V1Pod } from '@kubernetes/client-node';
import type { HookLaunch } from '../contract/schemas/results.js';
import { hasEnded } from '../contract/core/ec2.js';
import { compareVersions } from '../contract/spec.js';
import { type Adapter, NotYet, refusal } from './adapter.js';
import {
  type EtcdMember,
  inLeavingOrder,
  memberAt,
  obstacleToJoining,
  obstacleToLeaving,
  obstacleToVersion,
} from './etcd-rules.js';
import { type Etcd, readEtcd } from './etcd.js';
import {
  type ClusterConfiguration,
  controlPlanePods,
  ofComponent,
  setControlPlaneVersion,
  setProxyVersion,
  versionOf,
} from './kubeadm.js';
import { type Host, isMaster, isReady, nameOf, privateAddressesOf } from './nodes.js';

// What the hooks do for a control-plane machine besides what they do for any node.

/** etcd's members can look dead for a moment while one is added or removed. */
const ETCD_PATIENCE_MS = 60_000;

/** The cluster as it was read at one moment. `hosts` are the machines that the hook was called for. */
export interface View {
  nodes: V1Node[];
  hosts: Host[];
  kubeadm?: ClusterConfiguration;
}

/** `stacked`: kubeadm runs a member on each master. `elsewhere`: the masters hold no data. */
export function etcdKindOf({ kubeadm, nodes }: Omit<View, 'hosts'>): 'stacked' | 'elsewhere' | 'unknown' {
  if (kubeadm) return kubeadm.etcd?.external ? 'elsewhere' : 'stacked';
  // k3s and RKE2 label the nodes that run their embedded etcd. Without that, k3s may keep its data in SQLite on one server.
  const labelled = (role: string): V1Node[] =>
    nodes.filter(({ metadata }) => metadata?.labels?.[`node-role.kubernetes.io/${role}`] !== undefined);
  const servers = labelled('control-plane').filter(({ status }) =>
    /\+(k3s|rke2)/.test(status?.nodeInfo?.kubeletVersion ?? ''),
  );
  return servers.length > 1 && labelled('etcd').length === 0 ? 'elsewhere' : 'unknown';
}

/** Reads etcd, preferably through a master that stays. Returns `undefined` if the masters run no etcd. */
async function etcdOf(adapter: Adapter, view: View): Promise<Etcd | undefined> {
  const kind = etcdKindOf(view);
  if (kind === 'unknown')
    throw refusal(
      "kubeadm did not make this cluster, so the adapter cannot remove a master's etcd member. Roll the masters with a beforeDelete hook of your own that does",
    );
  if (kind === 'elsewhere') return undefined;
  const pods = ofComponent(await controlPlanePods(adapter.api, view.nodes), 'etcd');
  return readEtcd(adapter, othersFirst(pods, view));
}

function othersFirst(pods: V1Pod[], { hosts }: View): V1Pod[] {
  const rank = (pod: V1Pod): number =>
    Number(hosts.some(({ node }) => node && nameOf(node) === pod.spec?.nodeName)) + 2 * Number(!isReady(pod));
  return pods.toSorted((a, b) => rank(a) - rank(b));
}

function membersOf({ members }: Etcd, hosts: Host[]): EtcdMember[] {
  return hosts
    .filter(({ machine }) => isMaster(machine))
    .flatMap(({ addresses }) => memberAt(members, addresses) ?? []);
}

/**
 * Throws unless etcd can take a new member, and may first remove a dead member that is in the way. The view's hosts are
 * the masters that the new one replaces.
 */
export async function makeRoomInEtcd(
  adapter: Adapter,
  view: View,
  { name, kubernetesVersion }: HookLaunch,
): Promise<void> {
  const etcd = await etcdOf(adapter, view);
  if (!etcd) return;
  const { members } = etcd;
  const version = kubernetesVersion ?? view.kubeadm?.kubernetesVersion ?? '';
  const tooOld = obstacleToVersion(members, version, view.kubeadm?.etcd?.local?.imageTag);
  if (tooOld) throw refusal(`${name}: ${tooOld}`);
  const obstacle = obstacleToJoining(members);
  if (!obstacle) return;

  // A dead member blocks every join. Two kinds are safe to remove: the replaced master's, and a learner with no
  // instance.
  const live = (await adapter.machines()).filter(({ state }) => !hasEnded(state)).flatMap(privateAddressesOf);
  const isAbandoned = (member: EtcdMember): boolean => member.isLearner && !memberAt([member], live);
  const dead = members.find(
    (member) => !member.isHealthy && (membersOf(etcd, view.hosts).includes(member) || isAbandoned(member)),
  );
  if (dead && !obstacleToLeaving(members, [dead])) await etcd.remove(dead, [dead]);
  throw new NotYet(`${name}: ${obstacle}`, members.some(({ isLearner }) => isLearner) ? Infinity : ETCD_PATIENCE_MS);
}

/** The API server's pod on each master that is up. */
export async function readyApiServers({ api }: Adapter, view: View): Promise<V1Pod[]> {
  const pods = await controlPlanePods(api, view.nodes.filter(isReady));
  return othersFirst(ofComponent(pods, 'kube-apiserver').filter(isReady), view);
}

const COMPONENTS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];

/** Throws `NotYet` until a new master's static pods are Ready and its etcd member votes. */
export async function checkMasterJoined(
  adapter: Adapter,
  view: View,
  { machine, node, addresses }: Required<Host>,
): Promise<void> {
  if (!view.kubeadm) return;
  const etcd = await etcdOf(adapter, view);
  const member = etcd && memberAt(etcd.members, addresses);
  if (etcd && !member) throw new NotYet(`${machine.name}: has no etcd member yet`);
  if (member?.isLearner) throw new NotYet(`${machine.name}: etcd member is still a learner`);
  if (member && !member.isHealthy) throw new NotYet(`${machine.name}: etcd member is not healthy`);

  const pods = await controlPlanePods(adapter.api, [node]);
  const unready = [...(etcd ? ['etcd'] : []), ...COMPONENTS].find(
    (component) => !ofComponent(pods, component).some(isReady),
  );
  if (unready) throw new NotYet(`${machine.name}: static pod ${unready} is not Ready`);
}

/**
 * Throws unless etcd can spare the members of the view's masters. Returns a function that removes the next of those
 * members, or `undefined` if none is left.
 */
export async function nextRemoval(adapter: Adapter, view: View): Promise<(() => Promise<void>) | undefined> {
  const etcd = await etcdOf(adapter, view);
  const leaving = etcd ? membersOf(etcd, view.hosts) : [];
  const [next] = inLeavingOrder(leaving);
  if (!etcd || !next) return undefined;
  const obstacle = obstacleToLeaving(etcd.members, leaving);
  if (obstacle) throw new NotYet(obstacle, ETCD_PATIENCE_MS);
  return () => etcd.remove(next, leaving);
}

/** After masters have gone: brings kubeadm's version and kube-proxy's into line with the API servers that are left. */
export async function alignVersions(adapter: Adapter, { nodes, hosts }: View): Promise<void> {
  const staying = nodes.filter((node) => !hosts.some((host) => host.node === node));
  const pods = ofComponent(await controlPlanePods(adapter.api, staying), 'kube-apiserver');
  const versions = [...new Set(pods.map(versionOf))].sort(compareVersions);
  const newest = versions.at(-1);
  if (!newest) return;
  if (hosts.some(({ machine }) => machine.reason === 'withdrawn')) return setControlPlaneVersion(adapter, newest);
  if (versions.length > 1) return;
  const wasOlder = hosts.some(({ node }) => (node?.status?.nodeInfo?.kubeletVersion ?? newest) !== newest);
  if ((await setProxyVersion(adapter, newest)) || wasOlder)
    adapter.log(`Every master runs ${newest}. CoreDNS and the rest of the ClusterConfiguration are left as they are.`);
}
