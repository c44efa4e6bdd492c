import { formatDuration } from '../../contract/core/duration.js';
import { RequestError } from '../../contract/core/failures.js';
import type { ClusterKeys, KubernetesSettings } from '../../contract/schemas/kubernetes.js';
import type { Role } from '../../contract/schemas/requests.js';
import { isObject } from '../../contract/validation/parse.js';
import { type Argument, isArguments, type KubeadmSpec, withoutEmpties } from './canonical.js';
import { caCertHashOf } from './keys.js';
import type { SnapshotSource } from './restore.js';

// kubeadm's own configuration, in the API version that a machine's kubeadm reads.

export interface KubeadmLaunch {
  cluster: { name: string; kubernetes: KubernetesSettings & { endpoint: string } };
  role: Role;
  kubernetesVersion: string;
  /** The machine runs `kubeadm init`, and otherwise `kubeadm join`. */
  starts: boolean;
  /** Without them, the data has placeholders for the keys and for the CA's hash. */
  keys?: ClusterKeys;
  /** For a machine that starts the cluster: etcd's data. */
  snapshot?: SnapshotSource;
}

type Target = Pick<KubeadmLaunch, 'cluster' | 'kubernetesVersion'>;
type Document = Record<string, unknown>;

// Minor versions of Kubernetes.
const FIRST_WITH_V1BETA3 = 22;
const FIRST_WITH_V1BETA4 = 31;
const FIRST_WITH_P384 = 34;
const LAST_WITH_LOCAL_MODE_GATE = 35;

const ONLY_IN_V1BETA4 = /^(extraEnvs|imagePullSerial|encryptionAlgorithm|certificateValidityPeriod)$/;

/** The adapter puts a real token in its place before each launch. */
const PLACEHOLDER_TOKEN = 'millwr.placeholder00000';
const PLACEHOLDER_HASH = `sha256:${'0'.repeat(64)}`;

const PROVIDER_ID = 'aws:///{{ v1.availability_zone }}/{{ v1.instance_id }}';

export function versionOf({ kubernetesVersion }: Target): { version: string; minor: number } {
  const minor = Number(/^v?1\.(\d+)\.\d+/.exec(kubernetesVersion)?.[1]);
  if (minor >= FIRST_WITH_V1BETA3) return { version: kubernetesVersion.replace(/^v?/, 'v'), minor };
  const wanted = `a kubernetesVersion of 1.${FIRST_WITH_V1BETA3}.0 or later, with its patch number`;
  throw RequestError.at('bootstrap', `a kubeadm spec needs ${wanted}, and this is ${kubernetesVersion}`);
}

/** What the first master is given, and what masters that join must find in the ConfigMap `kubeadm-config`. */
export function clusterConfigurationOf(spec: KubeadmSpec, launch: Target): Document {
  const { version, minor } = versionOf(launch);
  const { certificateValidityPeriodDays, caCertificateValidityPeriodDays, ...given } = spec.clusterConfiguration ?? {};
  const { endpoint, podCIDRs, serviceCIDRs, serviceDomain } = launch.cluster.kubernetes;
  const networking = { podSubnet: podCIDRs?.join(), serviceSubnet: serviceCIDRs?.join(), dnsDomain: serviceDomain };
  const isV1beta4 = minor >= FIRST_WITH_V1BETA4;
  checkRepeatedFields(spec, launch, networking);
  if (given.encryptionAlgorithm === 'ECDSA-P384' && minor < FIRST_WITH_P384)
    throw tooNew('clusterConfiguration.encryptionAlgorithm', FIRST_WITH_P384);

  const healthTimeout = spec.initConfiguration?.timeouts?.controlPlaneComponentHealthCheckSeconds;
  const hasLocalModeGate = isV1beta4 && minor <= LAST_WITH_LOCAL_MODE_GATE;
  return documentOf('ClusterConfiguration', minor, {
    ...given,
    clusterName: launch.cluster.name,
    kubernetesVersion: version,
    controlPlaneEndpoint: endpoint,
    networking,
    apiServer: { ...given.apiServer, timeoutForControlPlane: isV1beta4 ? undefined : durationOf(healthTimeout) },
    featureGates: { ControlPlaneKubeletLocalMode: hasLocalModeGate || undefined, ...given.featureGates },
    certificateValidityPeriod: durationOf(certificateValidityPeriodDays, 86_400),
    // kubeadm is given its authorities, so an older one loses nothing without this.
    caCertificateValidityPeriod: isV1beta4 ? durationOf(caCertificateValidityPeriodDays, 86_400) : undefined,
  });
}

/** v1beta1 has fields for what the cluster and the machine already say. They are accepted where they agree. */
function checkRepeatedFields(spec: KubeadmSpec, launch: Target, networking: Record<string, string | undefined>): void {
  const { clusterName, kubernetesVersion, controlPlaneEndpoint, networking: given } = spec.clusterConfiguration ?? {};
  const { name, kubernetes } = launch.cluster;
  const fields: [field: string, given: string | undefined, actual: string | undefined, source: string][] = [
    ['clusterName', clusterName, name, "the cluster's name"],
    ['kubernetesVersion', kubernetesVersion?.replace(/^v?/, 'v'), versionOf(launch).version, "the machine's version"],
    [
      'controlPlaneEndpoint',
      controlPlaneEndpoint?.replace(/(?<!:\d+)$/, ':6443'),
      kubernetes.endpoint,
      "the cluster's endpoint",
    ],
    ['networking.podSubnet', given?.podSubnet, networking.podSubnet, "the cluster's range for pods"],
    [
      'networking.serviceSubnet',
      given?.serviceSubnet,
      networking.serviceSubnet ?? '10.96.0.0/12',
      "the cluster's range for services",
    ],
    ['networking.dnsDomain', given?.dnsDomain, networking.dnsDomain ?? 'cluster.local', "the cluster's service domain"],
  ];
  for (const [field, value, actual, source] of fields) {
    if (value === undefined || value === actual) continue;
    const problem = `differs from ${source}, which is ${actual || 'not set'}. Set the value there, and remove this field`;
    throw RequestError.at('bootstrap', `clusterConfiguration.${field}: ${problem}`);
  }
}

export function initConfigurationOf(spec: KubeadmSpec, launch: KubeadmLaunch): Document {
  const { bootstrapTokens, ...given } = spec.initConfiguration ?? {};
  const tokens = bootstrapTokens?.map(({ ttlSeconds, ...token }) => ({ ...token, ttl: durationOf(ttlSeconds) }));
  return documentOf('InitConfiguration', versionOf(launch).minor, {
    ...given,
    ...sharedFields(given, spec, launch),
    // kubeadm always makes a token, by default for a day. Each machine that joins gets one of its own instead.
    bootstrapTokens: tokens ?? [{ ttl: '1s' }],
  });
}

export function joinConfigurationOf(spec: KubeadmSpec, launch: KubeadmLaunch): Document {
  const { minor } = versionOf(launch);
  const given = spec.joinConfiguration ?? {};
  const { file, bootstrapToken, tlsBootstrapToken } = given.discovery ?? {};
  const byToken = {
    token: PLACEHOLDER_TOKEN,
    apiServerEndpoint: launch.cluster.kubernetes.endpoint,
    caCertHashes: [launch.keys ? caCertHashOf(launch.keys) : PLACEHOLDER_HASH],
    ...bootstrapToken,
  };
  return documentOf('JoinConfiguration', minor, {
    controlPlane: launch.role === 'control-plane' ? {} : undefined,
    ...given,
    ...sharedFields(given, spec, launch),
    discovery: {
      ...(file ? { file: { kubeConfigPath: file.kubeConfigPath } } : { bootstrapToken: byToken }),
      tlsBootstrapToken,
      timeout: minor < FIRST_WITH_V1BETA4 ? durationOf(given.timeouts?.tlsBootstrapSeconds) : undefined,
    },
  });
}

/** The fields that InitConfiguration and JoinConfiguration both have. */
function sharedFields(
  { nodeRegistration, timeouts }: Pick<NonNullable<KubeadmSpec['initConfiguration']>, 'nodeRegistration' | 'timeouts'>,
  { format }: KubeadmSpec,
  launch: Target,
): Document {
  const given = nodeRegistration?.kubeletExtraArgs ?? [];
  const getsProviderId = given.some(
    ({ name, value }) => name === 'provider-id' || (name === 'cloud-provider' && value),
  );
  const added = getsProviderId || format === 'ignition' ? [] : [{ name: 'provider-id', value: PROVIDER_ID }];
  const durations = Object.entries(timeouts ?? {}).map(([key, seconds]) => [
    key.replace(/Seconds$/, ''),
    durationOf(seconds),
  ]);
  return {
    nodeRegistration: { ...nodeRegistration, kubeletExtraArgs: [...given, ...added] },
    timeouts: versionOf(launch).minor >= FIRST_WITH_V1BETA4 ? Object.fromEntries(durations) : undefined,
  };
}

function documentOf(kind: string, minor: number, fields: Document): Document {
  const isV1beta4 = minor >= FIRST_WITH_V1BETA4;

  function converted(path: string, key: string, value: unknown): unknown {
    if (!isV1beta4 && ONLY_IN_V1BETA4.test(key))
      throw tooNew(path.replace(/Period$/, 'PeriodDays'), FIRST_WITH_V1BETA4);
    if (isArguments(key)) return (isV1beta4 ? argumentList : argumentMap)(value as Argument[], path);
    if (!isObject(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([name, item]) => [name, converted(`${path}.${name}`, name, item)]),
    );
  }

  const field = kind.replace(/^./, (initial) => initial.toLowerCase());
  const apiVersion = `kubeadm.k8s.io/${isV1beta4 ? 'v1beta4' : 'v1beta3'}`;
  return { apiVersion, kind, ...(converted(field, field, withoutEmpties(fields)) as Document) };
}

function argumentList(list: Argument[]): Argument[] {
  return list.map(({ name, value = '' }) => ({ name, value }));
}

function argumentMap(list: Argument[], path: string): Record<string, string> {
  const map = Object.fromEntries(list.map(({ name, value = '' }) => [name, value]));
  const lost = list.find(({ name, value = '' }) => map[name] !== value);
  if (lost) throw tooNew(`${path}.${lost.name}`, FIRST_WITH_V1BETA4, 'is given twice, which needs');
  return map;
}

function tooNew(path: string, firstMinor: number, needs = 'needs'): RequestError {
  return RequestError.at('bootstrap', `${path}: ${needs} Kubernetes 1.${firstMinor} or later`);
}

function durationOf(amount: number | undefined, unitSeconds = 1): string | undefined {
  return amount === undefined ? undefined : formatDuration(amount * unitSeconds * 1000);
}
