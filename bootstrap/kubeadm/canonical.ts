import { isDeepStrictEqual } from 'node:util';
import { milliseconds } from '../../contract/core/duration.js';
import type { Role } from '../../contract/schemas/requests.js';
import { isObject } from '../../contract/validation/parse.js';
import type { WrittenSpec } from './schema.js';

// One form for all the ways to word a spec. Instances' tags hold digests of this form, so a change here plans a roll.

export interface Argument {
  name: string;
  /** Absent for an empty value. */
  value?: string;
}

type Canonical<Written> = Written extends (infer Item)[]
  ? Canonical<Item>[]
  : Written extends object
    ? { [Key in keyof Written]: Key extends `${string}xtraArgs` ? Argument[] : Canonical<Written[Key]> }
    : Written;

/** A spec with v1beta2's names and lists of arguments, and with nothing that is empty or a default. */
export type KubeadmSpec = Canonical<WrittenSpec> & Required<Pick<WrittenSpec, 'format'>>;

export type File = NonNullable<KubeadmSpec['files']>[number];

export const CERTIFICATES_DIR = '/etc/kubernetes/pki';

/** What kubeadm or cloud-init assumes for a field of this name. */
const DEFAULTS = new Map<string, unknown>(
  Object.entries({
    certificatesDir: CERTIFICATES_DIR,
    caCertPath: `${CERTIFICATES_DIR}/ca.crt`,
    encryptionAlgorithm: 'RSA-2048',
    certificateValidityPeriodDays: 365,
    caCertificateValidityPeriodDays: 3650,
    dataDir: '/var/lib/etcd',
    bindPort: 6443,
    imagePullPolicy: 'IfNotPresent',
    imagePullSerial: true,
    controlPlaneComponentHealthCheckSeconds: 240,
    kubeletHealthCheckSeconds: 240,
    kubernetesAPICallSeconds: 60,
    etcdAPICallSeconds: 120,
    tlsBootstrapSeconds: 300,
    discoverySeconds: 300,
    ttlSeconds: 86_400,
    usages: ['authentication', 'signing'],
    groups: ['system:bootstrappers:kubeadm:default-node-token'],
    verbosity: 0,
    owner: 'root:root',
    permissions: '0644',
    contentFormat: 'Raw',
    lockPassword: true,
    tableType: 'mbr',
  }),
);

const OFF_BY_DEFAULT = /^(append|inactive|layout|overwrite|readOnly|unsafeSkipCAVerification)$/;
const UNORDERED = /^(certSANs|serverCertSANs|peerCertSANs|ignorePreflightErrors|skipPhases|usages)$/;
const MAX_DEPTH = 16;

export function isArguments(key: string): boolean {
  return key === 'extraArgs' || key === 'kubeletExtraArgs';
}

/** Applies `edit` to every field, innermost first, and sorts the keys. A field that it makes undefined is left out. */
function editFields(
  value: unknown,
  edit: (key: string, item: unknown, parentKey: string) => unknown,
  path: string[] = [],
): unknown {
  if (path.length > MAX_DEPTH) return value;
  if (Array.isArray(value)) return value.map((item) => editFields(item, edit, [...path, '']));
  if (!isObject(value)) return value;
  const fields = Object.keys(value)
    .sort()
    .map((key) => [key, edit(key, editFields(value[key], edit, [...path, key]), path.at(-1) ?? '')]);
  return Object.fromEntries(fields.filter(([, item]) => item !== undefined));
}

/** Drops what Go writes for an unset field. An argument's value, `taints` and `controlPlane` mean something even empty. */
export function withoutEmpties(value: unknown): unknown {
  return editFields(value, (key, item, parentKey) => {
    if (isArguments(parentKey)) return item ?? '';
    if (item && (key === 'taints' || key === 'controlPlane')) return item;
    return isEmpty(item) ? undefined : item;
  });
}

function isEmpty(item: unknown): boolean {
  return item === null || item === '' || (typeof item === 'object' && Object.keys(item).length === 0);
}

export function canonicalSpec(written: WrittenSpec, role: Role): KubeadmSpec {
  const spec = inV1beta2(structuredClone(written));
  if (role === 'node') dropWhatOnlyMastersRead(spec);
  spec.format ??= 'cloud-config';
  if (spec.ntp) spec.ntp.enabled ??= true;
  spec.files?.sort((a, b) => compare(a.path, b.path));
  delete spec.ignition?.containerLinuxConfig?.strict;
  const reworded = editFields(spec, canonicalField);
  return withoutEmpties(editFields(reworded, (key, item) => (isDefault(key, item) ? undefined : item))) as KubeadmSpec;
}

function inV1beta2(spec: WrittenSpec): WrittenSpec {
  const { clusterConfiguration: cluster } = spec;
  const init = (spec.initConfiguration ??= {});
  const join = (spec.joinConfiguration ??= {});
  for (const configuration of [cluster, init, join]) {
    delete configuration?.apiVersion;
    delete configuration?.kind;
  }
  const controlPlaneComponentHealthCheckSeconds = secondsIn(cluster?.apiServer?.timeoutForControlPlane);
  const tlsBootstrapSeconds = secondsIn(join.discovery?.timeout);
  init.timeouts = { controlPlaneComponentHealthCheckSeconds, ...init.timeouts };
  join.timeouts = { controlPlaneComponentHealthCheckSeconds, tlsBootstrapSeconds, ...join.timeouts };
  init.bootstrapTokens = init.bootstrapTokens?.map(({ ttl, ...token }) => ({ ttlSeconds: secondsIn(ttl), ...token }));
  delete cluster?.apiServer?.timeoutForControlPlane;
  delete join.discovery?.timeout;
  delete spec.useExperimentalRetryJoin;
  return spec;
}

function secondsIn(duration: string | undefined): number | undefined {
  return duration === undefined ? undefined : Math.ceil(milliseconds(duration) / 1000);
}

function dropWhatOnlyMastersRead(spec: WrittenSpec): void {
  const { nodeRegistration, timeouts } = spec.joinConfiguration ?? {};
  delete spec.clusterConfiguration;
  delete spec.initConfiguration;
  delete timeouts?.controlPlaneComponentHealthCheckSeconds;
  // An empty list takes away a default taint that a node does not have.
  if (nodeRegistration?.taints?.length === 0) delete nodeRegistration.taints;
}

function canonicalField(key: string, item: unknown): unknown {
  if (isArguments(key) && isObject(item)) return Object.entries(item).map(([name, value]) => ({ name, value }));
  if (isArguments(key) || key === 'extraVolumes') return (item as Argument[]).sort((a, b) => compare(a.name, b.name));
  if (key === 'permissions') return String(item).replace(/^0o?/, '').padStart(4, '0');
  if (key === 'bindPort' && item === 0) return undefined;
  // Cluster API writes this field without quotes, so that cloud-init reads "false" as no rule.
  if (key === 'sudo' && /^false$/i.test(String(item))) return undefined;
  return UNORDERED.test(key) && Array.isArray(item) ? item.sort() : item;
}

function isDefault(key: string, item: unknown): boolean {
  return isDeepStrictEqual(item, OFF_BY_DEFAULT.test(key) ? false : DEFAULTS.get(key));
}

/** Unlike `localeCompare`, the same on every machine. */
function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
