import { isDeepStrictEqual } from 'node:util';
import { someOf } from '../contract/core/lists.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { FieldChange } from '../contract/schemas/results.js';
import type { Volume } from '../contract/schemas/spec.js';
import { DEFAULT_LOOKUP } from '../contract/spec.js';
import { fieldChanges, type Fields, isInPlace } from '../model/fields.js';
import { digestOf } from './digest.js';
import { type Described, fieldsOf } from './fields.js';

// A plan compares what two requests would launch, and not how they word it.

/** A request as it is on record. */
export interface RecordedRequest {
  fields: Fields;
  cluster: Cluster;
}

const INHERITED = ['sshKeyName', 'imageLookupFormat', 'imageLookupOrg', 'imageLookupBaseOS'] as const;

/** What a field means when it is left out. These feed `launchDigestOf`, which tags hold, so no line may change. */
const DEFAULTS: [path: RegExp, value: unknown][] = [
  [/^spec\.(sshKeyName|iamInstanceProfile|placementGroupName)$/, ''],
  [/^spec\.imageLookupFormat$/, DEFAULT_LOOKUP.imageLookupFormat],
  [/^spec\.imageLookupOrg$/, DEFAULT_LOOKUP.imageLookupOrg],
  [/^spec\.imageLookupBaseOS$/, DEFAULT_LOOKUP.imageLookupBaseOS],
  [/^spec\.marketType$/, 'OnDemand'],
  [/^spec\.tenancy$/, 'default'],
  [/^spec\.capacityReservationPreference$/, 'Open'],
  [/^spec\.cpuOptions\.confidentialCompute$/, 'Disabled'],
  [/^spec\.cpuOptions\.nestedVirtualization$/, 'disabled'],
  [/^spec\.(publicIP|privateDnsName\.enable\w+)$/, false],
  [/^spec\.privateDnsName\.hostnameType$/, 'ip-name'],
  [/^spec\.\w+Volumes?\..*encrypted$/, true],
  [/^spec\.nonRootVolumes\..*type$/, 'gp2'],
];

/** For these fields, the subnet, the account or an earlier release may have given an instance a value other than the default. */
const SET_ELSEWHERE = /^spec\.(publicIP|privateDnsName\.|.*\.encrypted$)/;

const LOOKUP = /^spec\.(imageLookup|ami\.eksLookupType)/;

/** The fields on how bootstrap data reached an instance, which is unknown for an adopted one. */
const DELIVERY = /^spec\.(cloudInit|ignition|uncompressedUserData)\b/;

const KUBEADM = /^bootstrap\./;

function hasKubeadmData({ fields }: RecordedRequest): boolean {
  return Object.keys(fields).some((path) => KUBEADM.test(path));
}

function meaningOf(path: string, value: unknown): unknown {
  return value ?? DEFAULTS.find(([pattern]) => pattern.test(path))?.[1];
}

/** The fields in a canonical form: the cluster's defaults filled in, volumes by device, sets sorted, unused fields dropped. */
function spelledOut({ fields, cluster }: RecordedRequest): Fields {
  const { 'spec.nonRootVolumes': volumes = [], ...own } = fields;
  const inherited = INHERITED.flatMap((key) => (cluster[key] === undefined ? [] : [[`spec.${key}`, cluster[key]]]));
  const ofVolumes = Array.isArray(volumes)
    ? (volumes as Volume[]).flatMap(({ deviceName, ...volume }) => Object.entries(volumeFields(deviceName, volume)))
    : [['spec.nonRootVolumes', volumes]];
  const all = { ...Object.fromEntries([...inherited, ...ofVolumes]), ...own } as Fields;
  return Object.fromEntries(
    Object.entries(all).flatMap(([path, value]) => (isUnused(path, all) ? [] : [[path, canonical(path, value)]])),
  );
}

/** The paths of a volume's fields. With no device name, they are the root volume's. */
export function volumeFields(deviceName: string | undefined, volume: Partial<Record<keyof Volume, unknown>>): Fields {
  const prefix = deviceName ? `spec.nonRootVolumes.${deviceName.replace(/^\/dev\//, '')}` : 'spec.rootVolume';
  return Object.fromEntries(Object.entries(volume).map(([key, value]) => [`${prefix}.${key}`, value]));
}

function isUnused(path: string, all: Fields): boolean {
  const sibling = (key: string): unknown => all[path.replace(/\w+$/, key)];
  const format = meaningOf('spec.imageLookupFormat', all['spec.imageLookupFormat']);
  // A subnet differs only if the machine's own is no longer allowed, which takes a look at EC2.
  if (path.startsWith('spec.subnet.')) return true;
  if (LOOKUP.test(path) && all['spec.ami.id']) return true;
  if (path.startsWith('spec.imageLookup') && all['spec.ami.eksLookupType']) return true;
  if (path === 'spec.imageLookupBaseOS') return !String(format).includes('BaseOS');
  if (path === 'spec.capacityReservationPreference') return all['spec.capacityReservationId'] !== undefined;
  if (!/^spec\.(rootVolume|nonRootVolumes)\./.test(path)) return false;

  const isGp3 = sibling('type') === 'gp3';
  if (path.endsWith('.iops')) return isGp3 && all[path] === 3000;
  if (path.endsWith('.throughput')) return isGp3 && all[path] === 125;
  return path.endsWith('.encrypted') && sibling('encryptionKey') !== undefined;
}

function canonical(path: string, value: unknown): unknown {
  if (path === 'spec.iamInstanceProfile') return String(value).split('/').at(-1);
  if (path === 'spec.spotMarketOptions.maxPrice') return String(Number(value));
  if (path === 'spec.imageLookupFormat') return String(value).replace(/\{\{\s*(\S+?)\s*}}/g, '{{$1}}');
  return path.startsWith('spec.ignition.') && Array.isArray(value) ? [...new Set(value)].sort() : value;
}

/** A digest of what only a replacement can change. It is a pool's revision, and a machine is tagged with it. */
export function launchDigestOf(request: Described): string {
  const form = spelledOut({ fields: fieldsOf(request, Infinity), cluster: request.cluster });
  const stated = fieldChanges({}, form).filter(
    (field) => !isInPlace(field) && field.to !== meaningOf(field.path, undefined),
  );
  return `v2:${digestOf(stated)}`;
}

export interface Differences {
  inPlace: FieldChange[];
  /** The request now says what the instance already is, so only the record changes. */
  caughtUp: FieldChange[];
  replacing: FieldChange[];
}

/** What is known of the instance besides its record. */
export interface Observed {
  shown?: Fields;
  /** The instance is tagged with the new request's launch digest. */
  isSameLaunch?: boolean;
  isAdopted?: boolean;
  account?: string;
}

/**
 * Whether two values of a field name one thing. A KMS key or alias can be written with or without its ARN. That is no part
 * of `canonical`, because tags hold digests of keys as they were written.
 */
function isSame(path: string, one: unknown, other: unknown, account = ''): boolean {
  if (!path.endsWith('.encryptionKey')) return isDeepStrictEqual(one, other);
  const prefix = new RegExp(`^arn:[^:]+:kms:[^:]+:(\\d+:key/|${account}:(?=alias/))`);
  return String(one).replace(prefix, '') === String(other).replace(prefix, '');
}

export function differencesOf(earlier: RecordedRequest, wanted: RecordedRequest, observed: Observed = {}): Differences {
  const { shown = {}, isSameLaunch, isAdopted, account } = observed;
  const after = spelledOut(wanted);
  const hasImageId = after['spec.ami.id'] !== undefined;
  const differences: Differences = { inPlace: [], caughtUp: [], replacing: [] };

  for (const change of fieldChanges(spelledOut(earlier), after)) {
    const { path, from, to } = change;
    if (isSame(path, from, to, account)) continue;
    const meant = meaningOf(path, to);
    const isShownSo = shown[path] !== undefined && isSame(path, shown[path], meant);
    // With its image named, a launch does not depend on a version being stated.
    const isOnlyStated = path === 'kubernetesVersion' && hasImageId && (from === undefined || to === undefined);

    if (isInPlace(change)) {
      differences.inPlace.push(change);
    } else if (KUBEADM.test(path) && !(hasKubeadmData(earlier) && hasKubeadmData(wanted))) {
      // Other data cannot be compared. A machine that was made with such is taken to be as its first spec says.
      if (to !== undefined) differences.caughtUp.push(change);
    } else if (isSameLaunch === true || meaningOf(path, from) === meant || (hasImageId && LOOKUP.test(path))) {
      const isContradicted = SET_ELSEWHERE.test(path) && to !== undefined && shown[path] !== undefined && !isShownSo;
      if (isContradicted) differences.replacing.push({ path, from: shown[path], to });
    } else {
      differences[isShownSo || isOnlyStated || (isAdopted && DELIVERY.test(path)) ? 'caughtUp' : 'replacing'].push(
        change,
      );
    }
  }
  return differences;
}

/** Where an instance that the engine did not launch is not as a request describes it. */
export function mismatches(wanted: RecordedRequest, shown: Fields): FieldChange[] {
  const form = spelledOut(wanted);
  return Object.keys(shown)
    .map((path) => ({
      path,
      from: shown[path],
      to: SET_ELSEWHERE.test(path) ? form[path] : meaningOf(path, form[path]),
    }))
    .filter(({ path, from, to }) => from !== undefined && to !== undefined && !isSame(path, from, to));
}

export function describeMismatches(instanceId: string, changes: FieldChange[]): string[] {
  const facts = changes.map(({ path, from, to }) => `${path} is ${JSON.stringify(from)}, not ${JSON.stringify(to)}`);
  return facts.length > 0 ? [`instance ${instanceId} is left as it was found: its ${someOf(facts, 20)}`] : [];
}

/** Which subnets a request allows, in no particular order. */
export function placesOf({ fields, cluster }: RecordedRequest): string {
  const filters = fields['spec.subnet.filters'];
  const sorted = Array.isArray(filters)
    ? (filters as { name: string; values: string[] }[])
        .map(({ name, values }) => [name, values.toSorted()].join())
        .sort()
    : filters;
  return JSON.stringify([fields['spec.subnet.id'], sorted, cluster.subnets?.map(({ id }) => id).sort()]);
}
