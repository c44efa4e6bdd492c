import type { MachineEntry, Pool } from './schemas/requests.js';

/** The request that stands for each member of a pool: its launches are those of a node machine. */
export function memberEntry({ replicas, subnets, heal, ...shared }: Pool): MachineEntry {
  const [subnet] = subnets ?? [];
  return { ...shared, role: 'node', spec: subnet ? { ...shared.spec, subnet } : shared.spec };
}

export function memberName(pool: string, instanceId: string): string {
  return `${pool}-${instanceId.replace(/^i-/, '')}`;
}

/** The pool and instance that a name stands for, if it has the shape of a member's. */
export function parseMemberName(name: string): { pool: string; instanceId: string } | undefined {
  const [, pool, id] = /^(.+)-([0-9a-f]{17}|[0-9a-f]{8})$/.exec(name) ?? [];
  return pool && id ? { pool, instanceId: `i-${id}` } : undefined;
}

/** A count, or a percentage of `replicas` rounded up. */
export function countOf(amount: number | string, replicas: number): number {
  return typeof amount === 'number' ? amount : Math.ceil((parseInt(amount) * replicas) / 100);
}
