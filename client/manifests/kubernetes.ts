import { isIPv6 } from 'node:net';
import type { Addons, ClusterKeys } from '../../contract/schemas/kubernetes.js';
import { parseAddons, type ResourceSet, selectSets } from './addons.js';
import { type ClusterDraft, merge } from './cluster.js';
import { asDraft, type Draft, isSet, type KubeadmConfig, markRead, textOf } from './draft.js';
import type { Field } from './field.js';
import type { Inventory } from './inventory.js';
import { readKeys } from './keys.js';
import { misspeltMembers, unknownMembers } from './objects.js';
import type { ManifestOptions } from './options.js';
import type { ManifestProblem } from './problems.js';
import { Findings } from './secrets.js';

export const NO_ENDPOINT: ManifestProblem = {
  path: 'cluster.kubernetes.endpoint',
  message:
    "is required to make bootstrap data from a KubeadmConfigSpec. Give the API's HOST:PORT there in a cluster document, " +
    "or as the Cluster's spec.controlPlaneEndpoint",
};

/** What the files say for `cluster.kubernetes`. */
export class KubernetesDraft {
  /** The cluster of a request that launches nothing. It has no add-ons and no keys. */
  readonly cluster: ClusterDraft;
  readonly hasEndpoint: boolean;
  readonly hasWrittenAddons: boolean;
  readonly keys: { value: ClusterKeys; origin: Field } | undefined;
  readonly warnings: ManifestProblem[];
  readonly findings: Findings;
  private readonly sets: ResourceSet[];
  private readonly settings: Draft;
  private launch: { cluster: ClusterDraft; addons: Addons } | undefined;

  /** `configs` are the specs that machines and pools use. */
  constructor(base: ClusterDraft, configs: KubeadmConfig[], inventory: Inventory, options: ManifestOptions) {
    const written = base.fields.kubernetes;
    const problems = inventory.all('Cluster').flatMap(networkProblems);
    const inFiles = [...settingsIn(inventory, configs), written].reduce((a, b) => merge(a, b, problems), {});
    markRead(inFiles);
    this.settings = asDraft(merge(inFiles, options.cluster?.kubernetes)) ?? {};
    this.hasEndpoint = isSet(this.settings.endpoint);
    this.findings = new Findings(inventory);
    this.findings.problems.push(...problems);
    ({ sets: this.sets, warnings: this.warnings } = selectSets(inventory, this.findings));
    this.keys = readKeys(textOf(base.fields.name) ?? '', this.findings);

    const { addons, keys, ...kubernetes } = this.settings;
    this.hasWrittenAddons = isSet(addons);
    const isKnown = this.hasEndpoint || isSet(written);
    this.cluster = isKnown
      ? { ...base, fields: { ...base.fields, kubernetes }, problems: [...base.problems, ...problems] }
      : base;
  }

  /** The cluster of a request that launches. Add-ons can be large, so they are parsed only for this. */
  forLaunch(): { cluster: ClusterDraft; addons: Addons } {
    if (this.launch) return this.launch;
    const { cluster, findings, sets, keys } = this;
    const problems = [...cluster.problems, ...findings.problems];
    const addons = parseAddons(sets, problems);
    const parts = {
      addons: sets[0]?.object.withText(JSON.stringify(addons)),
      keys: keys?.origin.withText(JSON.stringify(keys.value)),
    };
    const fields = { ...cluster.fields, kubernetes: merge(this.settings, parts, problems) };
    const missing = [...cluster.missing, ...findings.missing];
    return (this.launch = { cluster: { ...cluster, fields, problems, missing }, addons });
  }
}

function settingsIn(inventory: Inventory, configs: KubeadmConfig[]): Draft[] {
  const networks = inventory.all('Cluster').map((object) => object.at('spec', 'clusterNetwork'));
  const usualPort = networks[0]?.at('apiServerPort').text ?? '6443';
  const ofObjects = inventory.all('Cluster', 'AWSCluster').map((object) => endpointOf(object, usualPort));
  const ofSpecs = configs
    .map(({ spec }) => spec.at('clusterConfiguration', 'controlPlaneEndpoint'))
    .map((field) => (field.text && !/:\d+$/.test(field.text) ? field.withText(`${field.text}:6443`) : field));
  return [
    ...[...ofObjects, ...ofSpecs].filter(isSet).map((endpoint) => ({ endpoint })),
    ...networks.map((network) => ({
      podCIDRs: network.at('pods', 'cidrBlocks'),
      serviceCIDRs: network.at('services', 'cidrBlocks'),
      serviceDomain: network.at('serviceDomain'),
    })),
  ];
}

function endpointOf(object: Field, usualPort: string): Field | undefined {
  const endpoint = object.at('spec', 'controlPlaneEndpoint');
  if (!endpoint.isMap) return endpoint;
  // Go writes an unset endpoint as an empty host and port 0.
  const [host, port = '0'] = [endpoint.at('host').text, endpoint.at('port').text];
  if (!host) return undefined;
  return endpoint.withText(`${isIPv6(host) ? `[${host}]` : host}:${port === '0' ? usualPort : port}`);
}

function networkProblems(cluster: Field): ManifestProblem[] {
  const network = cluster.at('spec', 'clusterNetwork');
  return [
    ...misspeltMembers(cluster.at('spec'), ['clusterNetwork', 'controlPlaneEndpoint']),
    ...unknownMembers(cluster.at('spec', 'controlPlaneEndpoint'), ['host', 'port']),
    ...unknownMembers(network, ['apiServerPort', 'pods', 'services', 'serviceDomain']),
    ...['pods', 'services'].flatMap((key) => unknownMembers(network.at(key), ['cidrBlocks'])),
  ];
}
