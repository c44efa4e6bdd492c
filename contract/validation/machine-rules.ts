import { DATA_SOURCES, storeFor } from '../bootstrap.js';
import { descriptiveTags, ENGINE_TAGS_ON_HOST, ENGINE_TAGS_ON_INSTANCE } from '../core/ec2.js';
import type { Problem } from '../core/failures.js';
import { MAX_TAGS } from '../core/limits.js';
import type { Cluster } from '../schemas/cluster.js';
import { type Bootstrap, bootstrapSchema, type MachineEntry, machineEntrySchema } from '../schemas/requests.js';
import { type MachineSpec, specSchema } from '../schemas/spec.js';
import { candidateSpecs, namedInstanceId } from '../spec.js';
import { isObject, under, validFields } from './parse.js';
import { brokenRules, type Rule, specRuleProblems } from './spec-rules.js';

/** The valid fields of a request. `given` tells a field that is absent from a field that is invalid. */
interface Draft extends Partial<Omit<MachineEntry, 'bootstrap' | 'joinBootstrap'>> {
  cluster: Partial<Cluster>;
  spec: MachineSpec;
  bootstrap: Partial<Bootstrap>;
  given: (path: string) => boolean;
}

/** What is wrong with a machine beyond the shape of its fields. Paths are relative to a `MachineRequest`. */
export function machineRuleProblems(request: Record<string, unknown>, cluster: Partial<Cluster>): Problem[] {
  const draft: Draft = {
    ...validFields(machineEntrySchema, request),
    cluster,
    spec: validFields(specSchema, request.spec),
    bootstrap: validFields(bootstrapSchema, request.bootstrap),
    given: (path) =>
      path.split('.').reduce<unknown>((at, key) => (at as Record<string, unknown> | undefined)?.[key], request) !==
      undefined,
  };
  // An adoption launches nothing, so a live machine is not refused for how it was once launched.
  if (draft.adopt) return brokenRules([...adoptionRules(draft), ...tagRules(draft)]);
  return [
    ...under('spec', specRuleProblems(draft.spec)),
    ...brokenRules([...launchRules(draft), ...deliveryRules(draft), ...kubeadmRules(draft), ...tagRules(draft)]),
    ...fallbackProblems(draft),
    ...joinProblems(draft, request.joinBootstrap),
  ];
}

export function dataSourceProblems(bootstrap: unknown): Problem[] {
  if (!isObject(bootstrap)) return [];
  const sources = DATA_SOURCES.filter((field) => field in bootstrap);
  const filled = sources.filter((field) => bootstrap[field] !== '');
  const isAmbiguous = sources.length === 0 || filled.length > 1;
  return brokenRules([
    [isAmbiguous, 'bootstrap', 'needs exactly one of text, sealed, s3Uri and insecureText'],
    [sources.length > 0 && filled.length === 0, `bootstrap.${sources[0] ?? ''}`, 'is empty'],
  ]);
}

/** Moves a problem from `bootstrap` to `joinBootstrap`. */
export function inJoinBootstrap({ path, message }: Problem): Problem {
  return { path: path.replace(/^bootstrap\b/, 'joinBootstrap'), message };
}

function joinProblems(draft: Draft, joinBootstrap: unknown): Problem[] {
  const bootstrap = validFields(bootstrapSchema, joinBootstrap);
  const rules =
    bootstrap.format && bootstrap.format !== draft.bootstrap.format ? deliveryRules({ ...draft, bootstrap }) : [];
  return [
    ...dataSourceProblems(joinBootstrap).map(inJoinBootstrap),
    ...brokenRules([
      [bootstrap.format === 'kubeadm', 'joinBootstrap.format', 'cannot be kubeadm: give that as bootstrap'],
    ]),
    ...brokenRules(rules).map(({ path, message }) => ({
      path: 'joinBootstrap',
      message: `with this data, ${path} ${message}`,
    })),
  ];
}

function adoptionRules({ spec: { instanceID, providerID }, heal, given }: Draft): Rule[] {
  return [
    [instanceID && providerID?.endsWith(`/${instanceID}`) === false, 'spec.instanceID', 'differs from providerID'],
    [!given('spec.providerID') && !given('spec.instanceID'), 'adopt', 'needs spec.providerID or spec.instanceID'],
    [given('bootstrap'), 'bootstrap', 'cannot go with adopt: the instance has already booted'],
    [given('joinBootstrap'), 'joinBootstrap', 'cannot go with adopt: the instance has already booted'],
    [given('fallbacks.0'), 'fallbacks', 'cannot go with adopt'],
    [heal, 'heal', 'cannot go with adopt, which has no bootstrap data to launch from'],
  ];
}

function launchRules({ cluster, spec, kubernetesVersion, given }: Draft): Rule[] {
  if (!given('spec')) return [];
  const format = spec.imageLookupFormat ?? cluster.imageLookupFormat;
  const lookupNeedsVersion = spec.ami?.eksLookupType ?? format?.includes('K8sVersion') ?? true;
  const hint = 'names an existing instance: set adopt: true to take it over, or remove it to launch a new one';
  const lacksImage = !given('spec.ami.id') && lookupNeedsVersion && !kubernetesVersion && !given('kubernetesVersion');
  const hasSubnet = ['spec.subnet.id', 'spec.subnet.filters.0', 'spec.networkInterfaces.0', 'cluster.subnets.0'].some(
    given,
  );
  return [
    [spec.providerID, 'spec.providerID', hint],
    [spec.instanceID, 'spec.instanceID', hint],
    [!given('spec.instanceType'), 'spec.instanceType', 'is required'],
    [lacksImage, 'spec.ami.id', 'is required, unless kubernetesVersion is set to look an image up'],
    [!hasSubnet, 'spec.subnet', 'is required when cluster.subnets is empty'],
  ];
}

function deliveryRules({ spec, bootstrap: { format }, given }: Draft): Rule[] {
  if (!format) return [[!given('bootstrap') && !namedInstanceId(spec), 'bootstrap', 'is required']];
  // CAPA writes the default store into every spec without `ignition`, whatever the format.
  const usesCloudInit = storeFor('cloud-init', spec) !== 'secrets-manager';
  const mixesFormats = format === 'ignition' && !spec.ignition && usesCloudInit;
  const needsBucket = storeFor(format, spec) === 's3' && (!given('spec.ignition') || spec.ignition);
  return [
    [format === 'cloud-init' && spec.ignition, 'spec.ignition', 'cannot go with bootstrap.format cloud-init'],
    [mixesFormats, 'spec.cloudInit', 'cannot go with bootstrap.format ignition'],
    ...(format === 'raw' ? rawRules(spec) : []),
    [
      needsBucket && !given('cluster.s3Bucket'),
      'cluster.s3Bucket',
      "is required to store this machine's bootstrap data",
    ],
    [
      spec.instanceMetadataOptions?.httpEndpoint === 'disabled',
      'spec.instanceMetadataOptions.httpEndpoint',
      'cannot be disabled: the machine reads its user data from that endpoint',
    ],
  ];
}

function kubeadmRules({ bootstrap: { format, s3Uri }, given }: Draft): Rule[] {
  if (format !== 'kubeadm') return [];
  return [
    [!given('cluster.kubernetes.endpoint'), 'cluster.kubernetes.endpoint', 'is required'],
    [!given('kubernetesVersion'), 'kubernetesVersion', 'is required with kubeadm data'],
    [s3Uri, 'bootstrap.s3Uri', 'cannot go with kubeadm data, which a plan must be able to compare'],
    [given('joinBootstrap'), 'joinBootstrap', 'cannot go with kubeadm data, which both starts and joins'],
  ];
}

/** Raw data may go with settings that ask for plain user data, which CAPA's users write for such systems. */
function rawRules(spec: MachineSpec): Rule[] {
  const message = 'cannot go with bootstrap.format raw, whose bytes are the user data as they are';
  const { storageType, proxy, tls } = spec.ignition ?? {};
  const namesStore = !['secrets-manager', 'inline'].includes(storeFor('cloud-init', spec));
  return [
    [spec.ignition && (storageType !== 'UnencryptedUserData' || (proxy ?? tls)), 'spec.ignition', message],
    [namesStore, 'spec.cloudInit.secureSecretsBackend', message],
    [spec.uncompressedUserData === false, 'spec.uncompressedUserData', `false ${message}. Gzip the data yourself`],
  ];
}

function tagRules({ cluster, spec }: Draft): Rule[] {
  const described = descriptiveTags({ name: '', ...cluster }, { name: '', role: 'node', spec });
  const onInstance = Object.keys(described).length + ENGINE_TAGS_ON_INSTANCE;
  const onHost = Object.keys({ ...described, ...spec.dynamicHostAllocation?.tags }).length + ENGINE_TAGS_ON_HOST;
  const [count, path] =
    onHost > onInstance ? [onHost, 'spec.dynamicHostAllocation.tags'] : [onInstance, 'spec.additionalTags'];
  const message = `has ${count - MAX_TAGS} too many: EC2 allows ${MAX_TAGS} tags, the cluster's and the engine's included`;
  return [[count > MAX_TAGS, path, message]];
}

function fallbackProblems(draft: Draft): Problem[] {
  const [own = [], ...overlaid] = candidateSpecs(draft).map(specRuleProblems);
  return overlaid.flatMap((problems, index) => {
    const path = `fallbacks[${index}]`;
    const { subnet } = draft.fallbacks?.[index] ?? {};
    const added = problems.filter((problem) => !own.some(({ path }) => path === problem.path));
    return [
      ...added.map((problem) => ({ path, message: `with this fallback, spec.${problem.path} ${problem.message}` })),
      ...brokenRules([
        [subnet && !subnet.id && !subnet.filters?.length, `${path}.subnet`, 'needs id or filters'],
        [subnet && draft.spec.networkInterfaces?.length, `${path}.subnet`, 'cannot go with spec.networkInterfaces'],
      ]),
    ];
  });
}
