import { findInstances, stateOf } from './ec2/instance.js';
import { structuresOf } from './params.js';
import { errorCodeOf, Refusal, xmlReply } from './reply.js';
import type { Handler } from './world.js';

export const registerTargets: Handler = async (exchange) => {
  const targets = structuresOf(exchange.params, 'Targets.member').map(({ Id = '' }) => Id);
  const ids = targets.filter((id) => id.startsWith('i-'));
  const instances = await findInstances(exchange, ids, { fresh: true }).catch((error) => {
    throw error instanceof Refusal ? new Refusal('InvalidTarget', error.message) : error;
  });
  const idle = instances.find((instance) => stateOf(instance) !== 'running');
  if (idle) throw new Refusal('InvalidTarget', `The following targets are not in a running state: '${idle.id}'`);
  return exchange.forward();
};

/** AWS, unlike moto, lets a target be deregistered twice. */
export const deregisterTargets: Handler = async ({ forward }) => {
  const reply = await forward();
  if (errorCodeOf(reply) !== 'InvalidTarget') return reply;
  return xmlReply({ DeregisterTargetsResponse: { DeregisterTargetsResult: '' } });
};

/** moto answers 500 for a classic balancer that does not exist. */
export const changeClassicMembers: Handler = async ({ params: { LoadBalancerName = '' }, ask, forward }) => {
  await ask('DescribeLoadBalancers', { 'LoadBalancerNames.member.1': LoadBalancerName }, 'elasticloadbalancing');
  return forward();
};
