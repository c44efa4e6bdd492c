import { ResourceType, type TagSpecification } from '@aws-sdk/client-ec2';
import type { Cluster } from '../client/index.js';
import { type Emulator, REGION } from './aws.js';

export type Network = Required<Pick<Cluster, 'subnets' | 'securityGroups' | 'controlPlaneTargetGroups'>>;

const ZONES = ['a', 'b', 'c'].map((letter) => REGION + letter);
export const NODE_PROFILE = 'example-node-profile';
const INSTANCE_PROFILES = ['example-master-profile', NODE_PROFILE];
const TARGET_PORTS = { 'example-api': 6443, 'example-machine-config': 22623 };

/** Makes the network and instance profiles that an installer would bring, under the names that examples/ uses. */
export async function buildNetwork(emulator: Emulator): Promise<Network> {
  const { ec2, elbv2 } = emulator;
  const VpcId = (await ec2.createVpc({ CidrBlock: '10.0.0.0/16' })).Vpc?.VpcId;

  const subnets = [];
  for (const [index, zone] of ZONES.entries()) {
    const { Subnet } = await ec2.createSubnet({
      VpcId,
      AvailabilityZone: zone,
      CidrBlock: `10.0.${index * 16}.0/20`,
      TagSpecifications: named('subnet', `example-subnet-private-${zone}`),
    });
    subnets.push({ id: Subnet?.SubnetId ?? '' });
  }

  const securityGroups: Network['securityGroups'] = {};
  for (const role of ['controlplane', 'node', 'lb'] as const) {
    const GroupName = `example-${role}`;
    const TagSpecifications = named('security-group', GroupName);
    const group = await ec2.createSecurityGroup({ VpcId, GroupName, Description: GroupName, TagSpecifications });
    securityGroups[role] = group.GroupId;
  }

  const controlPlaneTargetGroups = [];
  for (const [Name, port] of Object.entries(TARGET_PORTS)) {
    const { TargetGroups } = await elbv2.createTargetGroup({ VpcId, Name, Port: port, Protocol: 'TCP' });
    controlPlaneTargetGroups.push({ arn: TargetGroups?.[0]?.TargetGroupArn ?? '', port });
  }

  for (const name of INSTANCE_PROFILES) await createInstanceProfile(emulator, name);
  return { subnets, securityGroups, controlPlaneTargetGroups };
}

function named(ResourceType: ResourceType, name: string): TagSpecification[] {
  return [{ ResourceType, Tags: [{ Key: 'Name', Value: name }] }];
}

async function createInstanceProfile({ iam }: Emulator, InstanceProfileName: string): Promise<void> {
  const RoleName = InstanceProfileName.replace(/profile$/, 'role');
  const Statement = [{ Effect: 'Allow', Principal: { Service: 'ec2.amazonaws.com' }, Action: 'sts:AssumeRole' }];
  await iam.createRole({ RoleName, AssumeRolePolicyDocument: JSON.stringify({ Version: '2012-10-17', Statement }) });
  await iam.createInstanceProfile({ InstanceProfileName });
  await iam.addRoleToInstanceProfile({ InstanceProfileName, RoleName });
}
