import { isIP } from 'node:net';
import { instancesIn, stateOf } from './ec2/instance.js';
import { structuresOf } from './params.js';
import { Refusal, type Reply, xmlReply } from './reply.js';
import { type Exchange, type Handler, type Instance, isOver, type Registration } from './world.js';

// The proxy keeps a target group's members itself: moto has one port for each, and no health.

interface GroupXml {
  TargetGroupArn: string;
  TargetType: string;
  Port: string;
}

type Target = Pick<Registration, 'balancer' | 'id' | 'port'>;

/** Any other reason means `unhealthy`. */
const STATE_BY_REASON: Record<string, string> = {
  'Elb.RegistrationInProgress': 'initial',
  'Elb.InitialHealthChecking': 'initial',
  'Target.DeregistrationInProgress': 'draining',
  'Target.NotRegistered': 'unused',
  'Target.NotInUse': 'unused',
  'Target.InvalidState': 'unused',
  'Target.IpUnusable': 'unused',
  'Target.HealthCheckDisabled': 'unavailable',
  'Elb.InternalError': 'unavailable',
};

const keyOf = ({ balancer, id, port }: Target): string => [balancer, id, port].join();

export const registerTargets: Handler = async (exchange) => {
  const { targets } = await targetsNamed(exchange);
  const idle = targets.find(({ id }) => {
    const instance = exchange.world.instances.get(id);
    return id.startsWith('i-') && (!instance || stateOf(instance) !== 'running');
  });
  if (idle) throw new Refusal('InvalidTarget', `The following targets are not in a running state: '${idle.id}'`);
  for (const target of targets) register(exchange, target);
  return elbReply(exchange, {});
};

export const deregisterTargets: Handler = async (exchange) => {
  for (const target of (await targetsNamed(exchange)).targets) {
    const registration = exchange.world.registrations.get(keyOf(target));
    if (registration) registration.draining ??= exchange.world.startDelay('drainingMs', exchange.direct);
  }
  return elbReply(exchange, {});
};

export const describeTargetHealth: Handler = async (exchange) => {
  const { balancer, targets } = await targetsNamed(exchange);
  const member = (targets.length > 0 ? targets : registeredWith(exchange, balancer)).flatMap((target) => {
    const Reason = reasonFor(exchange, target);
    if (Reason === 'Target.NotRegistered' && targets.length === 0) return [];
    const TargetHealth = { State: Reason ? (STATE_BY_REASON[Reason] ?? 'unhealthy') : 'healthy', Reason };
    return { Target: { Id: target.id, Port: target.port }, HealthCheckPort: target.port, TargetHealth };
  });
  return elbReply(exchange, { TargetHealthDescriptions: { member } });
};

export const changeClassicMembers: Handler = async (exchange) => {
  const { balancer, named } = await classicBalancer(exchange);
  const reply = await exchange.forward();
  for (const id of reply.status < 400 ? named : []) {
    if (exchange.call.action.startsWith('Register')) register(exchange, { balancer, id });
    else exchange.world.registrations.delete(keyOf({ balancer, id }));
  }
  return reply;
};

export const describeInstanceHealth: Handler = async (exchange) => {
  const { balancer, named } = await classicBalancer(exchange);
  const member = (named.length > 0 ? named : registeredWith(exchange, balancer).map(({ id }) => id)).flatMap((id) => {
    const reason = reasonFor(exchange, { balancer, id });
    if (reason === 'Target.NotRegistered' && named.length === 0) return [];
    return { InstanceId: id, ...classicHealth(reason) };
  });
  return elbReply(exchange, { InstanceStates: { member } });
};

function classicHealth(reason?: string): Record<string, string> {
  if (!reason) return { State: 'InService', ReasonCode: 'N/A', Description: 'N/A' };
  const [ReasonCode, Description] = whyOutOfService(reason);
  return { State: 'OutOfService', ReasonCode, Description };
}

function whyOutOfService(reason: string): [code: string, description: string] {
  if (reason.startsWith('Elb.')) return ['ELB', 'Instance registration is still in progress.'];
  if (reason === 'Target.InvalidState') return ['Instance', 'Instance is in stopped state.'];
  if (reason === 'Target.NotRegistered') return ['N/A', 'Instance is not currently registered with the LoadBalancer.'];
  return ['Instance', 'Instance has failed at least the UnhealthyThreshold number of health checks consecutively.'];
}

function registeredWith({ world }: Exchange, balancer: string): Target[] {
  return [...world.registrations.values()].filter((target) => target.balancer === balancer);
}

function register({ world, direct }: Exchange, target: Target): void {
  const known = world.registrations.get(keyOf(target));
  if (known && !known.draining) return;
  world.registrations.set(keyOf(target), { ...target, initial: world.startDelay('targetInitialMs', direct) });
}

/** Why a target is not healthy. */
function reasonFor(exchange: Exchange, target: Target): string | undefined {
  const registration = exchange.world.registrations.get(keyOf(target));
  const instance = instanceBehind(exchange, target);
  const state = instance && stateOf(instance);
  // AWS deregisters a terminated instance by itself, but not a target that was registered by its IP address.
  if (!registration || (state === 'terminated' && !isIP(target.id))) return 'Target.NotRegistered';
  const { draining, initial } = registration;
  if (draining) return isOver(draining) ? 'Target.NotRegistered' : 'Target.DeregistrationInProgress';
  if (!isOver(initial)) return 'Elb.InitialHealthChecking';
  if (state !== 'running') return isIP(target.id) ? 'Target.Timeout' : 'Target.InvalidState';
  return instance?.condition.targetHealth;
}

function instanceBehind(exchange: Exchange, { id }: Target): Instance | undefined {
  return exchange.world.instances.get(id) ?? instancesIn(exchange).findLast(({ xml }) => xml.privateIpAddress === id);
}

async function targetsNamed({ params, ask }: Exchange): Promise<{ balancer: string; targets: Target[] }> {
  const { TargetGroupArn: balancer = '' } = params;
  type Groups = { DescribeTargetGroupsResult: { TargetGroups: { member: [GroupXml] } } };
  const found = await ask<Groups>('DescribeTargetGroups', { 'TargetGroupArns.member.1': balancer }, 'elbv2');
  const [group] = found.DescribeTargetGroupsResult.TargetGroups.member;
  const targets = structuresOf(params, 'Targets.member').map(({ Id: id = '', Port: port = group.Port }) => {
    if (group.TargetType === 'ip' && !isIP(id)) {
      throw new Refusal('ValidationError', `The IP address '${id}' is not a valid IPv4 address`);
    }
    if (group.TargetType === 'instance' && isIP(id)) {
      throw new Refusal('ValidationError', `Instance ID '${id}' is not valid`);
    }
    return { balancer, id, port };
  });
  return { balancer, targets };
}

/** moto answers 500 to a change of a classic balancer that does not exist, so it is looked up first. */
async function classicBalancer({ params, ask }: Exchange): Promise<{ balancer: string; named: string[] }> {
  const { LoadBalancerName: balancer = '' } = params;
  await ask('DescribeLoadBalancers', { 'LoadBalancerNames.member.1': balancer }, 'elb');
  return { balancer, named: structuresOf(params, 'Instances.member').map(({ InstanceId = '' }) => InstanceId) };
}

function elbReply({ call: { action } }: Exchange, result: object): Reply {
  return xmlReply({ [`${action}Response`]: { [`${action}Result`]: result } });
}
