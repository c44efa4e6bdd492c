import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { hasEnded } from '../contract/core/ec2.js';
import { uniqueBy } from '../contract/core/lists.js';
import type { HookInput, HookLaunch, HookMachine, HookResult, Machine } from '../contract/schemas/results.js';
import { type Adapter, forAll, NotYet, persist, refusal } from './adapter.js';
import { unlessMissing } from './api.js';
import { uploadCertificates } from './certificates.js';
import {
  configureControlPlane,
  confirmConfiguration,
  obstacleToJoining,
  setControlPlaneVersion,
} from './configuration.js';
import { drain } from './drain.js';
import { obstacleToServing, unexpectedKubelet } from './gate.js';
import { makeJoinToken, readJoinData } from './join-token.js';
import { type ClusterConfiguration, ensureKubeletAccess, readKubeadmConfig } from './kubeadm.js';
import {
  alignVersions,
  awaitEtcdCanSpare,
  checkMasterJoined,
  type Launch,
  leaveEtcd,
  makeRoomInEtcd,
  readyApiServers,
  removePlaceholders,
  restoreVersion,
} from './masters.js';
import { changeNode, markInitialized, markOutdated, unmarkLeaving, unmarkOutdated } from './node-marks.js';
import { type Host, isMaster } from './nodes.js';
import { readView } from './view.js';

// The five hooks. Each step looks at the cluster afresh, so a hook can be run again from any point.

/** Returns the launch's data with a fresh join token, if it has one. */
export async function beforeLaunch(
  adapter: Adapter,
  launch: Launch,
  replaced: HookMachine[],
): Promise<string | undefined> {
  const { data, configuration } = launch;
  const join = data && (await readJoinData(launch.bootstrap.format, data));
  const kubeadm = await persist(adapter, () => readKubeadmConfig(adapter.api));
  const stored = configuration ? undefined : kubeadm;
  const unreadable = stored && obstacleToJoining(stored, launch.kubernetesVersion ?? stored.kubernetesVersion);
  if (unreadable) throw refusal(`${launch.name}: ${unreadable}`);
  if (launch.role === 'control-plane') {
    if (kubeadm) await persist(adapter, () => ensureKubeletAccess(adapter.api));
    await makeRoomInEtcd(adapter, () => readView(adapter, replaced, { asksEngine: true }), launch);
    const apiServers = async (): Promise<V1Pod[]> => readyApiServers(adapter, await readView(adapter, replaced));
    const version = kubeadm && controlPlaneVersion(launch, kubeadm);
    if (kubeadm && join?.certificateKey) await uploadCertificates(adapter, kubeadm, join.certificateKey, apiServers);
    if (configuration) await persist(adapter, () => configureControlPlane(adapter, configuration));
    else if (version) await persist(adapter, () => setControlPlaneVersion(adapter, version));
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

/** `askedVersions` has the Kubernetes version of each machine's or pool's launch, if this process saw that launch. */
export async function afterCreate(
  adapter: Adapter,
  machines: HookMachine[],
  askedVersions: Map<string, string | undefined>,
): Promise<void> {
  const hosts = await persist(adapter, async () => {
    const view = await readView(adapter, machines, { asksEngine: false });
    await forAll(adapter, nodesOf(view.hosts), (node) => changeNode(adapter.api, node, markInitialized));
    for (const { machine, node, addresses } of view.hosts) {
      if (!node) throw new NotYet(`${machine.name}: has not joined as a Node yet`);
      if (isMaster(machine)) await checkMasterJoined(adapter, view, { machine, node, addresses });
      const obstacle = obstacleToServing(node);
      if (obstacle) throw new NotYet(`${machine.name}: ${obstacle}`);
    }
    if (view.kubeadm) await confirmConfiguration(adapter);
    return view.hosts;
  });
  const surprises = hosts.flatMap(({ machine: { name, pool = name }, node }) => {
    const asked = askedVersions.get(pool);
    const actual = node && asked && unexpectedKubelet(node, asked);
    return actual ? `${pool} asks for Kubernetes ${asked}, but its image has the kubelet ${actual}.` : [];
  });
  for (const line of new Set(surprises)) adapter.log(line);
}

function nodesOf(hosts: Host[]): V1Node[] {
  return hosts.flatMap(({ node }) => node ?? []);
}

export async function beforeDelete(adapter: Adapter, machines: HookMachine[], outdated: string[] = []): Promise<void> {
  const hasMasters = machines.some(isMaster);
  if (hasMasters && (await isWholeControlPlane(adapter, machines))) return;
  // Checks first that etcd can spare these members, so that no pod is evicted in vain.
  if (hasMasters) await awaitEtcdCanSpare(adapter, () => readView(adapter, machines));
  await persist(adapter, async () => {
    // A name's first instance in the listing is its current one, and any other is a successor.
    const current = uniqueBy((await machinesNamed(adapter, outdated)).toReversed(), ({ name }) => name);
    const nodes = current.length > 0 ? nodesOf((await readView(adapter, current, { asksEngine: false })).hosts) : [];
    await forAll(adapter, nodes, (node) => changeNode(adapter.api, node, markOutdated));
  });
  await drain(adapter, machines);
  if (hasMasters) await leaveEtcd(adapter, () => readView(adapter, machines));
}

async function machinesNamed(adapter: Adapter, names: string[]): Promise<Machine[]> {
  const wanted = new Set(names);
  return wanted.size > 0 ? (await adapter.machines()).filter(({ name }) => wanted.has(name)) : [];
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
    await forAll(adapter, nodesOf(view.hosts), async ({ metadata: { name = '', uid } = {} }) => {
      await adapter.api.core.deleteNode({ name, body: { preconditions: { uid } } }).catch(unlessMissing);
      adapter.log(`Deleted Node ${name}.`);
    });
  });
}

/** Undoes what beforeLaunch and beforeDelete did. A master that has left etcd cannot serve, and stays cordoned. */
export async function afterKeep(adapter: Adapter, input: HookInput): Promise<HookResult> {
  const { machines, outdated = [], abandoned } = input;
  await persist(adapter, async () => {
    const named = [...machines, ...(await machinesNamed(adapter, outdated))];
    const { hosts } = await readView(adapter, named, { asksEngine: false });
    await forAll(adapter, nodesOf(hosts), (node) => changeNode(adapter.api, node, unmarkOutdated));
  });
  const master = abandoned?.role === 'control-plane' ? abandoned.name : undefined;
  return persist(adapter, async () => {
    const view = await readView(adapter, machines, { asksEngine: master !== undefined || machines.some(isMaster) });
    const unfit = await removePlaceholders(adapter, view);
    const fit = view.hosts.filter((host) => !unfit.includes(host));
    await forAll(adapter, nodesOf(fit), (node) => changeNode(adapter.api, node, unmarkLeaving));
    if (master && view.kubeadm) await restoreVersion(adapter, view, master);
    return { unfit: unfit.map(({ machine }) => machine.instanceId) };
  });
}
