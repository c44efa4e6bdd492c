import type { Cluster } from './schemas/cluster.js';

/** The account of the role that the cluster assumes. With no role, only the worker knows the account. */
export function assumedAccount({ identity }: Cluster): string | undefined {
  return identity?.roleArn.split(':')[4];
}
