import { someOf } from '../contract/core/lists.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { Role } from '../contract/schemas/requests.js';
import type { FieldChange } from '../contract/schemas/results.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import { descriptiveTags, type Tags } from '../contract/core/ec2.js';

// The shapes in this file are stored in records. If you change one, convert its old form in compat/.

/** What a request says of an instance, by path. A field that has its default is left out. */
export type Fields = Record<string, unknown>;

/** What can be changed on a running instance. */
export interface InstanceSettings {
  tags: Tags;
  securityGroupIds: string[];
  metadataOptions: NonNullable<MachineSpec['instanceMetadataOptions']>;
}

export interface Applied {
  fields: Fields;
  /** Only what the engine has set, which is all that an update may remove. */
  settings: InstanceSettings;
}

const IN_PLACE =
  /^(cluster\.|spec\.(additionalTags|additionalSecurityGroups|securityGroupOverrides|instanceMetadataOptions))/;

export function isInPlace({ path }: { path: string }): boolean {
  return IN_PLACE.test(path);
}

export function fieldChanges(from: Fields, to: Fields): FieldChange[] {
  return Object.keys({ ...from, ...to })
    .filter((path) => JSON.stringify(from[path]) !== JSON.stringify(to[path]))
    .sort()
    .map((path) => ({ path, from: from[path], to: to[path] }));
}

export function pathsOf(changes: FieldChange[]): string {
  return someOf(
    changes.map(({ path }) => path),
    10,
    ', ',
  );
}

export function settingsFor(
  request: { cluster: Cluster; name: string; role: Role; spec: MachineSpec },
  securityGroupIds: string[],
): InstanceSettings {
  const {
    httpEndpoint = 'enabled',
    httpTokens = 'required',
    httpPutResponseHopLimit = 1,
    httpProtocolIpv6 = 'disabled',
  } = request.spec.instanceMetadataOptions ?? {};
  const metadataOptions = { httpEndpoint, httpTokens, httpPutResponseHopLimit, httpProtocolIpv6 };
  return { tags: descriptiveTags(request.cluster, request), securityGroupIds, metadataOptions };
}

/** The union of old and new settings. An update writes it ahead, so that after a crash the next one knows all that may be set. */
export function bothOf(before: InstanceSettings, after: InstanceSettings): InstanceSettings {
  return {
    ...before,
    tags: { ...after.tags, ...before.tags },
    securityGroupIds: [...new Set([...before.securityGroupIds, ...after.securityGroupIds])],
  };
}

export interface SettingsChange {
  /** All that the engine may have set so far. */
  before: InstanceSettings;
  after: InstanceSettings;
  /** The engine's own tags to set with them. */
  engineTags?: Tags;
}

/** The settings that an adoption applies, which are only the tags that the instance lacked. */
export function adoptedSettings(request: Parameters<typeof settingsFor>[0], keys: string[] = []): InstanceSettings {
  const tags = Object.entries(settingsFor(request, []).tags).filter(([key]) => keys.includes(key));
  return { tags: Object.fromEntries(tags), securityGroupIds: [], metadataOptions: {} };
}
