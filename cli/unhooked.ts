import { namesOf, someOf } from '../contract/core/lists.js';
import type { Rollout } from '../contract/schemas/requests.js';
import type { Change, Machine } from '../contract/schemas/results.js';
import type { ClusterReader } from './cluster-reader.js';
import type { Flags } from './flags.js';
import type { Results } from './output/results.js';
import { warn } from './output/terminal.js';
import { endsCluster, etcdMembersIn } from './quorum.js';
import { rolloutForPlan } from './rollout.js';

/** What a command may take out of a cluster. */
interface Removal {
  /** The names of machines and members. */
  machines: string[];
  /** The size that each pool is to have. */
  pools: { name: string; replicas: number }[];
  /** The machines are pruned, so nodes among them are a scale-in. A node that the user names gets no warning. */
  isPrune?: boolean;
  /** As the files give it. */
  rollout?: Rollout;
}

export function removalIn(changes: Change[]): Removal {
  const machines = changes.filter(({ kind, action }) => kind === 'machine' && action === 'delete');
  const pools = changes.flatMap(({ kind, name, action, fields }) => {
    const size = fields.find(({ path }) => path === 'replicas' || path === 'members');
    if (kind !== 'pool' || action === 'create') return [];
    return action === 'delete' ? { name, replicas: 0 } : size ? { name, replicas: Number(size.to) } : [];
  });
  return { machines: machines.map(({ name }) => name), pools, isPrune: true };
}

/** Says what a removal leaves in etcd and Kubernetes, if it is certain that no hook runs for it. */
export async function warnIfUnhooked(reader: ClusterReader, removal: Removal, flags: Flags): Promise<void> {
  const { hooks: given } = rolloutForPlan(removal.rollout, flags);
  if (removal.machines.length + removal.pools.length === 0 || (given !== undefined && hasDeleteHook(given))) return;
  const warnings = whatIsLeft(removal, (await reader.listing(removal.machines)) ?? {});
  if (warnings.length === 0) return;
  const hooks = given ?? (await reader.rememberedHooks());
  if (hooks !== undefined && !hasDeleteHook(hooks)) warn(warnings);
}

function hasDeleteHook(hooks: NonNullable<Rollout['hooks']>): boolean {
  return hooks !== false && (hooks.beforeDelete ?? hooks.afterDelete) !== undefined;
}

function whatIsLeft(removal: Removal, { machines = [], pools = [] }: Results): string[] {
  const isLeaving = ({ name, instanceId }: Machine): boolean => instanceId !== '' && removal.machines.includes(name);
  const masters = etcdMembersIn(machines).filter(isLeaving);
  if (masters.length > 0 && endsCluster(machines, removal.machines)) return [];

  const sizeOf = (name: string): number =>
    Math.max(pools.find((one) => one.name === name)?.running ?? 0, machines.filter(({ pool }) => pool === name).length);
  const nodes = [
    ...machines.filter((one) => isLeaving(one) && one.role === 'node' && (removal.isPrune ?? one.pool)),
    ...removal.pools
      .filter(({ name, replicas }) => sizeOf(name) > replicas)
      .map(({ name }) => ({ name: `the members that leave pool ${name}` })),
  ];
  return [...(masters.length > 0 ? [leftByMasters(masters)] : []), ...(nodes.length > 0 ? [leftByNodes(nodes)] : [])];
}

const REMOVE_NODES = 'with `kubectl get nodes -o wide` and `kubectl delete node NAME`';

function leftByMasters(masters: Machine[]): string {
  // etcd and Kubernetes know a master by its address, which EC2 forgets when the instance ends.
  const described = masters.map(({ name, instanceId, addresses }) => {
    const address = addresses.find(({ type }) => type === 'InternalIP')?.address;
    return `${name} (${address ?? instanceId})`;
  });
  return (
    `No hook runs for ${someOf(described, 5, ', ')}. A master's etcd member stays and counts against the quorum, and its Node stays in Kubernetes. ` +
    `Remove the member with \`etcdctl member list\` and \`etcdctl member remove ID\`, and the Node ${REMOVE_NODES}. --kubeconfig does both.`
  );
}

function leftByNodes(nodes: { name: string }[]): string {
  return (
    `No hook runs for ${namesOf(nodes)}. No pod is drained, and each Node stays in Kubernetes as NotReady, unless a cloud controller removes it. ` +
    `Remove them ${REMOVE_NODES}. --kubeconfig drains and removes them.`
  );
}
