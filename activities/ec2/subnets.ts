import { DescribeAvailabilityZonesCommand, type Filter, paginateDescribeSubnets } from '@aws-sdk/client-ec2';
import { RequestError } from '../../contract/core/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { ResourceReference } from '../../contract/schemas/common.js';
import type { MachineEntry } from '../../contract/schemas/requests.js';
import { collect } from '../aws/batches.js';
import type { Aws } from '../aws/sessions.js';
import { blaming } from '../runtime/failures.js';

export interface Subnet {
  subnetId: string;
  availabilityZone: string;
  vpcId: string;
  hasIpv6?: boolean;
}

export type Subnets = [Subnet, ...Subnet[]];
export interface ZoneChoice extends Pick<MachineEntry, 'failureDomain' | 'zoneIndex'> {
  /** Where the machine is, or the zone that its spread gives it. It outranks `zoneIndex`, if the spec allows it. */
  preferred?: { zone: string; subnetId?: string };
}

/** Not escaped: in filters that the user wrote, `*` and `?` are meant as wildcards. */
export function ec2Filters({ filters = [] }: ResourceReference): Filter[] {
  return filters.map(({ name, values }) => ({ Name: name, Values: values }));
}

export function describeReference({ id, filters = [] }: ResourceReference): string {
  return [...(id ? [id] : []), ...filters.map(({ name, values }) => `${name}=${values.join(',')}`)].join(' and ');
}

function pathOf({ filters }: ResourceReference, parent: string): string {
  return `${parent}.${filters?.length ? 'filters' : 'id'}`;
}

function findSubnets(aws: Aws, reference: ResourceReference, parent: string): Promise<Subnets> {
  const { id, filters = [] } = reference;
  const path = pathOf(reference, parent);
  return aws.lookups.get(['subnets', reference, path], async () => {
    const input = { ...(id && { SubnetIds: [id] }), ...(filters.length > 0 && { Filters: ec2Filters(reference) }) };
    const pages = paginateDescribeSubnets({ client: aws.clients.ec2 }, input);
    const found = await collect(pages, ({ Subnets }) => Subnets).catch(blaming(path));
    const [first, ...others] = found
      .map(({ SubnetId = '', AvailabilityZone = '', VpcId = '', Ipv6CidrBlockAssociationSet: blocks = [] }) => ({
        subnetId: SubnetId,
        availabilityZone: AvailabilityZone,
        vpcId: VpcId,
        hasIpv6: blocks.some(({ Ipv6CidrBlockState }) => !/^(disassociat|fail)/.test(Ipv6CidrBlockState?.State ?? '')),
      }))
      .sort((a, b) => a.subnetId.localeCompare(b.subnetId));
    if (first) return [first, ...others];
    throw RequestError.at(path, `no subnet in ${aws.region} matches ${describeReference(reference)}`);
  });
}

/** Looks up a list of subnets, which must not be empty. */
export async function findListed(aws: Aws, listed: ResourceReference[], path: string): Promise<Subnets> {
  const found = await Promise.all(listed.map((subnet, index) => findSubnets(aws, subnet, `${path}[${index}]`)));
  return found.flat() as Subnets;
}

/** The cluster without the listed subnets that do not exist. Its first subnet must exist. */
export async function withExistingSubnets(aws: Aws, cluster: Cluster): Promise<Cluster> {
  const subnets = (cluster.subnets ?? []).map((subnet, index) =>
    findSubnets(aws, subnet, `cluster.subnets[${index}]`).then(
      () => [subnet],
      (error: unknown) => (index > 0 && error instanceof RequestError ? [] : Promise.reject(error as Error)),
    ),
  );
  return { ...cluster, subnets: (await Promise.all(subnets)).flat() };
}

function isListedBy({ subnets = [] }: Cluster, { subnetId }: Subnet): boolean {
  return subnets.some(({ id }) => id === subnetId);
}

/** The VPC of the cluster's first subnet, if it lists any. */
async function vpcOf(aws: Aws, { subnets: [first] = [] }: Cluster): Promise<string | undefined> {
  return first && (await findSubnets(aws, first, 'cluster.subnets[0]'))[0].vpcId;
}

/** Returns a warning if the subnet is neither the cluster's nor in its VPC. */
export async function outsideVpc(aws: Aws, cluster: Cluster, subnet: Subnet): Promise<string | undefined> {
  const vpcId = isListedBy(cluster, subnet) ? undefined : await vpcOf(aws, cluster);
  if (!vpcId || vpcId === subnet.vpcId) return undefined;
  return `${subnet.subnetId} is in ${subnet.vpcId}, but the cluster's subnets are in ${vpcId}`;
}

export function namesSubnet(reference?: ResourceReference): reference is ResourceReference {
  return Boolean(reference?.id) || Boolean(reference?.filters?.length);
}

/** The subnets that a spec may use, best first: those that it names, or else the cluster's. */
export async function subnetsFor(
  aws: Aws,
  cluster: Cluster,
  reference: ResourceReference | undefined,
  failureDomain?: string,
): Promise<Subnets> {
  if (!namesSubnet(reference)) {
    return within(failureDomain, await findListed(aws, cluster.subnets ?? [], 'cluster.subnets'), 'failureDomain');
  }
  const path = pathOf(reference, 'spec.subnet');
  const matches = await findSubnets(aws, reference, 'spec.subnet');
  if (reference.id) return within(failureDomain, matches, path);

  // Filters can match all over an account, so the cluster's own subnets lead, then the rest of its VPC.
  const objections = await Promise.all(matches.map((subnet) => outsideVpc(aws, cluster, subnet)));
  const [best, ...others] = matches
    .filter((_, index) => !objections[index])
    .sort((a, b) => Number(isListedBy(cluster, b)) - Number(isListedBy(cluster, a)));
  if (best) return within(failureDomain, [best, ...others], path);
  throw RequestError.at(path, `they match only in another VPC: ${objections[0] ?? ''}. If that is meant, give its id`);
}

export function zonesOf(subnets: Subnet[]): string[] {
  return [...new Set(subnets.map(({ availabilityZone }) => availabilityZone))].sort();
}

export function inZone(zone: string | undefined, subnets: Subnet[]): Subnet[] {
  return subnets.filter(({ availabilityZone }) => availabilityZone === (zone ?? availabilityZone));
}

export function inVpcOfFirst(subnets: Subnets): Subnet[] {
  return subnets.filter(({ vpcId }) => vpcId === subnets[0].vpcId);
}

/** The subnets that are in the failure domain, if one is given. If none is, it blames `path`. */
export function within(failureDomain: string | undefined, subnets: Subnets, path: string): Subnets {
  const [first, ...others] = inZone(failureDomain, subnets);
  if (first) return [first, ...others];
  const actual =
    subnets.length === 1 ? `${subnets[0].subnetId} is` : `the ${subnets.length} subnets to choose from are`;
  throw RequestError.at(
    path,
    `the failure domain is ${failureDomain ?? ''}, but ${actual} in ${zonesOf(subnets).join(', ')}`,
  );
}

/** An Elastic IP works only within its border group: a region's own zones share one, and a Local Zone has another. */
export function borderGroupOf(aws: Aws, zone: string): Promise<string> {
  return aws.lookups.get(['border group', zone], async () => {
    const command = new DescribeAvailabilityZonesCommand({ ZoneNames: [zone] });
    const { AvailabilityZones: [found] = [] } = await aws.clients.ec2.send(command);
    return found?.NetworkBorderGroup ?? aws.region;
  });
}
