import type { V1Pod } from '@kubernetes/client-node';
import type { HookInput, HookLaunch, HookMachine, HookResult, Machine } from '../contract/schemas/results.js';
import { hasEnded } from '../contract/core/ec2.js';
import { type Adapter, forAll, NotYet, persist, refusal } from './adapter.js';
import { unlessMissing } from './api.js';
import { uploadCertificates } from './certificates.js';
import { cordon, drain, uncordon } from './drain.js';
import { makeJoinToken, readJoinData } from './join-token.js';
import {
  type ClusterConfiguration,
  ensureKubeletAccess,
  readKubeadmConfig,
  setControlPlaneVersion,
} from './kubeadm.js';
import {
  alignVersions,
  checkEtcdCanSpare,
  checkMasterJoined,
  leaveEtcd,
  makeRoomInEtcd,
  readyApiServers,
  removePlaceholders,
  restoreVersion,
  type View,
} from './masters.js';
import { hostOf, isMaster, isReady, nameOf } from './nodes.js';

// The five hooks. Each step looks at the cluster afresh, so a hook can be run again from any point.

async function readView(
  adapter: Adapter,
  machines: HookMachine[],
  needsMasters = machines.some(isMaster),
): Promise<View> {
  const listed = needsMasters || machines.some(({ state }) => hasEnded(state)) ? await adapter.machines() : [];
  const { items: nodes } = await adapter.api.core.listNode();
  return {
    nodes,
    hosts: machines.map((machine) => hostOf(asListed(machine, listed), nodes, listed)),
    masters: listed.filter(isMaster),
    kubeadm: await readKubeadmConfig(adapter.api),
  };
}

/** A hook's input does not change, though its instance may since have got an address, or ended. */
function asListed(machine: HookMachine, listed: Machine[]): HookMachine {
  const now = listed.find(({ instanceId }) => instanceId === machine.instanceId);
  if (!now || hasEnded(machine.state)) return machine;
  return { ...machine, state: now.state, addresses: now.addresses.length > 0 ? now.addresses : machine.addresses };
}

/** Returns the launch's data with a fresh join token, if it has one. `data` is absent if it was too large to pass on. */
export async function beforeLaunch(
  adapter: Adapter,
  launch: HookLaunch,
  replaced: HookMachine[],
  data?: Buffer,
): Promise<string | undefined> {
  const join = data && (await readJoinData(launch.bootstrap.format, data));
  const kubeadm = await persist(adapter, () => readKubeadmConfig(adapter.api));
  if (launch.role === 'control-plane') {
    if (kubeadm) await persist(adapter, () => ensureKubeletAccess(adapter.api));
    await makeRoomInEtcd(adapter, () => readView(adapter, replaced, true), launch);
    const apiServers = async (): Promise<V1Pod[]> => readyApiServers(adapter, await readView(adapter, replaced));
    const version = kubeadm && controlPlaneVersion(launch, kubeadm);
    if (kubeadm && join?.certificateKey) await uploadCertificates(adapter, kubeadm, join.certificateKey, apiServers);
    if (version) await persist(adapter, () => setControlPlaneVersion(adapter, version));
  }
  if (kubeadm && join?.hasToken) return join.withToken(await makeJoinToken(adapter, launch));
  const whyNoToken = join ? 'it holds no join token' : 'it is too large to pass to a hook';
  const why = kubeadm ? whyNoToken : 'kubeadm did not make this cluster';
  adapter.log(`The data of ${launch.name} is launched as it is: ${why}.`);
  return undefined;
}

function controlPlaneVersion({ name, kubernetesVersion }: HookLaunch, kubeadm: ClusterConfiguration): string {
  const version = (kubernetesVersion ?? kubeadm.kubernetesVersion).replace(/^v?/, 'v');
  if (/^v\d+\.\d+\.\d/.test(version)) return version;
  if (kubeadm.kubernetesVersion.startsWith(`${version}.`)) return kubeadm.kubernetesVersion;
  throw refusal(`${name}: kubeadm needs a kubernetesVersion with its patch number, and ${version} has none`);
}

export function afterCreate(adapter: Adapter, machines: HookMachine[]): Promise<void> {
  return persist(adapter, async () => {
    const view = await readView(adapter, machines, false);
    for (const { machine, node, addresses } of view.hosts) {
      if (!node) throw new NotYet(`${machine.name}: has not joined as a Node yet`);
      if (isMaster(machine)) await checkMasterJoined(adapter, view, { machine, node, addresses });
      if (!isReady(node)) throw new NotYet(`${machine.name}: Node ${nameOf(node)} is not Ready`);
    }
  });
}

export async function beforeDelete(adapter: Adapter, machines: HookMachine[]): Promise<void> {
  const hasMasters = machines.some(isMaster);
  if (hasMasters && (await isWholeControlPlane(adapter, machines))) return;
  // Checks first that etcd can spare these members, so that no pod is evicted in vain.
  if (hasMasters) await checkEtcdCanSpare(adapter, () => readView(adapter, machines));
  await persist(adapter, async () => {
    const { hosts } = await readView(adapter, machines, false);
    const joined = hosts.flatMap(({ machine, node }) => (node ? [{ machine, node }] : []));
    // Every node is cordoned before any is drained, or a pod could move to a node that is about to go.
    await forAll(joined, ({ node }) => cordon(adapter.api, node));
    await forAll(joined, ({ machine, node }) => drain(adapter.api, machine, node));
  });
  if (hasMasters) await leaveEtcd(adapter, () => readView(adapter, machines));
}

/** Whether every master is being deleted. That ends the cluster and its API, so the hooks then have nothing to do. */
async function isWholeControlPlane(adapter: Adapter, machines: HookMachine[]): Promise<boolean> {
  if (!machines.every(({ reason }) => reason === 'deleted')) return false;
  const listed = await persist(adapter, adapter.machines);
  const isStaying = ({ instanceId, role, state }: Machine): boolean =>
    role !== 'node' && !hasEnded(state) && !machines.some((machine) => machine.instanceId === instanceId);
  return !listed.some(isStaying);
}

export async function afterDelete(adapter: Adapter, machines: HookMachine[]): Promise<void> {
  const hasMasters = machines.some(isMaster);
  if (hasMasters && (await isWholeControlPlane(adapter, machines))) return;
  // A master may have ended with no beforeDelete, or have joined an etcd that took no placeholder.
  if (hasMasters) await leaveEtcd(adapter, () => readView(adapter, machines));
  await persist(adapter, async () => {
    const view = await readView(adapter, machines);
    await removePlaceholders(adapter, view);
    if (hasMasters && view.kubeadm) await alignVersions(adapter, view);
    const nodes = view.hosts.flatMap(({ node }) => node ?? []);
    await forAll(nodes, async ({ metadata: { name = '', uid } = {} }) => {
      await adapter.api.core.deleteNode({ name, body: { preconditions: { uid } } }).catch(unlessMissing);
      adapter.log(`Deleted Node ${name}.`);
    });
  });
}

/** Undoes what beforeLaunch and beforeDelete did. A master that has left etcd cannot serve, and stays cordoned. */
export function afterKeep(adapter: Adapter, { machines, abandoned }: HookInput): Promise<HookResult> {
  const master = abandoned?.role === 'control-plane' ? abandoned.name : undefined;
  return persist(adapter, async () => {
    const view = await readView(adapter, machines, master !== undefined || machines.some(isMaster));
    const unfit = await removePlaceholders(adapter, view);
    const nodes = view.hosts.filter((host) => !unfit.includes(host)).flatMap(({ node }) => node ?? []);
    await forAll(nodes, (node) => uncordon(adapter.api, nameOf(node)).catch(unlessMissing));
    if (master && view.kubeadm) await restoreVersion(adapter, view, master);
    return { unfit: unfit.map(({ machine }) => machine.instanceId) };
  });
}
