import { DescribeNetworkInterfacesCommand, paginateDescribeSecurityGroups } from '@aws-sdk/client-ec2';
import { RequestError } from '../../contract/core/failures.js';
import { uniqueBy } from '../../contract/core/lists.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { ResourceReference } from '../../contract/schemas/common.js';
import type { Pool, Role } from '../../contract/schemas/requests.js';
import type { MachineSpec } from '../../contract/schemas/spec.js';
import { collect } from '../aws/batches.js';
import type { Aws } from '../aws/sessions.js';
import { blaming } from '../runtime/failures.js';
import {
  describeReference,
  ec2Filters,
  findListed,
  inVpcOfFirst,
  inZone,
  namesSubnet,
  outsideVpc,
  type Subnet,
  type Subnets,
  subnetsFor,
  withExistingSubnets,
  within,
  type ZoneChoice,
  zonesOf,
} from './subnets.js';

export interface ResolvedNetwork {
  subnetId: string;
  availabilityZone: string;
  securityGroupIds: string[];
  /** The other subnets that the machine may use, should this one have no capacity. */
  spares: Subnet[];
  warnings: string[];
}

export const NO_PRIMARY_IPV6 =
  'a subnet has IPv6, but its instances get no primary IPv6 address, which an IPv6 target group needs and CAPA gives ' +
  'in an IPv6 cluster: set spec.assignPrimaryIPv6 to enabled, or to disabled if that is meant';

export async function resolveNetwork(
  aws: Aws,
  cluster: Cluster,
  role: Role,
  spec: MachineSpec,
  zone: ZoneChoice = {},
): Promise<ResolvedNetwork> {
  const { additionalSecurityGroups: additional = [], networkInterfaces = [] } = spec;
  const hasInterfaces = networkInterfaces.length > 0;
  const [subnet, ...spares] = hasInterfaces
    ? [await subnetOfInterfaces(aws, networkInterfaces, zone)]
    : await chooseSubnets(aws, cluster, spec.subnet, zone);
  const { subnetId, availabilityZone, vpcId } = subnet;
  const securityGroupIds = hasInterfaces ? [] : await securityGroupsFor(aws, cluster, role, spec, vpcId);
  const asksForGroups = groupsForRole(cluster, role, spec).length + additional.length > 0;
  const warnings = [
    namesSubnet(spec.subnet) &&
      spares.length > 0 &&
      `the subnet filters match ${spares.length + 1} subnets; using ${subnetId}`,
    await outsideVpc(aws, cluster, subnet),
    subnet.hasIpv6 && !spec.assignPrimaryIPv6 && NO_PRIMARY_IPV6,
    hasInterfaces &&
      asksForGroups &&
      'security groups are not applied to spec.networkInterfaces: they keep the groups that they have',
    !hasInterfaces &&
      !asksForGroups &&
      `no security group is given, so EC2 uses the default security group of ${vpcId}: ` +
        'set cluster.securityGroups or spec.additionalSecurityGroups',
  ];
  return {
    subnetId,
    availabilityZone,
    securityGroupIds,
    spares,
    warnings: warnings.filter((text) => typeof text === 'string'),
  };
}

/** The subnets to try, in order. A machine that is spread over zones keeps to its own. */
async function chooseSubnets(
  aws: Aws,
  cluster: Cluster,
  reference: ResourceReference | undefined,
  { failureDomain, zoneIndex, preferred }: ZoneChoice,
): Promise<Subnets> {
  // With no zone to find, the cluster's first subnet will do, and the others are only spares.
  const needsAll = namesSubnet(reference) || (failureDomain ?? zoneIndex) !== undefined;
  const known = needsAll ? cluster : await withExistingSubnets(aws, cluster);
  const usable = inVpcOfFirst(await subnetsFor(aws, known, reference, failureDomain));

  const zones = zonesOf(usable);
  const zone = zones.find((one) => one === preferred?.zone) ?? zones[(zoneIndex ?? NaN) % zones.length];
  const rank = ({ subnetId, availabilityZone }: Subnet): number =>
    Number(subnetId !== preferred?.subnetId) + Number(availabilityZone !== zone);
  const choices = uniqueBy(zoneIndex === undefined ? usable : inZone(zone, usable), ({ subnetId }) => subnetId);
  return choices.sort((a, b) => rank(a) - rank(b)) as Subnets;
}

/** The subnet of the primary interface. */
async function subnetOfInterfaces(aws: Aws, ids: string[], { failureDomain }: ZoneChoice): Promise<Subnet> {
  const command = new DescribeNetworkInterfacesCommand({ NetworkInterfaceIds: ids });
  const { NetworkInterfaces = [] } = await aws.clients.ec2.send(command).catch(blaming('spec.networkInterfaces'));
  const interfaces = ids.map((id) => NetworkInterfaces.find(({ NetworkInterfaceId }) => NetworkInterfaceId === id));
  for (const [index, { NetworkInterfaceId: id = '', AvailabilityZone: zone = '' } = {}] of interfaces.entries()) {
    if (!failureDomain || zone === failureDomain) continue;
    throw RequestError.at(
      `spec.networkInterfaces[${index}]`,
      `the failure domain is ${failureDomain}, but ${id} is in ${zone}`,
    );
  }
  const { SubnetId = '', AvailabilityZone = '', VpcId = '' } = interfaces[0] ?? {};
  return { subnetId: SubnetId, availabilityZone: AvailabilityZone, vpcId: VpcId };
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

async function findGroups(aws: Aws, reference: ResourceReference, vpcId: string, parent: string): Promise<string[]> {
  if (reference.id) return [reference.id];
  const path = `${parent}.filters`;
  return aws.lookups.get(['groups', reference, vpcId, path], async () => {
    const Filters = [...ec2Filters(reference), { Name: 'vpc-id', Values: [vpcId] }];
    const pages = paginateDescribeSecurityGroups({ client: aws.clients.ec2 }, { Filters });
    const found = await collect(pages, ({ SecurityGroups }) => SecurityGroups).catch(blaming(path));
    if (found.length > 0) return found.map(({ GroupId = '' }) => GroupId).sort();
    throw RequestError.at(path, `no security group in ${vpcId} matches ${describeReference(reference)}`);
  });
}

/**
 * The subnets that a pool's members are spread over: its own, else its spec's, else the cluster's. The zones take turns
 * in the list, so that a small pool is spread over them too.
 */
export async function subnetsOfPool(
  aws: Aws,
  cluster: Cluster,
  { subnets: listed = [], spec, failureDomain }: Pick<Pool, 'subnets' | 'spec' | 'failureDomain'>,
): Promise<string[]> {
  const usable =
    listed.length > 0
      ? await poolsOwnSubnets(aws, listed, failureDomain)
      : inVpcOfFirst(await subnetsFor(aws, cluster, spec.subnet, failureDomain));
  const byZone = zonesOf(usable).map((zone) => [...new Set(inZone(zone, usable).map(({ subnetId }) => subnetId))]);
  const rounds = Math.max(...byZone.map(({ length }) => length));
  return Array.from({ length: rounds }, (_, round) => byZone.flatMap((ids) => ids[round] ?? [])).flat();
}

/** The subnets that a pool lists itself. Each was asked for by id, so one that cannot be used is refused and not skipped. */
async function poolsOwnSubnets(aws: Aws, listed: ResourceReference[], failureDomain?: string): Promise<Subnet[]> {
  const subnets = await findListed(aws, listed, 'subnets');
  const [first] = subnets;
  for (const [index, subnet] of subnets.entries()) {
    const path = `subnets[${index}].id`;
    within(failureDomain, [subnet], path);
    if (subnet.vpcId === first.vpcId) continue;
    throw RequestError.at(path, `${subnet.subnetId} is in ${subnet.vpcId}, but ${first.subnetId} is in ${first.vpcId}`);
  }
  return subnets;
}
