import { DescribeSecurityGroupsCommand, DescribeSubnetsCommand, type Subnet } from '@aws-sdk/client-ec2';
import { DescribeInstanceHealthCommand } from '@aws-sdk/client-elastic-load-balancing';
import { DescribeTargetGroupsCommand, DescribeTargetHealthCommand } from '@aws-sdk/client-elastic-load-balancing-v2';
import type { Cluster } from '../../contract/schemas/cluster.js';
import type { InstanceView } from '../../model/instance.js';
import { ignoring } from '../aws/errors.js';
import { lackedZone, zonesOfBalancers } from '../ec2/balancer-zones.js';
import { securityGroupsFor } from '../ec2/network.js';
import { failed, ifDenied, type Inspection, ok, skipped, warning } from './checklist.js';
import type { CheckRequest, PlannedLaunch } from './planned-launches.js';

/** Checks every subnet that the request lists or that a launch would use. Returns the subnets by id. */
export async function checkSubnets(
  inspection: Inspection,
  { cluster, pools = [] }: CheckRequest,
  launches: PlannedLaunch[],
  existing: InstanceView[],
): Promise<Map<string | undefined, Subnet | undefined>> {
  const listed = [cluster, ...pools].flatMap(({ subnets = [] }) => subnets.map(({ id }) => id));
  const ids = new Set([...listed, ...launches.flatMap(({ subnetId }) => subnetId ?? [])]);
  const found = [...ids].map(async (id) => {
    const wanted = launches.reduce((sum, { subnetId, addresses }) => sum + (subnetId === id ? addresses : 0), 0);
    const held = existing.filter(
      ({ subnetId, facts, member }) =>
        subnetId === id && launches.some(({ entry }) => entry.name === (facts?.machine ?? member?.pool)),
    );
    return [id, await checkSubnet(inspection, id, wanted - held.length)] as const;
  });
  return new Map(await Promise.all(found));
}

function checkSubnet({ list, aws }: Inspection, id: string, needed: number): Promise<Subnet | undefined> {
  return list.run('subnet', id, async () => {
    const command = new DescribeSubnetsCommand({ SubnetIds: [id] });
    const [subnet] = (await aws.clients.ec2.send(command).catch(ignoring('not-found')))?.Subnets ?? [];
    if (!subnet) return failed(`there is no such subnet in ${aws.region}. Check its id, the region and the account.`);
    const { AvailabilityZone = '', VpcId = '', AvailableIpAddressCount: free = 0, Ipv6Native } = subnet;
    const facts = `in ${AvailabilityZone} and ${VpcId}, with ${Ipv6Native ? 'IPv6 alone' : `${free} free addresses`}`;
    if (Ipv6Native || free > Math.max(needed, 0)) return ok(facts, subnet);
    return free < needed
      ? failed(`${facts}, and ${needed} are needed. Free some, or use a larger subnet or more of them.`, subnet)
      : warning(`${facts}, which leaves none for a replacement. Free some, or use a larger subnet.`, subnet);
  });
}

/** Returns the security groups that the launch would get, or `undefined` if any of them failed its check. */
export async function checkGroupsOf(
  inspection: Inspection,
  { label, cluster, entry: { role }, spec }: PlannedLaunch,
  vpcId: string | undefined,
): Promise<string[] | undefined> {
  const { list, aws } = inspection;
  if (spec.networkInterfaces?.length) return [];
  const groupsWith = (additionalSecurityGroups: PlannedLaunch['spec']['additionalSecurityGroups']): Promise<string[]> =>
    securityGroupsFor(aws, cluster, role, { ...spec, additionalSecurityGroups }, vpcId ?? '');
  const additional = spec.additionalSecurityGroups ?? [];
  const named = await groupsWith(additional.filter(({ id }) => id));
  const all = additional.every(({ id }) => id)
    ? named
    : await list.runPerKey('security-group', label, [named, additional, vpcId], async () =>
        vpcId ? ok(undefined, await groupsWith(additional)) : skipped('filters need a subnet to look in'),
      );
  const areSound = await Promise.all((all ?? named).map((id) => checkGroup(inspection, id, vpcId)));
  return areSound.includes(false) ? undefined : all;
}

/** Returns whether the group exists in the VPC, or `undefined` if EC2 could not be asked. */
export function checkGroup({ list, aws }: Inspection, id: string, vpcId?: string): Promise<boolean | undefined> {
  return list.runPerKey('security-group', id, [id, vpcId], async () => {
    const command = new DescribeSecurityGroupsCommand({ GroupIds: [id] });
    const [group] = (await aws.clients.ec2.send(command).catch(ignoring('not-found')))?.SecurityGroups ?? [];
    if (!group) return failed(`there is no such group in ${aws.region}. Check its id.`, false);
    const facts = `${group.GroupName ?? ''} in ${group.VpcId ?? ''}`;
    return group.VpcId === (vpcId ?? group.VpcId)
      ? ok(facts, true)
      : failed(`${facts}, but the subnet is in ${vpcId ?? ''}. Use a group of the subnet's VPC.`, false);
  });
}

const HEALTH_UNSEEN = 'plans and rollouts cannot see whether a machine is healthy in it. ';

export async function checkBalancers(inspection: Inspection, cluster: Cluster, vpcId?: string): Promise<void> {
  const { list, aws } = inspection;
  const { controlPlaneTargetGroups: groups = [], controlPlaneClassicLoadBalancers: classic = [] } = cluster;
  await Promise.all([
    ...groups.map(({ arn }) => checkTargetGroup(inspection, arn, vpcId)),
    ...classic.map((LoadBalancerName) =>
      list.run('load-balancer', LoadBalancerName, async () => {
        const command = new DescribeInstanceHealthCommand({ LoadBalancerName });
        return (await aws.clients.elb.send(command).catch(ignoring('not-found')))
          ? ok('a classic load balancer')
          : failed(`there is no such classic load balancer in ${aws.region}. Check its name.`);
      }),
    ),
  ]);
}

/** `masters` has each zone in which a master is, or would launch. */
export async function checkBalancerZones(
  { list, aws }: Inspection,
  cluster: Cluster,
  masters: { name: string; zone?: string }[],
): Promise<void> {
  if (masters.length === 0) return;
  const balancers = await list.run('load-balancer', 'zones', async () =>
    ok(undefined, await zonesOfBalancers(aws, cluster)),
  );
  for (const { name, zone } of masters) {
    const lacked = zone && lackedZone(balancers ?? [], zone);
    if (lacked) await list.runPerKey('load-balancer', name, [name, zone], () => failed(`its zone is ${lacked}`));
  }
}

function checkTargetGroup({ list, aws }: Inspection, arn: string, vpcId?: string): Promise<undefined> {
  const { elbv2 } = aws.clients;
  return list.run('load-balancer', arn, async () => {
    const command = new DescribeTargetGroupsCommand({ TargetGroupArns: [arn] });
    const [group] = (await elbv2.send(command).catch(ignoring('not-found')))?.TargetGroups ?? [];
    if (!group) return failed(`there is no such target group in ${aws.region}. Check its ARN.`);
    const { TargetType = 'instance', VpcId = '', LoadBalancerArns = [] } = group;
    if (TargetType !== 'instance' && TargetType !== 'ip') {
      return failed(`it takes targets of type ${TargetType}. Use a group of type instance or ip.`);
    }
    if (vpcId && VpcId !== vpcId) {
      return failed(`it is in ${VpcId}, but the control plane is in ${vpcId}. Use a group of that VPC.`);
    }
    const judged =
      LoadBalancerArns.length > 0
        ? ok(`takes targets of type ${TargetType} in ${VpcId}`)
        : warning('no load balancer sends to it, so its targets get no health check. Give it a listener.');
    const health = new DescribeTargetHealthCommand({ TargetGroupArn: arn });
    return elbv2.send(health).then(() => judged, ifDenied(warning, HEALTH_UNSEEN));
  });
}
