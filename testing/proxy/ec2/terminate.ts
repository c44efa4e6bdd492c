import { listOf, toList } from '../params.js';
import { Refusal } from '../reply.js';
import type { Handler } from '../world.js';
import { findInstances, stateOf, stateXml } from './instance.js';
import { ec2Reply } from './xml.js';

/** A protected instance fails the call and spares its zone, while those in other zones are terminated. */
export const terminateInstances: Handler = async (exchange) => {
  const { params, world, direct, ask } = exchange;
  const instances = await findInstances(exchange, listOf(params, 'InstanceId'));
  if (instances.length === 0) throw new Refusal('InvalidParameterCombination', 'No instances specified');
  const changes = instances.map((instance) => {
    const previous = stateOf(instance);
    const current = previous === 'terminated' ? previous : 'shutting-down';
    return { instanceId: instance.id, previousState: stateXml(previous), currentState: stateXml(current) };
  });

  const live = instances.filter(({ termination }) => !termination);
  const guarded = live.filter(({ isProtected }) => isProtected);
  const doomed = live.filter(({ zone }) => !guarded.some((other) => other.zone === zone));
  if (doomed.length > 0)
    await ask(
      'TerminateInstances',
      toList(
        'InstanceId',
        doomed.map(({ id }) => id),
      ),
    );
  for (const instance of doomed) {
    instance.termination = {
      shuttingDown: world.startDelay('shuttingDownMs', direct),
      lag: world.startDelay('lagMs', direct),
    };
  }

  if (guarded[0]) {
    const advice = "Modify its 'disableApiTermination' instance attribute and try again.";
    throw new Refusal('OperationNotPermitted', `The instance '${guarded[0].id}' may not be terminated. ${advice}`);
  }
  return ec2Reply(exchange, { instancesSet: { item: changes } });
};

export const modifyInstanceAttribute: Handler = async (exchange) => {
  const { InstanceId = '', Attribute, Value, 'DisableApiTermination.Value': flag } = exchange.params;
  const protection = Attribute === 'disableApiTermination' ? Value : flag;
  if (protection === undefined) return exchange.forward();

  const [instance] = await findInstances(exchange, [InstanceId]);
  await exchange.ask('ModifyInstanceAttribute', { InstanceId, 'DisableApiTermination.Value': protection });
  instance!.isProtected = protection === 'true';
  return ec2Reply(exchange, { return: true });
};
