import { commonRefusal, Refusal } from '../reply.js';
import type { Exchange } from '../world.js';

// EC2's reads lag its writes, so a new resource seems not to exist for a while.

const ID_PARAMETER = /^(InstanceId|ResourceId|AllocationId|HostId)(\.\d+)?$/;

const NOT_FOUND_CODES: Record<string, string> = {
  i: 'InvalidInstanceID.NotFound',
  eipalloc: 'InvalidAllocationID.NotFound',
  h: 'InvalidHostID.NotFound',
};

export function hideWhileNew({ world, direct }: Exchange, id: string): void {
  world.hidden.set(id, world.startDelay('lagMs', direct));
}

export function isHidden({ world, direct }: Exchange, id: string): boolean {
  return !direct && Date.now() < (world.hidden.get(id)?.endsAt ?? 0);
}

export function notFound(id: string): Refusal {
  return new Refusal(NOT_FOUND_CODES[id.replace(/-.*/, '')] ?? 'InvalidID', `The ID '${id}' does not exist`);
}

export function refuseHiddenIds(exchange: Exchange): void {
  const { params, world, call, direct } = exchange;
  for (const [name, id] of Object.entries(params)) {
    if (!ID_PARAMETER.test(name)) continue;
    const isUnknownInstance = id.startsWith('i-') && (isHidden(exchange, id) || !world.instances.has(id));
    // AWS checks permissions first, and an unknown instance has no tags to satisfy the policy.
    if (isUnknownInstance && world.behaviour.policyByTags && call.write && !direct)
      throw commonRefusal('ec2', 'denied');
    if (isHidden(exchange, id)) throw notFound(id);
  }
}
