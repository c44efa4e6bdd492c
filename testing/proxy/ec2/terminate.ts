import { listOf, toList } from '../params.js';
import { Refusal } from '../reply.js';
import type { Handler, Instance, Scope } from '../world.js';
import { findInstance, stateOf, stateXml } from './instance.js';
import { ec2Reply } from './xml.js';

/** A protected instance fails the call and spares its zone, while those in other zones are terminated. */
export const terminateInstances: Handler = async (exchange) => {
  const instances = listOf(exchange.params, 'InstanceId').map((id) => findInstance(exchange, id));
  if (instances.length === 0) throw new Refusal('InvalidParameterCombination', 'No instances specified');
  const changes = instances.map((instance) => {
    const previous = stateOf(instance);
    const current = previous === 'terminated' ? previous : 'shutting-down';
    return { instanceId: instance.id, previousState: stateXml(previous), currentState: stateXml(current) };
  });

  const live = instances.filter(({ termination }) => !termination);
  const guarded = live.filter(({ protection }) => protection.disableApiTermination || protection.disableApiStop);
  const doomed = live.filter(({ zone }) => !guarded.some((other) => other.zone === zone));
  await terminate(exchange, doomed);

  if (guarded[0]) {
    const { id, protection } = guarded[0];
    const attribute = protection.disableApiTermination ? 'disableApiTermination' : 'disableApiStop';
    const advice = `Modify its '${attribute}' instance attribute and try again.`;
    throw new Refusal('OperationNotPermitted', `The instance '${id}' may not be terminated. ${advice}`);
  }
  return ec2Reply(exchange, { instancesSet: { item: changes } });
};

export async function terminate({ world, direct, ask }: Scope, instances: Instance[]): Promise<void> {
  const ids = new Set(instances.map(({ id }) => id));
  if (ids.size > 0) await ask('TerminateInstances', toList('InstanceId', [...ids]));
  for (const instance of instances) {
    instance.termination = {
      shuttingDown: world.startDelay('shuttingDownMs', direct),
      lag: world.startDelay('lagMs', direct),
    };
  }
}
