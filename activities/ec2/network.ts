import {
  DescribeNetworkInterfacesCommand,
  DescribeSecurityGroupsCommand,
  DescribeSubnetsCommand,
  type Filter,
} from '@aws-sdk/client-ec2';
import { RequestError } from '../../contract/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { ResourceReference } from '../../contract/schemas/common.js';
import type { Pool, Role } from '../../contract/schemas/requests.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import { allPages } from '../aws/pages.js';
import type { Aws } from '../aws/sessions.js';
import { blaming } from '../runtime/failures.js';

export interface ResolvedNetwork {
  subnetId: string;
  availabilityZone: string;
  securityGroupIds: string[];
  warnings: string[];
}

interface Subnet {
  subnetId: string;
  availabilityZone: string;
  vpcId: string;
}

type Subnets = [Subnet, ...Subnet[]];

export async function resolveNetwork(
  aws: Aws,
  cluster: Cluster,
  role: Role,
  spec: MachineSpec,
): Promise<ResolvedNetwork> {
  const roleGroups = groupsForRole(cluster, role, spec);
  const { additionalSecurityGroups: additional = [], networkInterfaces = [] } = spec;
  if (networkInterfaces.length > 0) {
    const ignored = 'security groups are not applied to spec.networkInterfaces: they keep the groups that they have';
    const warnings = roleGroups.length + additional.length > 0 ? [ignored] : [];
    return { ...(await placeOfInterfaces(aws, networkInterfaces)), securityGroupIds: [], warnings };
  }

  const [{ subnetId, availabilityZone, vpcId }, ...others] = await subnetsFor(aws, cluster, spec.subnet);
  return {
    subnetId,
    availabilityZone,
    securityGroupIds: await securityGroupsFor(aws, cluster, role, spec, vpcId),
    warnings: others.length > 0 ? [`the subnet filters match ${others.length + 1} subnets; using ${subnetId}`] : [],
  };
}

/** Best first. Filters can match all over an account, so the cluster's own subnets lead, then the rest of its VPC. */
async function subnetsFor(aws: Aws, cluster: Cluster, reference: ResourceReference = {}): Promise<Subnets> {
  const { subnets: listed = [] } = cluster;
  const clusterDefault = (): Promise<Subnets> => findSubnets(aws, listed[0] ?? {}, 'cluster.subnets[0]');
  if (!reference.id && !reference.filters?.length) return clusterDefault();

  const matches = await findSubnets(aws, reference, 'spec.subnet');
  if (matches.length === 1 || listed.length === 0) return matches;
  const [{ vpcId: clusterVpc }] = await clusterDefault();
  const distance = ({ subnetId, vpcId }: Subnet): number =>
    listed.some(({ id }) => id === subnetId) ? 0 : vpcId === clusterVpc ? 1 : 2;
  return matches.toSorted((a, b) => distance(a) - distance(b)) as Subnets;
}

/** The groups that a launch into this VPC would get. Their lookups are shared, so many machines cost no more calls. */
export async function securityGroupsFor(
  aws: Aws,
  cluster: Cluster,
  role: Role,
  spec: MachineSpec,
  vpcId: string,
): Promise<string[]> {
  const additional = (spec.additionalSecurityGroups ?? []).map((group, index) =>
    findGroups(aws, group, vpcId, `spec.additionalSecurityGroups[${index}]`),
  );
  return [...new Set([...groupsForRole(cluster, role, spec), ...(await Promise.all(additional)).flat()])];
}

function groupsForRole(cluster: Cluster, role: Role, spec: MachineSpec): string[] {
  const groups = { ...cluster.securityGroups, ...spec.securityGroupOverrides };
  const ids = [groups.node, groups.lb, groups['node-eks-additional'], role === 'control-plane' && groups.controlplane];
  return ids.filter((id) => typeof id === 'string');
}

/** Not escaped: in filters that the user wrote, `*` and `?` are meant as wildcards. */
function ec2Filters({ filters = [] }: ResourceReference): Filter[] {
  return filters.map(({ name, values }) => ({ Name: name, Values: values }));
}

function describeReference({ id, filters = [] }: ResourceReference): string {
  return [...(id ? [id] : []), ...filters.map(({ name, values }) => `${name}=${values.join(',')}`)].join(' and ');
}

function findSubnets(aws: Aws, reference: ResourceReference, parent: string): Promise<Subnets> {
  const { id, filters = [] } = reference;
  const path = `${parent}.${filters.length > 0 ? 'filters' : 'id'}`;
  return aws.lookups.get(['subnets', reference, path], async () => {
    const input = { ...(id && { SubnetIds: [id] }), ...(filters.length > 0 && { Filters: ec2Filters(reference) }) };
    const found = await allPages(
      (NextToken) => aws.clients.ec2.send(new DescribeSubnetsCommand({ ...input, NextToken })),
      ({ Subnets }) => Subnets,
    ).catch(blaming(path));
    const [first, ...others] = found
      .map(({ SubnetId = '', AvailabilityZone = '', VpcId = '' }) => ({
        subnetId: SubnetId,
        availabilityZone: AvailabilityZone,
        vpcId: VpcId,
      }))
      .sort((a, b) => a.subnetId.localeCompare(b.subnetId));
    if (first) return [first, ...others];
    throw RequestError.at(path, `no subnet in ${aws.region} matches ${describeReference(reference)}`);
  });
}

async function findGroups(aws: Aws, reference: ResourceReference, vpcId: string, parent: string): Promise<string[]> {
  if (reference.id) return [reference.id];
  const path = `${parent}.filters`;
  return aws.lookups.get(['groups', reference, vpcId, path], async () => {
    const Filters = [...ec2Filters(reference), { Name: 'vpc-id', Values: [vpcId] }];
    const found = await allPages(
      (NextToken) => aws.clients.ec2.send(new DescribeSecurityGroupsCommand({ Filters, NextToken })),
      ({ SecurityGroups }) => SecurityGroups,
    ).catch(blaming(path));
    if (found.length > 0) return found.map(({ GroupId = '' }) => GroupId).sort();
    throw RequestError.at(path, `no security group in ${vpcId} matches ${describeReference(reference)}`);
  });
}

async function placeOfInterfaces(aws: Aws, ids: string[]): Promise<Omit<Subnet, 'vpcId'>> {
  const command = new DescribeNetworkInterfacesCommand({ NetworkInterfaceIds: ids });
  const { NetworkInterfaces = [] } = await aws.clients.ec2.send(command).catch(blaming('spec.networkInterfaces'));
  const primary = NetworkInterfaces.find(({ NetworkInterfaceId }) => NetworkInterfaceId === ids[0]);
  return { subnetId: primary?.SubnetId ?? '', availabilityZone: primary?.AvailabilityZone ?? '' };
}

/** The subnets that a pool's members are spread over: its own, else its spec's, else the cluster's. */
export async function subnetsOfPool(
  aws: Aws,
  cluster: Cluster,
  pool: Pick<Pool, 'subnets' | 'spec' | 'failureDomain'>,
): Promise<string[]> {
  const { subnets = [], spec, failureDomain } = pool;
  const listed =
    subnets.length > 0 ? subnets : spec.subnet?.id || spec.subnet?.filters?.length ? [] : (cluster.subnets ?? []);
  const found =
    listed.length > 0
      ? (await Promise.all(listed.map((subnet, index) => findSubnets(aws, subnet, `subnets[${index}]`)))).flat()
      : await subnetsFor(aws, cluster, spec.subnet);
  const usable = found.filter(
    ({ vpcId, availabilityZone }) =>
      vpcId === found[0]?.vpcId && availabilityZone === (failureDomain ?? availabilityZone),
  );
  if (usable.length > 0) return [...new Set(usable.map(({ subnetId }) => subnetId))];
  throw RequestError.at('failureDomain', `none of the pool's subnets is in ${failureDomain ?? ''}`);
}
