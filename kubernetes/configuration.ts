import { isDeepStrictEqual } from 'node:util';
import type { V1ConfigMap } from '@kubernetes/client-node';
import { parse, parseDocument, stringify } from 'yaml';
import { versionNumbers } from '../contract/spec.js';
import { type Adapter, refusal } from './adapter.js';
import { SYSTEM, unlessMissing } from './api.js';
import { type ClusterConfiguration, CONFIG } from './kubeadm.js';

// A joining master takes the control plane's version and configuration from the kubeadm-config ConfigMap, not from its data.

/** Holds what the ConfigMap said before, until a master has joined with what it says now. */
const PREVIOUS = 'millwright/previous-configuration';

/** What the cluster was started with, and no master may differ in. */
const FIXED = ['certificatesDir', 'clusterName', 'controlPlaneEndpoint', 'networking'];

/** Why a kubeadm of this version could not join with the configuration as it is stored. */
export function obstacleToJoining({ apiVersion }: ClusterConfiguration, version: string): string | undefined {
  if (!apiVersion.endsWith('/v1beta3') || minorOf(version) < 37) return undefined;
  return `kubeadm ${version} cannot read the cluster's kubeadm-config, which is of v1beta3. Convert it with \`kubeadm config migrate\``;
}

/** For data that the user has made: changes the version, and leaves the rest to them. */
export async function setControlPlaneVersion(adapter: Adapter, version: string): Promise<void> {
  const body = await adapter.api.core.readNamespacedConfigMap(CONFIG);
  const configuration = parseDocument(textIn(body));
  if (configuration.get('kubernetesVersion') === version) return;
  configuration.set('kubernetesVersion', version);
  // Cluster API sets this gate, and kubeadm refuses it from 1.36.
  const gate = ['featureGates', 'ControlPlaneKubeletLocalMode'];
  if (minorOf(version) >= 36 && configuration.hasIn(gate)) configuration.deleteIn(gate);
  await write(adapter, body, configuration.toString({ lineWidth: 0 }), body.metadata?.annotations?.[PREVIOUS]);
  adapter.log(`Set kubeadm's kubernetesVersion to ${version}.`);
}

/** For kubeadm data: writes the spec's configuration, which is in the form that the new master's kubeadm reads. */
export async function configureControlPlane(adapter: Adapter, wanted: ClusterConfiguration): Promise<void> {
  const body = await adapter.api.core.readNamespacedConfigMap(CONFIG);
  const current = parse(textIn(body)) as ClusterConfiguration;
  if (Boolean(current.etcd?.external) !== Boolean(wanted.etcd?.external))
    throw refusal('a cluster cannot move between a stacked etcd and an external one');
  const next = { ...wanted, ...Object.fromEntries(Object.entries(current).filter(([key]) => FIXED.includes(key))) };
  if (isDeepStrictEqual(next, current)) return;
  const previous = body.metadata?.annotations?.[PREVIOUS] ?? textIn(body);
  await write(adapter, body, stringify(next, { compat: 'yaml-1.1', lineWidth: 0 }), previous);
  adapter.log("Gave kubeadm-config the spec's configuration.");
}

/** After a master's launch has been given up. */
export async function restoreConfiguration(adapter: Adapter): Promise<void> {
  const body = await adapter.api.core.readNamespacedConfigMap(CONFIG);
  const previous = body.metadata?.annotations?.[PREVIOUS];
  if (!previous) return;
  await write(adapter, body, previous);
  adapter.log('Put kubeadm-config back as it was.');
}

/** After a master has joined: the configuration stands, and CoreDNS follows it. */
export async function confirmConfiguration(adapter: Adapter): Promise<void> {
  const body = await adapter.api.core.readNamespacedConfigMap(CONFIG).catch(unlessMissing);
  if (!body?.metadata?.annotations?.[PREVIOUS]) return;
  await setDnsImage(adapter, parse(textIn(body)) as ClusterConfiguration);
  await write(adapter, body, textIn(body));
}

async function setDnsImage({ api, log }: Adapter, configuration: ClusterConfiguration): Promise<void> {
  const dns = { name: 'coredns', namespace: SYSTEM };
  const deployment = await api.apps.readNamespacedDeployment(dns).catch(unlessMissing);
  const { name, image } = deployment?.spec?.template.spec?.containers[0] ?? {};
  const wanted = image && dnsImageFor(configuration, image);
  if (wanted === image) return;
  const body = { spec: { template: { spec: { containers: [{ name, image: wanted }] } } } };
  await api.apps.patchNamespacedDeployment({ ...dns, body });
  log(`Gave CoreDNS the image ${wanted ?? ''}.`);
}

/** The image that the configuration names. What it leaves out stays as it is in the `current` image. */
export function dnsImageFor({ dns, imageRepository }: ClusterConfiguration, current: string): string {
  const [, currentName = '', currentTag = ''] = /^(.*?)((?::[^:/@]+)?(?:@.*)?)$/.exec(current) ?? [];
  const repository = dns?.imageRepository ?? imageRepository;
  // Kubernetes' own registry keeps CoreDNS a level deeper.
  const name = repository && `${repository}${repository === 'registry.k8s.io' ? '/coredns' : ''}/coredns`;
  return (name ?? currentName) + (dns?.imageTag ? `:${dns.imageTag}` : currentTag);
}

function textIn({ data }: V1ConfigMap): string {
  return data?.ClusterConfiguration ?? '';
}

async function write({ api }: Adapter, body: V1ConfigMap, text: string, previous?: string): Promise<void> {
  const { metadata = {} } = body;
  const annotations = { ...metadata.annotations, [PREVIOUS]: previous } as Record<string, string>;
  const data = { ...body.data, ClusterConfiguration: text };
  await api.core.replaceNamespacedConfigMap({
    ...CONFIG,
    body: { data, metadata: Object.assign(metadata, { annotations }) },
  });
}

function minorOf(version: string): number {
  return versionNumbers(version)[1];
}
