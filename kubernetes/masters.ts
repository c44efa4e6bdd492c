import type { V1Node, V1Pod } from '@kubernetes/client-node';
import type { HookLaunch, Machine } from '../contract/schemas/results.js';
import { compareVersions } from '../contract/spec.js';
import { type Adapter, NotYet, persist, refusal } from './adapter.js';
import { restoreConfiguration, setControlPlaneVersion } from './configuration.js';
import { memberAt } from './etcd-rules.js';
import { type EtcdStep, membersOf, stepToBar, stepToLeave, stepToMakeRoom } from './etcd-steps.js';
import { obstacleToVersion } from './etcd-versions.js';
import { type Etcd, readEtcd } from './etcd.js';
import { type ClusterConfiguration, controlPlanePods, ofComponent, setProxyVersion, versionOf } from './kubeadm.js';
import { addressesOf, type Host, hostOf, isMaster, isReady, isUp, nameOf } from './nodes.js';
import type { View } from './view.js';

// What the hooks do for a control-plane machine besides what they do for any node.

/** A launch, with its sealed parts opened. `data` is absent if it was too large to pass on. */
export interface Launch extends HookLaunch {
  data?: Buffer;
  configuration?: ClusterConfiguration;
}

/** `stacked`: kubeadm runs a member on each master. `elsewhere`: the masters hold no data. */
export function etcdKindOf({ kubeadm, nodes }: Pick<View, 'kubeadm' | 'nodes'>): 'stacked' | 'elsewhere' | 'unknown' {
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

function mastersIn({ hosts }: View): Host[] {
  return hosts.filter(({ machine }) => isMaster(machine));
}

/** Takes the steps that `decide` gives, each on a fresh reading, until it gives none. */
async function changeEtcd(
  adapter: Adapter,
  readView: () => Promise<View>,
  decide: (etcd: Etcd, view: View) => EtcdStep | undefined,
): Promise<void> {
  for (let isDone = false; !isDone;) {
    isDone = await persist(adapter, async () => {
      const view = await readView();
      const etcd = await etcdOf(adapter, view);
      const step = etcd && decide(etcd, view);
      if (!etcd || !step) return true;
      if (step.kind === 'wait') throw new NotYet(step.reason, step.patienceMs);
      try {
        await (step.kind === 'bar' ? etcd.addPlaceholder(step.address) : etcd.remove(step.member, step.leaving));
        return false;
      } catch (error) {
        if (step.kind === 'bar' && step.mayBeRefused && error instanceof NotYet) return true;
        throw error;
      }
    });
  }
}

/** Returns once etcd can take a new member. The view's hosts are the masters that the new one replaces. */
export function makeRoomInEtcd(
  adapter: Adapter,
  readView: () => Promise<View>,
  { name, kubernetesVersion, configuration }: Launch,
): Promise<void> {
  return changeEtcd(adapter, readView, (etcd, view) => {
    const version = kubernetesVersion ?? view.kubeadm?.kubernetesVersion ?? '';
    const unsafe = obstacleToVersion(etcd.members, version, (configuration ?? view.kubeadm)?.etcd?.local?.imageTag);
    if (unsafe) throw refusal(`${name}: ${unsafe}`);
    const step = stepToMakeRoom(etcd, mastersIn(view), view.masters, view.nodes.filter(isReady).flatMap(addressesOf));
    return step?.kind === 'wait' ? { ...step, reason: `${name}: ${step.reason}` } : step;
  });
}

/** Returns once etcd could spare the members of the view's masters. */
export function awaitEtcdCanSpare(adapter: Adapter, readView: () => Promise<View>): Promise<void> {
  return changeEtcd(adapter, readView, (etcd, view) => {
    const step = stepToLeave(etcd, mastersIn(view), view.masters);
    return step?.kind === 'wait' ? step : undefined;
  });
}

/** Returns once the view's masters have no etcd member, and cannot get one before they end. */
export function leaveEtcd(adapter: Adapter, readView: () => Promise<View>): Promise<void> {
  // kubeadm adds a master's member once, so a master whose member has voted needs no bar.
  const haveVoted = new Set<string>();
  return changeEtcd(adapter, readView, (etcd, view) => {
    const hosts = mastersIn(view);
    const voters = etcd.members.filter(({ name, isLearner }) => name && !isLearner);
    for (const { machine, addresses } of hosts) if (memberAt(voters, addresses)) haveVoted.add(machine.instanceId);
    const joiners = hosts.filter(({ machine }) => !haveVoted.has(machine.instanceId));
    return stepToLeave(etcd, hosts, view.masters) ?? stepToBar(etcd, joiners, view.masters);
  });
}

/** Removes the placeholders of the view's masters. Returns those of the masters that have no etcd member. */
export async function removePlaceholders(adapter: Adapter, view: View): Promise<Host[]> {
  const hosts = mastersIn(view);
  const etcd = hosts.length > 0 && etcdKindOf(view) === 'stacked' && (await etcdOf(adapter, view));
  if (!etcd) return [];
  for (const placeholder of membersOf(etcd.placeholders, hosts)) await etcd.remove(placeholder);
  return hosts.filter(({ addresses }) => !memberAt(etcd.members, addresses));
}

/** The API server's pod on each master that is up. */
export async function readyApiServers({ api }: Adapter, view: View): Promise<V1Pod[]> {
  const pods = await controlPlanePods(api, view.nodes.filter(isReady));
  return othersFirst(ofComponent(pods, 'kube-apiserver').filter(isReady), view);
}

const COMPONENTS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];

/** Throws `NotYet` until a new master's etcd member votes. Returns whether the masters run etcd. */
export async function checkMemberVotes(adapter: Adapter, view: View, { machine, addresses }: Host): Promise<boolean> {
  const etcd = await etcdOf(adapter, view);
  const member = etcd && memberAt(etcd.members, addresses);
  if (etcd && !member) throw new NotYet(`${machine.name}: has no etcd member yet`);
  if (member?.isLearner) throw new NotYet(`${machine.name}: etcd member is still a learner`);
  if (member && !member.isHealthy) throw new NotYet(`${machine.name}: etcd member is not healthy`);
  return etcd !== undefined;
}

/** Throws `NotYet` until a new master's static pods are Ready and its etcd member votes. */
export async function checkMasterJoined(adapter: Adapter, view: View, host: Required<Host>): Promise<void> {
  const { machine, node } = host;
  if (!view.kubeadm) return;
  const hasEtcd = await checkMemberVotes(adapter, view, host);
  const pods = await controlPlanePods(adapter.api, [node]);
  const unready = [...(hasEtcd ? ['etcd'] : []), ...COMPONENTS].find(
    (component) => !ofComponent(pods, component).some(isReady),
  );
  if (unready) throw new NotYet(`${machine.name}: static pod ${unready} is not Ready`);
}

/** The API servers' pods, less those that linger on the Node of a master that has gone. */
async function runningApiServers({ api }: Adapter, { nodes, hosts, masters }: View): Promise<V1Pod[]> {
  const gone = hosts.filter(({ machine }) => !isUp(machine)).map(({ node }) => node);
  const up = masters.filter(isUp).map((master) => hostOf(master, nodes).node);
  const running = nodes.filter((node) => !gone.includes(node) && (isReady(node) || up.includes(node)));
  return ofComponent(await controlPlanePods(api, running), 'kube-apiserver');
}

/** After the launch of the master `name` is given up: puts kubeadm's configuration back, with the newest API server's version. */
export async function restoreVersion(adapter: Adapter, view: View, name: string): Promise<void> {
  const pods = await runningApiServers(adapter, view);
  const serves = ({ node }: Host): boolean => pods.some(({ spec }) => node && spec?.nodeName === nameOf(node));
  // Another master that is about to join has set the version for itself.
  const isJoining = (master: Machine): boolean =>
    master.name !== name &&
    master.phase !== 'deleting' &&
    (master.state === 'waiting' || (isUp(master) && !serves(hostOf(master, view.nodes))));
  const newest = pods.map(versionOf).sort(compareVersions).at(-1);
  if (!newest || view.masters.some(isJoining)) return;
  await restoreConfiguration(adapter);
  await setControlPlaneVersion(adapter, newest);
}

/** After masters have gone: brings kubeadm's version and kube-proxy's into line with the API servers that are left. */
export async function alignVersions(adapter: Adapter, view: View): Promise<void> {
  const withdrawn = mastersIn(view).find(({ machine }) => machine.reason === 'withdrawn');
  if (withdrawn) return restoreVersion(adapter, view, withdrawn.machine.name);
  const [version, another] = new Set((await runningApiServers(adapter, view)).map(versionOf));
  if (!version || another) return;
  const wasOlder = view.hosts.some(({ node }) => (node?.status?.nodeInfo?.kubeletVersion ?? version) !== version);
  if ((await setProxyVersion(adapter, version)) || wasOlder)
    adapter.log(`Every master runs ${version}. CoreDNS keeps its image, unless a KubeadmConfigSpec names one.`);
}
