import type { MachineEntry, Pace, Pool } from '../schemas/requests.js';

export function memberName(pool: string, instanceId: string): string {
  return `${pool}-${instanceId.replace(/^i-/, '')}`;
}

/** The pool and instance that a name stands for, if it has the shape of a member's. */
export function parseMemberName(name: string): { pool: string; instanceId: string } | undefined {
  const [, pool, id] = /^(.+)-([0-9a-f]{17}|[0-9a-f]{8})$/.exec(name) ?? [];
  return pool && id ? { pool, instanceId: `i-${id}` } : undefined;
}

/** A count, or a percentage of `replicas` rounded down. */
export function countOf(amount: number | string, replicas: number): number {
  return typeof amount === 'number' ? amount : Math.floor((parseInt(amount) * replicas) / 100);
}

/** As `countOf`, but any amount above 0 is at least one. */
export function atLeastOneOf(amount: number | string, replicas: number): number {
  return isZero(amount) ? 0 : Math.max(1, countOf(amount, replicas));
}

function isZero(amount: number | string): boolean {
  return parseInt(String(amount)) === 0;
}

/** The size that a pool is to have, given the one that it has. */
export function replicasFor({ replicas }: Pick<Pool, 'replicas'>, present = 0): number {
  return typeof replicas === 'number' ? replicas : Math.min(replicas.max, Math.max(replicas.min, present));
}

/** How a pool rolls: as the request says, or else as the pool does. */
export function paceOf(ofRequest: Pace = {}, ofPool: Pace = {}): Required<Pace> {
  return {
    maxSurge: ofRequest.maxSurge ?? ofPool.maxSurge ?? '25%',
    maxUnavailable: ofRequest.maxUnavailable ?? ofPool.maxUnavailable ?? 0,
  };
}

export function deletesFirst({ maxSurge = 1, maxUnavailable = 0 }: Pace): boolean {
  return isZero(maxSurge) && !isZero(maxUnavailable);
}

export function isStandstill({ maxSurge, maxUnavailable }: Required<Pace>): boolean {
  return isZero(maxSurge) && isZero(maxUnavailable);
}

/** The request of a node machine that would launch as the pool's first member does. */
export function memberEntry({ replicas, subnets, heal, rollout, ...shared }: Pool): MachineEntry {
  const [subnet] = subnets ?? [];
  return { ...shared, role: 'node', spec: subnet ? { ...shared.spec, subnet } : shared.spec };
}
