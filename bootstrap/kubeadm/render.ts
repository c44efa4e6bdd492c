import { join, normalize } from 'node:path/posix';
import { RequestError } from '../../contract/core/failures.js';
import type { ClusterKeys } from '../../contract/schemas/kubernetes.js';
import { CERTIFICATES_DIR, type File, type KubeadmSpec } from './canonical.js';
import { cloudConfigOf } from './cloud-config.js';
import {
  clusterConfigurationOf,
  initConfigurationOf,
  joinConfigurationOf,
  type KubeadmLaunch,
  versionOf,
} from './configuration.js';
import { IGNITION_CONFIGURATION_PATH, ignitionConfigOf } from './ignition.js';
import { RESTORE_PATH, restoreScriptOf } from './restore.js';
import { contentOf } from './templates.js';
import { toYaml } from './yaml.js';

export type { KubeadmLaunch };

/** Users' commands may edit these files, so they are where Cluster API has them. */
const INIT_PATH = '/run/kubeadm/kubeadm.yaml';
const JOIN_PATH = '/run/kubeadm/kubeadm-join-config.yaml';

const PLACEHOLDER = { certificate: 'PLACEHOLDER\n', key: 'PLACEHOLDER\n' };
const PLACEHOLDER_KEYS: ClusterKeys = {
  ca: PLACEHOLDER,
  etcd: PLACEHOLDER,
  proxy: PLACEHOLDER,
  sa: PLACEHOLDER,
  'apiserver-etcd-client': PLACEHOLDER,
};

/** The bootstrap data that a machine runs. The same arguments give the same bytes. Every failure is a `RequestError`. */
export function renderKubeadm(
  spec: KubeadmSpec,
  launch: KubeadmLaunch,
): { format: 'cloud-init' | 'ignition'; data: Buffer } {
  const { starts, role, snapshot, keys = PLACEHOLDER_KEYS } = launch;
  const isIgnition = spec.format === 'ignition';
  const path = isIgnition ? IGNITION_CONFIGURATION_PATH : starts ? INIT_PATH : JOIN_PATH;
  const content = documentsOf(spec, launch)
    .map((document) => `---\n${toYaml(document, !isIgnition)}`)
    .join('');
  const step = starts ? `init --config ${path} --skip-token-print` : `join --config ${path}`;
  const kubeadm = `kubeadm ${step}${spec.verbosity ? ` --v ${spec.verbosity}` : ''}`;
  const script = snapshot && restoreScriptOf(spec, snapshot, path, kubeadm);
  const ownFiles = [
    ...(role === 'control-plane' ? keyFiles(spec, keys) : []),
    ...(starts ? [] : discoveryFiles(spec, launch, keys)),
    { path, owner: 'root:root', permissions: isIgnition ? '0600' : '0640', content },
    ...(script ? [{ path: RESTORE_PATH, owner: 'root:root', permissions: '0600', content: script }] : []),
  ];
  const files = [...ownFiles, ...givenFiles(spec, launch, ownFiles)];
  const text = (isIgnition ? ignitionConfigOf : cloudConfigOf)(spec, files, script ? `sh ${RESTORE_PATH}` : kubeadm);
  return { format: isIgnition ? 'ignition' : 'cloud-init', data: Buffer.from(text) };
}

function documentsOf(spec: KubeadmSpec, launch: KubeadmLaunch): object[] {
  // A master that joins reads this from the cluster. It is made all the same, so that its faults are refused.
  const cluster = clusterConfigurationOf(spec, launch);
  return launch.starts ? [cluster, initConfigurationOf(spec, launch)] : [joinConfigurationOf(spec, launch)];
}

function givenFiles({ files = [] }: KubeadmSpec, launch: KubeadmLaunch, ownFiles: File[]): File[] {
  return files.map((given) => {
    const { contentFormat, ...file } = given;
    if (ownFiles.some(({ path }) => path === normalize(file.path)))
      throw RequestError.at(
        'bootstrap',
        `files: ${file.path} is a file that Millwright writes. Remove it from the list`,
      );
    return { ...file, content: contentOf(given, versionOf(launch).version) };
  });
}

function keyFiles({ clusterConfiguration }: KubeadmSpec, keys: ClusterKeys): File[] {
  const { certificatesDir = CERTIFICATES_DIR, etcd: { external } = {} } = clusterConfiguration ?? {};

  function file(name: keyof ClusterKeys, part: 'certificate' | 'key', path: string): File {
    const content = keys[name]?.[part];
    const need = external ? 'an external etcd needs' : 'masters need, unless etcd is external';
    if (!content) throw RequestError.at('bootstrap', `the cluster's keys have no ${name} ${part}, which ${need}`);
    const permissions = part === 'key' ? '0600' : '0640';
    return {
      path: path.startsWith('/') ? path : join(certificatesDir, path),
      owner: 'root:root',
      permissions,
      content,
    };
  }
  const pair = (name: keyof ClusterKeys, certificate: string, key: string): File[] => [
    file(name, 'certificate', certificate),
    file(name, 'key', key),
  ];

  return [
    ...pair('ca', 'ca.crt', 'ca.key'),
    ...(external
      ? [
          file('etcd', 'certificate', external.caFile),
          ...pair('apiserver-etcd-client', external.certFile, external.keyFile),
        ]
      : pair('etcd', 'etcd/ca.crt', 'etcd/ca.key')),
    ...pair('proxy', 'front-proxy-ca.crt', 'front-proxy-ca.key'),
    ...pair('sa', 'sa.pub', 'sa.key'),
  ];
}

/** The kubeconfig that `discovery.file.kubeConfig` describes, with the cluster's endpoint and authority as defaults. */
function discoveryFiles(spec: KubeadmSpec, launch: KubeadmLaunch, { ca }: ClusterKeys): File[] {
  const file = spec.joinConfiguration?.discovery?.file;
  if (!file?.kubeConfig) return [];
  const { cluster: given = {}, user: { authProvider, exec } = {} } = file.kubeConfig;
  const authority = given.insecureSkipTLSVerify ? undefined : Buffer.from(ca.certificate).toString('base64');
  const cluster = {
    server: given.server ?? `https://${launch.cluster.kubernetes.endpoint}`,
    'certificate-authority-data': given.certificateAuthorityData ?? authority,
    'tls-server-name': given.tlsServerName,
    'insecure-skip-tls-verify': given.insecureSkipTLSVerify,
    'proxy-url': given.proxyURL,
  };
  const user = {
    'auth-provider': authProvider,
    exec: exec && { apiVersion: 'client.authentication.k8s.io/v1', interactiveMode: 'Never', ...exec },
  };
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'default', cluster }],
    users: [{ name: 'default', user }],
    contexts: [{ name: 'default', context: { cluster: 'default', user: 'default' } }],
    'current-context': 'default',
  };
  const content = toYaml(kubeconfig, spec.format !== 'ignition');
  return [{ path: file.kubeConfigPath, owner: 'root:root', permissions: '0640', content }];
}
