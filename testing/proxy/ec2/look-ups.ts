import type { Params } from '../call.js';
import { listOf, structuresOf } from '../params.js';
import { Refusal } from '../reply.js';
import type { Exchange, Handler, Scope } from '../world.js';
import { instanceWithInterface, stateOf } from './instance.js';
import { itemsOf, type List } from './xml.js';

export const forgetLookUps: Handler = ({ world, forward }) => {
  world.lookUps.clear();
  return forward();
};

export async function askOnce<Result>(scope: Scope, action: string, params: Params, service?: 'iam'): Promise<Result> {
  const { lookUps } = scope.world;
  const key = JSON.stringify([scope.region, action, params]);
  if (!lookUps.has(key)) lookUps.set(key, await scope.ask(action, params, service));
  return lookUps.get(key) as Result;
}

/** The zone that a launch names, by its subnet or outright. */
export async function zoneNamedBy(exchange: Exchange): Promise<string | undefined> {
  const { params, world } = exchange;
  const subnet = params.SubnetId ?? params['NetworkInterface.1.SubnetId'];
  if (!subnet) return params['Placement.AvailabilityZone'];
  type Subnets = { subnetSet: List<{ availabilityZone: string }> };
  const { subnetSet } = await askOnce<Subnets>(exchange, 'DescribeSubnets', { 'SubnetId.1': subnet });
  return world.localZones.get(subnet) ?? itemsOf(subnetSet)[0]?.availabilityZone;
}

/** Refuses a launch that names a group, interface or profile that it cannot have. */
export async function checkReferences(exchange: Exchange): Promise<void> {
  const { params, world } = exchange;
  for (const nic of structuresOf(params, 'NetworkInterface')) {
    for (const group of listOf(nic, 'SecurityGroupId')) {
      await askOnce(exchange, 'DescribeSecurityGroups', { 'GroupId.1': group });
    }
    const holder = nic.NetworkInterfaceId && instanceWithInterface(exchange, nic.NetworkInterfaceId);
    if (holder && stateOf(holder) !== 'terminated') {
      throw new Refusal('InvalidNetworkInterface.InUse', `Interface: [${nic.NetworkInterfaceId ?? ''}] in use.`);
    }
  }

  const profile = params['IamInstanceProfile.Name'];
  if (!profile) return;
  if (world.behaviour.missingProfiles.includes(profile)) {
    const message = `Value (${profile}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name`;
    throw new Refusal('InvalidParameterValue', message);
  }
  // moto insists that the profile exists. Making it here spares every test an IAM client.
  await askOnce(exchange, 'CreateInstanceProfile', { InstanceProfileName: profile }, 'iam').catch((error: unknown) => {
    if (!(error instanceof Refusal && error.code === 'EntityAlreadyExists')) throw error;
  });
}
