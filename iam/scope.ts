import { RequestError } from '../contract/core/failures.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { MachineEntry, Role } from '../contract/schemas/requests.js';
import { SECRET_ROOTS } from '../model/stored-names.js';
import { diskKeys, launchedSpecs } from './features.js';

export interface Subject {
  cluster?: Partial<Cluster>;
  machines?: MachineEntry[];
  /** The roles in the machines' instance profiles, by name or ARN. A request names only the profiles. */
  roles?: string[];
}

/** The subject, with the names and ARNs to which its policies are narrowed. */
export interface Scope extends Required<Subject> {
  /** `*` for any cluster that the engine manages. */
  name: string;
  region: string;
  arn: (service: string, resource: string, account?: string) => string;
  globalArn: (service: 'iam' | 's3', resource: string) => string;
  bucket: string;
  objects: Record<Role, string>;
  secrets: string;
  parameters: string;
  /** As the request writes them: ids, aliases or the ARNs of either. */
  diskKeys: string[];
}

const PARTITIONS: [regionPrefix: string, partition: string][] = [
  ['cn-', 'aws-cn'],
  ['us-gov-', 'aws-us-gov'],
  ['us-iso-', 'aws-iso'],
  ['us-isob-', 'aws-iso-b'],
  ['eu-isoe-', 'aws-iso-e'],
  ['us-isof-', 'aws-iso-f'],
  ['eusc-', 'aws-eusc'],
];

export function scopeOf({ cluster = {}, machines = [], roles = [] }: Subject): Scope {
  const keys = distinct(diskKeys(launchedSpecs(machines)));
  refuseWildcards(cluster, keys);
  const { name = '*', region = '*', s3Bucket } = cluster;
  const partition = PARTITIONS.find(([prefix]) => region.startsWith(prefix))?.[1] ?? 'aws';
  const arn: Scope['arn'] = (service, resource, account = '*') =>
    `arn:${partition}:${service}:${region}:${account}:${resource}`;
  const globalArn: Scope['globalArn'] = (service, resource) =>
    `arn:${partition}:${service}::${service === 'iam' ? '*' : ''}:${resource}`;
  const bucket = globalArn('s3', s3Bucket?.name ?? '*');
  return {
    cluster,
    machines,
    roles,
    name,
    region,
    arn,
    globalArn,
    bucket,
    objects: {
      'control-plane': `${bucket}/control-plane/*/millwright/${name}/*`,
      node: `${bucket}/node/*/millwright/${name}/*`,
    },
    secrets: arn('secretsmanager', `secret:${SECRET_ROOTS['secrets-manager']}/${name}/*`),
    parameters: arn('ssm', `parameter${SECRET_ROOTS['ssm-parameter-store']}/${name}/*`),
    diskKeys: keys,
  };
}

/** IAM reads `*`, `?` and `${…}` in a name as patterns, which would widen a policy past the request. */
function refuseWildcards(cluster: Partial<Cluster>, keys: string[]): void {
  const named = {
    'cluster.identity.roleArn': [cluster.identity?.roleArn],
    'cluster.s3Bucket.kmsKeyId': [cluster.s3Bucket?.kmsKeyId],
    'cluster.snapshots.kmsKeyId': [cluster.snapshots?.kmsKeyId],
    'cluster.controlPlaneTargetGroups': cluster.controlPlaneTargetGroups?.map(({ arn }) => arn),
    'cluster.controlPlaneClassicLoadBalancers': cluster.controlPlaneClassicLoadBalancers,
    encryptionKey: keys,
  };
  for (const [path, names = []] of Object.entries(named)) {
    if (names.some((one) => /[*?$]/.test(one ?? '')))
      throw RequestError.at(path, 'has *, ? or $ in it, which a policy would take for a wildcard. Give the exact name');
  }
}

export function distinct(values: (string | undefined)[]): string[] {
  return [...new Set(values)].flatMap((value) => (value ? [value] : []));
}
