import { keepsKeysInSecretsManager, storeFor } from '../contract/bootstrap.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { MachineEntry } from '../contract/schemas/requests.js';
import type { MachineSpec } from '../contract/schemas/spec.js';
import { candidateSpecs } from '../contract/spec.js';

export const IAM_FEATURES = [
  's3',
  's3-uri',
  'secrets-manager',
  'ssm-parameter-store',
  'cluster-keys',
  'snapshots',
  'instance-profile',
  'image-lookup',
  'eks-image',
  'load-balancers',
  'elastic-ip',
  'dedicated-host',
  'spot',
  'kms',
  'any-ebs-key',
  'adopt',
  'force',
  'search',
  'update',
  'diagnose',
] as const;

export type IamFeature = (typeof IAM_FEATURES)[number];

/** Every spec that these machines might be launched from. */
export function launchedSpecs(machines: MachineEntry[]): MachineSpec[] {
  return machines.filter(({ adopt }) => !adopt).flatMap(candidateSpecs);
}

/** The KMS key of each disk, or `undefined` where none is named. A spec with no `rootVolume` still has a root disk. */
export function diskKeys(specs: MachineSpec[]): (string | undefined)[] {
  return specs.flatMap(({ rootVolume, nonRootVolumes = [] }) =>
    [rootVolume, ...nonRootVolumes].map((volume) => volume?.encryptionKey),
  );
}

/** The features that the machines use. Pass a pool as one of its members. `force` must always be asked for by name. */
export function featuresOf(cluster: Partial<Cluster> | undefined, machines: MachineEntry[]): IamFeature[] {
  const specs = launchedSpecs(machines);
  const stores = machines.filter(({ adopt }) => !adopt).map(({ bootstrap, spec }) => storeFor(bootstrap?.format, spec));
  const used: Record<IamFeature, unknown> = {
    s3: cluster?.s3Bucket ?? stores.includes('s3'),
    's3-uri': machines.some(({ bootstrap }) => bootstrap?.s3Uri),
    'secrets-manager': stores.includes('secrets-manager'),
    'ssm-parameter-store': stores.includes('ssm-parameter-store'),
    // Masters that avoid Secrets Manager must be given their keys.
    'cluster-keys': machines.some(
      ({ role, bootstrap, spec }) =>
        role === 'control-plane' && bootstrap?.format === 'kubeadm' && keepsKeysInSecretsManager(spec),
    ),
    snapshots: cluster?.snapshots,
    'instance-profile': specs.some((spec) => spec.iamInstanceProfile),
    'image-lookup': specs.some(({ ami }) => !ami?.id),
    'eks-image': specs.some(({ ami }) => !ami?.id && ami?.eksLookupType),
    'load-balancers': [cluster?.controlPlaneTargetGroups, cluster?.controlPlaneClassicLoadBalancers].some(
      (list) => list?.length,
    ),
    'elastic-ip': specs.some((spec) => spec.elasticIpPool),
    'dedicated-host': specs.some((spec) => spec.dynamicHostAllocation),
    spot: specs.some((spec) => spec.spotMarketOptions ?? spec.marketType === 'Spot'),
    kms: cluster?.s3Bucket?.kmsKeyId ?? diskKeys(specs).some(Boolean),
    // A disk that names no key gets its image's or the account's default, and a request shows neither.
    'any-ebs-key': diskKeys(specs).some((key) => !key),
    adopt: machines.some(({ adopt }) => adopt),
    force: false,
    search: true,
    update: true,
    diagnose: true,
  };
  return IAM_FEATURES.filter((feature) => used[feature]);
}
