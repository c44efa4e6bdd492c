import {
  DeregisterInstancesFromLoadBalancerCommand,
  RegisterInstancesWithLoadBalancerCommand,
} from '@aws-sdk/client-elastic-load-balancing';
import { DeregisterTargetsCommand, RegisterTargetsCommand } from '@aws-sdk/client-elastic-load-balancing-v2';
import type { MachineRef } from '../../model/ledger.js';
import type { Registration } from '../../model/resources.js';
import { isAws } from '../aws/errors.js';
import type { Aws } from '../aws/sessions.js';
import type { Engine } from '../engine.js';
import { blaming } from '../runtime/failures.js';
import type { Remover } from '../runtime/remover.js';
import { NotYet } from '../runtime/waiting.js';
import { beforeReadyTimeout } from './readiness.js';

/** The balancer does not know the instance: not yet, or no longer. */
const UNKNOWN_INSTANCE = ['InvalidTargetException', 'InvalidTarget', 'InvalidEndPointException', 'InvalidInstance'];

function change({ clients }: Aws, action: 'register' | 'deregister', registration: Registration): Promise<unknown> {
  if (registration.kind === 'target') {
    const { arn, instanceId, port } = registration;
    const input = { TargetGroupArn: arn, Targets: [{ Id: instanceId, Port: port }] };
    return action === 'register'
      ? clients.elbv2.send(new RegisterTargetsCommand(input))
      : clients.elbv2.send(new DeregisterTargetsCommand(input));
  }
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
    change(aws, 'register', registration).catch((error: unknown) => {
      if (isAws(error, ...UNKNOWN_INSTANCE)) throw new NotYet(error.message);
      return blaming(pathOf(machine, registration))(error);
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
      throw error;
    }
  };
