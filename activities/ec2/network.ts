import {
  DescribeNetworkInterfacesCommand,
  DescribeSecurityGroupsCommand,
  DescribeSubnetsCommand,
  type Filter,
} from '@aws-sdk/client-ec2';
import { RequestError } from '../../contract/failures.js';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { ResourceReference } from '../../contract/schemas/common.js';
import type { Role } from '../../contract/schemas/requests.js';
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

  const isOwn = spec.subnet?.id ?? spec.subnet?.filters?.[0];
  const [{ subnetId, availabilityZone, vpcId }, ...others] = isOwn
    ? await findSubnets(aws, spec.subnet ?? {}, 'spec.subnet')
    : await findSubnets(aws, cluster.subnets?.[0] ?? {}, 'cluster.subnets[0]');
  const extraGroups = await Promise.all(
    additional.map((group, index) => findGroups(aws, group, vpcId, `spec.additionalSecurityGroups[${index}]`)),
  );
  return {
    subnetId,
    availabilityZone,
    securityGroupIds: [...new Set([...roleGroups, ...extraGroups.flat()])],
    warnings: others.length > 0 ? [`the subnet filters match ${others.length + 1} subnets; using ${subnetId}`] : [],
  };
}

function groupsForRole(cluster: Cluster, role: Role, spec: MachineSpec): string[] {
  const groups = { ...cluster.securityGroups, ...spec.securityGroupOverrides };
  const ids = [groups.node, groups.lb, groups['node-eks-additional'], role === 'control-plane' && groups.controlplane];
  return ids.filter((id) => typeof id === 'string');
}

function ec2Filters({ filters = [] }: ResourceReference): Filter[] {
  return filters.map(({ name, values }) => ({ Name: name, Values: values }));
}

function describeFilters({ filters = [] }: ResourceReference): string {
  return filters.map(({ name, values }) => `${name}=${values.join(',')}`).join(' and ');
}

function findSubnets(aws: Aws, reference: ResourceReference, parent: string): Promise<[Subnet, ...Subnet[]]> {
  const path = `${parent}.${reference.id ? 'id' : 'filters'}`;
  return aws.lookups.get(['subnets', reference, path], async () => {
    const input = reference.id ? { SubnetIds: [reference.id] } : { Filters: ec2Filters(reference) };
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
    throw RequestError.at(path, `no subnet in ${aws.region} matches ${reference.id ?? describeFilters(reference)}`);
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
    throw RequestError.at(path, `no security group in ${vpcId} matches ${describeFilters(reference)}`);
  });
}

async function placeOfInterfaces(aws: Aws, ids: string[]): Promise<Omit<Subnet, 'vpcId'>> {
  const command = new DescribeNetworkInterfacesCommand({ NetworkInterfaceIds: ids });
  const { NetworkInterfaces = [] } = await aws.clients.ec2.send(command).catch(blaming('spec.networkInterfaces'));
  const primary = NetworkInterfaces.find(({ NetworkInterfaceId }) => NetworkInterfaceId === ids[0]);
  return { subnetId: primary?.SubnetId ?? '', availabilityZone: primary?.AvailabilityZone ?? '' };
}
