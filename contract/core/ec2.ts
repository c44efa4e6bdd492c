import type { Cluster } from '../schemas/cluster.js';
import type { Role } from '../schemas/requests.js';

export type Tags = Record<string, string>;

export const ROLE_TAG = 'sigs.k8s.io/cluster-api-provider-aws/role';

/** The tags that people and other tools read. The user's may replace them, since none identifies a machine. */
export function descriptiveTags(
  cluster: Pick<Cluster, 'name' | 'eksClusterName' | 'additionalTags'>,
  machine?: { name: string; role: Role; spec: { additionalTags?: Tags } },
): Tags {
  return {
    ...(machine && { Name: machine.name, [ROLE_TAG]: machine.role }),
    [`sigs.k8s.io/cluster-api-provider-aws/cluster/${cluster.name}`]: 'owned',
    [`kubernetes.io/cluster/${cluster.eksClusterName ?? cluster.name}`]: 'owned',
    ...cluster.additionalTags,
    ...machine?.spec.additionalTags,
  };
}

export const ENGINE_TAGS_ON_INSTANCE = 6;

export const ENGINE_TAGS_ON_HOST = 3;

/** Whether an instance's state, as EC2 names it, is past any return to running. */
export function hasEnded(state: string): boolean {
  return state === 'shutting-down' || state === 'terminated';
}
