import type { MachineEntry, Pool } from './schemas/requests.js';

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

/** The request of a node machine that would launch as the pool's first member does. */
export function memberEntry({ replicas, subnets, heal, ...shared }: Pool): MachineEntry {
  const [subnet] = subnets ?? [];
  return { ...shared, role: 'node', spec: subnet ? { ...shared.spec, subnet } : shared.spec };
}
