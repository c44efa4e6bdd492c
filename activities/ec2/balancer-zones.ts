import { DescribeLoadBalancersCommand as DescribeClassic } from '@aws-sdk/client-elastic-load-balancing';
import { DescribeLoadBalancersCommand, DescribeTargetGroupsCommand } from '@aws-sdk/client-elastic-load-balancing-v2';
import type { Cluster } from '../../contract/schemas/cluster.js';
import { ignoring } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';

export interface BalancerZones {
  name: string;
  zones: string[];
}

const unread = ignoring('denied', 'not-found', 'invalid');

/** The zones of the control plane's balancers, where they can be read. It is not cached, since enabling a zone is the cure. */
export async function zonesOfBalancers({ clients: { elb, elbv2 } }: Aws, cluster: Cluster): Promise<BalancerZones[]> {
  const { controlPlaneTargetGroups: groups = [], controlPlaneClassicLoadBalancers: classic = [] } = cluster;
  const ofGroups = groups.map(async ({ arn }) => {
    const found = await elbv2.send(new DescribeTargetGroupsCommand({ TargetGroupArns: [arn] })).catch(unread);
    const { LoadBalancerArns = [] } = found?.TargetGroups?.[0] ?? {};
    if (LoadBalancerArns.length === 0) return [];
    const reply = await elbv2.send(new DescribeLoadBalancersCommand({ LoadBalancerArns })).catch(unread);
    return (reply?.LoadBalancers ?? []).map(({ LoadBalancerName: name = '', AvailabilityZones = [] }) => ({
      name,
      zones: AvailabilityZones.flatMap(({ ZoneName }) => ZoneName ?? []),
    }));
  });
  const ofClassic = classic.map(async (name) => {
    const reply = await elb.send(new DescribeClassic({ LoadBalancerNames: [name] })).catch(unread);
    return [{ name, zones: reply?.LoadBalancerDescriptions?.[0]?.AvailabilityZones ?? [] }];
  });
  return (await Promise.all([...ofGroups, ...ofClassic])).flat().filter(({ zones }) => zones.length > 0);
}

/** Completes "it is in …", if a balancer would send nothing to a master in the zone. */
export function lackedZone(balancers: BalancerZones[], zone: string): string | undefined {
  const lacking = balancers.find(({ zones }) => !zones.includes(zone));
  if (!lacking) return undefined;
  return (
    `${zone}, which load balancer ${lacking.name} lacks, so it gets no traffic and never counts as healthy. ` +
    `Enable that zone on the balancer, or give the machine a subnet in ${lacking.zones.toSorted().join(' or ')}.`
  );
}
