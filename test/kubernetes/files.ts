import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments, stringify } from 'yaml';
import { EXAMPLES } from '../support/command.js';
import { buildRelease, RELEASES } from '../upgrade/release.js';
import { ENDPOINT } from './balancer.js';
import { ETCD_TAG, OLD_VERSION } from './programs.js';

export interface Shape {
  masters: number;
  nodes: number;
  /** The masters' join data holds the certificates, and no `certificateKey`. */
  certificateFiles?: boolean;
  /** The kubelets are given none, so Nodes are found by their addresses. */
  withoutProviderIds?: boolean;
  /** For a template, whose stand-in for the cloud controller gives none. */
  withProviderIds?: boolean;
  /** The balancer lingers as long as AWS's, and the worker pauses as it does by default. Otherwise both are short. */
  hasSlowBalancer?: boolean;
  /** For the benchmark: a slow balancer, and a worker that polls as seldom as it does by default. */
  isAsInProduction?: boolean;
  /** Runs that release in place of today's code. */
  release?: string;
}

export const editFile = (path: string, change: (text: string) => string) =>
  writeFileSync(path, change(readFileSync(path, 'utf8')));

const sized = (text: string, { masters, nodes }: Shape) =>
  text.replace(/replicas: (\d)/g, (_, count) => `replicas: ${count === '3' ? masters : nodes}`);

/** Release 0.3.0's example, whose script makes the keys and the bootstrap data. */
export async function writeOwnData(folder: string, shape: Shape) {
  const release = await buildRelease(RELEASES['0.3.0']);
  cpSync(join(release.folder, 'examples/kubeadm'), folder, { recursive: true });
  editFile(join(folder, 'cluster.yaml'), (text) => sized(text, shape));
  // Debian has one etcd.
  editFile(join(folder, 'bootstrap/init.txt'), (text) => `${text}      etcd: { local: { imageTag: ${ETCD_TAG} } }\n`);
  const form = shape.certificateFiles ? ['--certificate-files'] : [];
  execFileSync('sh', [join(folder, 'make-secrets.sh'), ENDPOINT, ...form]);
  if (shape.withoutProviderIds)
    editFile(join(folder, 'secrets/bootstrap.yaml'), (text) => text.replace(/^ +kubeletExtraArgs:\n.*\n.*\n/gm, ''));
}

/** Today's example, with an external cloud provider and an add-on for it, as CAPA's default template has. */
export function writeTemplate(folder: string, shape: Shape) {
  const example = sized(readFileSync(join(EXAMPLES, 'kubeadm/cluster.yaml'), 'utf8'), shape);
  const documents = parseAllDocuments(example.replace(/version: v1\S+/g, `version: ${OLD_VERSION}`));
  const objects = documents.map((document) => document.toJS());
  const specOf = (wanted: string) => objects.find(({ kind }) => kind === wanted).spec;
  const [host, port] = ENDPOINT.split(':');
  specOf('Cluster').controlPlaneEndpoint = { host, port: Number(port) };

  const ofMasters = specOf('KubeadmControlPlane').kubeadmConfigSpec;
  const ofNodes = specOf('KubeadmConfigTemplate').template.spec;
  ofMasters.clusterConfiguration = {
    apiServer: { extraArgs: [{ name: 'event-ttl', value: '1h' }] },
    etcd: { local: { imageTag: ETCD_TAG } },
  };
  for (const { nodeRegistration } of [
    ofMasters.initConfiguration,
    ofMasters.joinConfiguration,
    ofNodes.joinConfiguration,
  ])
    nodeRegistration.kubeletExtraArgs = [
      { name: 'cloud-provider', value: 'external' },
      // A real cloud controller would give the Node its address.
      { name: 'node-ip', value: '{{ ds.meta_data.local_ipv4 }}' },
      ...(shape.withProviderIds
        ? [{ name: 'provider-id', value: 'aws:///{{ v1.availability_zone }}/{{ v1.instance_id }}' }]
        : []),
    ];

  const addon = readFileSync(new URL('cloud-controller.yaml', import.meta.url), 'utf8');
  const metadata = { name: 'cloud-controller', namespace: 'default' };
  const resources = [{ kind: 'ConfigMap', name: metadata.name }];
  const spec = { clusterSelector: { matchLabels: { network: 'plugin' } }, resources };
  objects.push(
    { apiVersion: 'addons.cluster.x-k8s.io/v1beta2', kind: 'ClusterResourceSet', metadata, spec },
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { 'addon.yaml': addon } },
  );
  writeFileSync(join(folder, 'cluster.yaml'), objects.map((object) => stringify(object)).join('---\n'));
}
