import { namedInstanceId } from '../contract/candidates.js';
import { RequestError } from '../contract/failures.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { MachineEntry } from '../contract/schemas/requests.js';
import { SECRET_ROOTS } from '../model/stored-names.js';
import { diskKeys, launchedSpecs } from './features.js';

export interface Subject {
  cluster?: Partial<Cluster>;
  machines?: MachineEntry[];
  /** The roles in the machines' instance profiles, by name or ARN. A request names only the profiles. */
  roles?: string[];
}

/** What a policy can be narrowed to. An empty list means that the request names none. */
export interface Scope {
  /** `*` for any cluster that the engine manages. */
  name: string;
  region: string;
  arn: (service: string, resource: string) => string;
  globalArn: (service: 'iam' | 's3', resource: string) => string;
  bucket: string;
  objects: { controlPlane: string; node: string };
  secrets: string;
  parameters: string;
  eksParameters: string;
  sourceObjects: string[];
  targetGroups: string[];
  classicBalancers: string[];
  adopted: string[];
  roles: string[];
  areRolesAssumed: boolean;
  /** As the request writes them: ids, aliases or the ARNs of either. */
  keys: { bucket: string[]; disks: string[] };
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
  refuseWildcards({ cluster, machines });
  const { name = '*', region = '*', s3Bucket } = cluster;
  const partition = PARTITIONS.find(([prefix]) => region.startsWith(prefix))?.[1] ?? 'aws';
  const arn: Scope['arn'] = (service, resource) => `arn:${partition}:${service}:${region}:*:${resource}`;
  const globalArn: Scope['globalArn'] = (service, resource) =>
    `arn:${partition}:${service}::${service === 'iam' ? '*' : ''}:${resource}`;
  const bucket = globalArn('s3', s3Bucket?.name ?? '*');
  const specs = launchedSpecs(machines);
  const likely = specs.flatMap(({ iamInstanceProfile }) => (iamInstanceProfile ? likelyRoles(iamInstanceProfile) : []));
  return {
    name,
    region,
    arn,
    globalArn,
    bucket,
    objects: {
      controlPlane: `${bucket}/control-plane/*/millwright/${name}/*`,
      node: `${bucket}/node/*/millwright/${name}/*`,
    },
    secrets: arn('secretsmanager', `secret:${SECRET_ROOTS['secrets-manager']}/${name}/*`),
    parameters: arn('ssm', `parameter${SECRET_ROOTS['ssm-parameter-store']}/${name}/*`),
    eksParameters: `arn:${partition}:ssm:${region}::parameter/aws/service/eks/optimized-ami/*`,
    sourceObjects: distinct(machines.map(({ bootstrap }) => bootstrap?.s3Uri?.split('/')[2])).map((source) =>
      globalArn('s3', `${source}/*`),
    ),
    targetGroups: (cluster.controlPlaneTargetGroups ?? []).map((group) => group.arn),
    classicBalancers: (cluster.controlPlaneClassicLoadBalancers ?? []).map((balancer) =>
      arn('elasticloadbalancing', `loadbalancer/${balancer}`),
    ),
    adopted: distinct(machines.map(({ adopt, spec }) => (adopt ? namedInstanceId(spec) : undefined))).map((id) =>
      arn('ec2', `instance/${id}`),
    ),
    roles: distinct(roles.length > 0 ? roles : likely).map((role) =>
      role.startsWith('arn:') ? role : globalArn('iam', `role/${role.replace(/^\//, '')}`),
    ),
    areRolesAssumed: roles.length === 0,
    keys: { bucket: distinct([s3Bucket?.kmsKeyId]), disks: distinct(diskKeys(specs)) },
  };
}

/** IAM reads `*`, `?` and `${…}` in a name as patterns, which would widen a policy past the request. */
function refuseWildcards({ cluster = {}, machines = [] }: Subject): void {
  const specs = launchedSpecs(machines);
  const named = {
    'cluster.identity.roleArn': [cluster.identity?.roleArn],
    'cluster.s3Bucket.kmsKeyId': [cluster.s3Bucket?.kmsKeyId],
    'cluster.controlPlaneTargetGroups': cluster.controlPlaneTargetGroups?.map(({ arn }) => arn),
    'cluster.controlPlaneClassicLoadBalancers': cluster.controlPlaneClassicLoadBalancers,
    encryptionKey: diskKeys(specs),
  };
  for (const [path, names = []] of Object.entries(named)) {
    if (names.some((one) => /[*?$]/.test(one ?? '')))
      throw RequestError.at(path, 'has *, ? or $ in it, which a policy would take for a wildcard. Give the exact name');
  }
}

/** CAPA and AWS's console give a role its profile's name. The OpenShift installer pairs `x-profile` with `x-role`. */
function likelyRoles(profile: string): string[] {
  const name = profile.replace(/^arn:.*:instance-profile\//, '');
  return [name, name.replace(/-profile$/, '-role')];
}

function distinct(values: (string | undefined)[]): string[] {
  return [...new Set(values)].flatMap((value) => (value ? [value] : []));
}
