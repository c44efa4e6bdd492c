import type { ApplicationFailure } from '@temporalio/common';
import type { Machine } from '../../contract/schemas/results.js';
import { failure, toError } from '../../model/failure.js';
import { describeState, diedAtLaunch, type InstanceView, toMachine } from '../../model/instance.js';
import type { MachineRef } from '../../model/ledger.js';
import type { InstanceResource } from '../../model/resources.js';
import { AwsError } from '../aws/errors.js';
import type { Engine } from '../engine.js';
import { NotYet, untilDeadline } from '../runtime/waiting.js';
import { describeInstance } from './instances.js';

export interface Readiness {
  deadline: number;
  /** A machine that has been handed to a caller did not fail to launch: it has stopped or gone since. */
  isEstablished: boolean;
  /** Also waits until reads show this address. */
  publicIp?: string;
}

/** Repeats a step that comes after the launch, until `timeouts.ready` runs out. */
export function beforeReadyTimeout<T>(engine: Engine, deadline: number, step: () => Promise<T>): Promise<T> {
  return untilDeadline(engine, deadline, step, (error) => {
    const message = `The machine was not ready within timeouts.ready: ${error.message}. Try again, or allow longer.`;
    return failure('Timeout', message, { awsCode: error instanceof AwsError ? error.code : undefined });
  });
}

export async function waitUntilRunning(
  engine: Engine,
  { cluster, name }: MachineRef,
  { id, launchedAt }: InstanceResource,
  { deadline, isEstablished, publicIp }: Readiness,
): Promise<Machine> {
  const aws = await engine.aws.open(cluster);
  const again = aws.pollIntervalMs / 2;
  return beforeReadyTimeout(engine, deadline, async () => {
    const instance = await describeInstance(aws, id);
    const mayLag = !isEstablished || Date.now() - launchedAt < engine.settings.lagWindowMs;
    if (!instance && mayLag) throw new NotYet(`EC2 does not show instance ${id}`, again);
    if (instance?.state === 'pending') throw new NotYet(`instance ${id} is still pending`, again);
    if (instance?.state !== 'running')
      throw isEstablished ? noLongerRunning(name, id, instance) : toError(diedAtLaunch(id, instance));
    if (publicIp && !instance.addresses.some(({ address }) => address === publicIp)) {
      throw new NotYet(`instance ${id} does not show its Elastic IP`, again);
    }
    return toMachine(name, instance, []);
  });
}

function noLongerRunning(name: string, id: string, instance?: InstanceView): ApplicationFailure {
  const message = `Machine ${name} exists, but its instance ${id} is ${describeState(instance)}. Delete the machine first.`;
  return failure('Conflict', message, { awsCode: instance?.stateReason?.code });
}
