import {
  DeregisterInstancesFromLoadBalancerCommand,
  RegisterInstancesWithLoadBalancerCommand,
} from '@aws-sdk/client-elastic-load-balancing';
import {
  DeregisterTargetsCommand,
  DescribeTargetGroupsCommand,
  RegisterTargetsCommand,
  type TargetGroup,
} from '@aws-sdk/client-elastic-load-balancing-v2';
import type { MachineRef } from '../../model/ledger.js';
import type { Registration, ResourceOf } from '../../model/resources.js';
import { ignoring, isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { blaming } from '../runtime/failures.js';
import { CannotRemove, type Remover } from '../runtime/remover.js';
import { NotYet } from '../runtime/waiting.js';
import { describeInstance } from './instances.js';
import { throwIfDead } from './launch-failures.js';
import { beforeReadyTimeout } from './readiness.js';

/** The balancer does not know the instance: not yet, or no longer. */
const UNKNOWN_INSTANCE = ['InvalidTargetException', 'InvalidTarget', 'InvalidEndPointException', 'InvalidInstance'];

type Action = 'register' | 'deregister';
type Target = ResourceOf<'target'>;

class NoAddress extends Error {}

/** Returns `undefined` if the group is missing, which the next call reports, or if the worker may not read it. */
function targetGroup(aws: Aws, arn: string): Promise<TargetGroup | undefined> {
  return aws.lookups.get(['target group', arn], async () => {
    const command = new DescribeTargetGroupsCommand({ TargetGroupArns: [arn] });
    return (await aws.clients.elbv2.send(command).catch(ignoring('denied', 'not-found')))?.TargetGroups?.[0];
  });
}

/** The address by which a group of type `ip` knows the instance, or would. */
export async function targetAddress(aws: Aws, { arn, instanceId, privateIp }: Target): Promise<string | undefined> {
  const isIpv6 = (await targetGroup(aws, arn))?.IpAddressType === 'ipv6';
  if (privateIp && !isIpv6) return privateIp;
  const { addresses = [] } = (await describeInstance(aws, instanceId)) ?? {};
  return addresses.find(({ type, address }) => type === 'InternalIP' && address.includes(':') === isIpv6)?.address;
}

async function changeTarget(aws: Aws, action: Action, target: Target): Promise<unknown> {
  const send = (Id: string): Promise<unknown> => {
    const input = { TargetGroupArn: target.arn, Targets: [{ Id, Port: target.port }] };
    return action === 'register'
      ? aws.clients.elbv2.send(new RegisterTargetsCommand(input))
      : aws.clients.elbv2.send(new DeregisterTargetsCommand(input));
  };
  const type = (await targetGroup(aws, target.arn))?.TargetType;
  if (type !== 'ip') {
    // If the group's type is unknown, a refusal of the instance id shows that the group takes addresses.
    const reply = await send(target.instanceId).catch(type ? undefined : ignoring('ValidationError'));
    if (reply) return reply;
  }
  const address = await targetAddress(aws, target);
  if (address) return send(address);
  throw new NoAddress(`the group takes addresses, and EC2 shows none of its kind for instance ${target.instanceId}`);
}

function change(aws: Aws, action: Action, registration: Registration): Promise<unknown> {
  if (registration.kind === 'target') return changeTarget(aws, action, registration);
  const { clients } = aws;
  const input = { LoadBalancerName: registration.balancer, Instances: [{ InstanceId: registration.instanceId }] };
  return action === 'register'
    ? clients.elb.send(new RegisterInstancesWithLoadBalancerCommand(input))
    : clients.elb.send(new DeregisterInstancesFromLoadBalancerCommand(input));
}

function pathOf({ cluster }: MachineRef, registration: Registration): string {
  return registration.kind === 'target'
    ? `cluster.controlPlaneTargetGroups[${cluster.controlPlaneTargetGroups?.findIndex(({ arn }) => arn === registration.arn) ?? 0}].arn`
    : `cluster.controlPlaneClassicLoadBalancers[${cluster.controlPlaneClassicLoadBalancers?.indexOf(registration.balancer) ?? 0}]`;
}

export async function registerWithBalancer(
  engine: Engine,
  machine: MachineRef,
  registration: Registration,
  deadline: number,
): Promise<void> {
  const aws = await engine.aws.open(machine.cluster);
  await beforeReadyTimeout(engine, deadline, () =>
    change(aws, 'register', registration).catch(async (error: unknown) => {
      if (!(error instanceof NoAddress || isAws(error, ...UNKNOWN_INSTANCE))) {
        return blaming(pathOf(machine, registration))(error);
      }
      throwIfDead(await describeInstance(aws, registration.instanceId));
      throw new NotYet(error.message);
    }),
  );
}

export const registrationRemover: Remover<Registration> =
  ({ aws }, registration) =>
  async () => {
    try {
      await change(aws, 'deregister', registration);
      return 'deleted';
    } catch (error) {
      if (isAws(error, ...UNKNOWN_INSTANCE)) return 'already-gone';
      if (error instanceof NoAddress)
        throw new CannotRemove(`${error.message}: deregister it yourself, if it is still there`);
      throw error;
    }
  };
