import { createHash } from 'node:crypto';
import { affinityOf, marketOf, namedInstanceId } from '../contract/spec.js';
import type { Role } from '../contract/schemas/requests.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import { isObject } from '../contract/validation/parse.js';

/**
 * The digest leaves defaults out instead of filling them in, so a field added later cannot change an old digest.
 * These are the defaults as `v1` digests know them: whatever the engine's defaults become, no line may change.
 */
const V1_DEFAULTS: Record<string, unknown> = {
  'cloudInit.insecureSkipSecretsManager': false,
  'cloudInit.secureSecretsBackend': 'secrets-manager',
  'ignition.storageType': 'ClusterObjectStore',
  'instanceMetadataOptions.httpEndpoint': 'enabled',
  'instanceMetadataOptions.httpProtocolIpv6': 'disabled',
  'instanceMetadataOptions.httpPutResponseHopLimit': 1,
  'instanceMetadataOptions.httpTokens': 'required',
  'instanceMetadataOptions.instanceMetadataTags': 'disabled',
  'nonRootVolumes[].iops': 0,
  'nonRootVolumes[].throughput': 0,
  'rootVolume.iops': 0,
  'rootVolume.throughput': 0,
  assignPrimaryIPv6: 'disabled',
  hostAffinity: 'default',
  marketType: 'OnDemand',
  networkInterfaceType: 'interface',
  tenancy: 'default',
  uncompressedUserData: true,
};

const IGNORED = new Set(['providerID', 'cloudInit.secretPrefix', 'cloudInit.secretCount', 'rootVolume.deviceName']);
const MEANINGFUL_WHEN_EMPTY = new Set(['elasticIpPool', 'dynamicHostAllocation']);

export function specDigest(role: Role, spec: MachineSpec): string {
  return `v1:${digestOf([role, asPairs(essentialSpec(spec)) ?? null])}`;
}

export function digestOf(value: unknown): string {
  return sha256(JSON.stringify(value)).slice(0, 32);
}

/** The spec with its keys in order, and without whatever says nothing. */
export function essentialSpec(spec: MachineSpec): unknown {
  const implied = { marketType: marketOf(spec), hostAffinity: affinityOf(spec), instanceID: namedInstanceId(spec) };
  return essential({ ...spec, ...implied }, '');
}

export function sha256(data: string | Buffer): string {
  return createHash('sha256').update(data).digest('hex');
}

function essential(value: unknown, path: string): unknown {
  if (IGNORED.has(path) || (Object.hasOwn(V1_DEFAULTS, path) && V1_DEFAULTS[path] === value)) return undefined;
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => essential(item, `${path}[]`)) : undefined;
  if (!isObject(value)) return value;
  const pairs = Object.keys(value)
    .sort()
    .map((key) => [key, essential(value[key], path ? `${path}.${key}` : key)])
    .filter(([, item]) => item !== undefined);
  return pairs.length > 0 || MEANINGFUL_WHEN_EMPTY.has(path) ? Object.fromEntries(pairs) : undefined;
}

/** An object puts keys that look like numbers first, so the digest is of sorted lists of pairs. */
export function asPairs(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asPairs);
  return isObject(value)
    ? Object.keys(value)
        .sort()
        .map((key) => [key, asPairs(value[key])])
    : value;
}
