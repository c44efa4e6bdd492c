import { listOf } from '../params.js';
import { Refusal } from '../reply.js';
import type { Exchange, Handler, Instance } from '../world.js';
import { forwardAndRefresh } from './attributes.js';
import { findInstance, stateOf, stateXml } from './instance.js';
import { ec2Reply } from './xml.js';

/** `Force` only spares the guest its shutdown, so it lifts no refusal. */
export const stopInstances: Handler = async (exchange) => {
  const named = namedIn(exchange, ['running', 'stopping', 'stopped'], 'stopped');
  for (const { instance } of named) refuseUnstoppable(instance);
  const reply = await forwardAndRefresh(exchange);
  if (reply.status >= 400) return reply;
  for (const { instance, state } of named)
    if (state === 'running') instance.stopping = exchange.world.startDelay('stoppingMs', exchange.direct);
  return changeReply(exchange, named, { running: 'stopping' });
};

/** `LaunchTime` is that of the latest start. In moto it never moves. */
export const startInstances: Handler = async (exchange) => {
  const named = namedIn(exchange, ['pending', 'running', 'stopped'], 'started');
  const reply = await forwardAndRefresh(exchange);
  if (reply.status >= 400) return reply;
  for (const { instance, state } of named)
    if (state === 'stopped') instance.corrections.launchTime = new Date().toISOString();
  return changeReply(exchange, named, { stopped: 'pending' });
};

interface Named {
  instance: Instance;
  state: string;
}

function namedIn(exchange: Exchange, states: string[], verb: string): Named[] {
  return listOf(exchange.params, 'InstanceId').map((id) => {
    const instance = findInstance(exchange, id);
    const state = stateOf(instance);
    if (states.includes(state)) return { instance, state };
    throw new Refusal('IncorrectInstanceState', `The instance '${id}' is not in a state from which it can be ${verb}.`);
  });
}

function refuseUnstoppable({ id, spotRequest, protection }: Instance): void {
  if (spotRequest?.type === 'one-time') {
    const why = 'it is associated with a one-time Spot Instance request';
    throw new Refusal('UnsupportedOperation', `You can't stop the Spot Instance '${id}' because ${why}.`);
  }
  if (protection.disableApiStop) {
    const advice = "Modify its 'disableApiStop' instance attribute and try again.";
    throw new Refusal('OperationNotPermitted', `The instance '${id}' may not be stopped. ${advice}`);
  }
}

function changeReply(exchange: Exchange, named: Named[], next: Record<string, string>): ReturnType<Handler> {
  const item = named.map(({ instance, state }) => ({
    instanceId: instance.id,
    previousState: stateXml(state),
    currentState: stateXml(next[state] ?? state),
  }));
  return ec2Reply(exchange, { instancesSet: { item } });
}
