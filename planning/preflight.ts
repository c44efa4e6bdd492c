import { namesOf, someOf } from '../contract/core/lists.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { KubernetesSettings } from '../contract/schemas/kubernetes.js';
import type { Role } from '../contract/schemas/requests.js';
import type { Change } from '../contract/schemas/results.js';
import { fieldChanges, pathsOf } from '../model/fields.js';
import type { ControlPlane } from '../model/inventory.js';
import type { ClusterStatus } from './joins.js';

// Preflight checks: the changes that would cost a cluster its control plane, or cut its machines off.

/** What a request would do to one machine or pool. `role` is the one that it asks for. */
export interface Intent
  extends Pick<Change, 'kind' | 'name' | 'action' | 'deletesFirst'>, Partial<Pick<Change, 'fields'>> {
  role?: Role;
}

export interface Proposal extends Pick<ClusterStatus, 'masters'> {
  cluster: Cluster;
  intents: Intent[];
  /** A `beforeDelete` will run, or the request says `hooks: false`. */
  isEtcdLookedAfter: boolean;
  deletedOnPurpose: string[];
  /** The paths of the fields that the cluster, its masters and what the request names have had until now. */
  formerFields: string[];
  /** As the cluster was last described. */
  kubernetes?: KubernetesSettings;
}

/** Why a request must not begin, each with its way out. */
export function preflightRefusals(proposal: Proposal): string[] {
  return [unattendedEtcd, lastMaster, lostQuorum, broughtBack, leftOutBalancers, leftOutGroups, changedForGood].flatMap(
    (rule) => rule(proposal) ?? [],
  );
}

/** Why the master `name` must not get a successor now. Health changes during a roll, so this is asked before each launch. */
export function unhealthyOthers(name: string, unhealthy: ControlPlane['unhealthy']): string | undefined {
  if (unhealthy.length === 0 || unhealthy.some((master) => master.name === name)) return undefined;
  const reasons = unhealthy.map((master) => `${master.name} is ${master.reason}`);
  return `Machine ${name} is healthy, and is not replaced while ${someOf(reasons, 5)}. Mend or replace that first.`;
}

function leaving({ masters, intents }: Proposal): Intent[] {
  return intents.filter(
    ({ kind, name, action }) =>
      kind === 'machine' && (action === 'replace' || action === 'delete') && masters.some((one) => one.name === name),
  );
}

function added({ intents }: Proposal): Intent[] {
  return intents.filter(({ action, role }) => (action === 'create' || action === 'adopt') && role === 'control-plane');
}

function unattendedEtcd(proposal: Proposal): string | undefined {
  if (proposal.isEtcdLookedAfter || leaving(proposal).length === 0) return undefined;
  return (
    `No beforeDelete hook would take control-plane machine ${namesOf(leaving(proposal))} out of etcd, which could lose its quorum. ` +
    'Give --kubeconfig or a hook. If etcd is looked after in another way, set rollout.hooks: false (--skip-hooks).'
  );
}

function lastMaster(proposal: Proposal): string | undefined {
  const going = leaving(proposal);
  const staying = proposal.masters.filter(({ name }) => !going.some((one) => one.name === name));
  const coming = [...going.filter(({ role }) => role === 'control-plane'), ...added(proposal)];
  if (going.length === 0 || coming.length > 0 || staying.some(({ isRunning }) => isRunning)) return undefined;
  const down = staying.map(({ name, state = 'gone' }) => `${name} is ${state}`);
  return down.length > 0
    ? `Control-plane machine ${namesOf(going)} is kept, because ${someOf(down, 5)}. Mend that, and send the request again.`
    : lastMasterMessage(namesOf(going));
}

export function lastMasterMessage(names: string): string {
  return `Without ${names}, the cluster's last running control-plane machine would be gone. To end the cluster, use deleteCluster (millwright delete-cluster).`;
}

function lostQuorum(proposal: Proposal): string | undefined {
  const { masters } = proposal;
  const { length: joining } = added(proposal);
  const others = (name: string): number => masters.filter((one) => one.isRunning && one.name !== name).length + joining;
  const exposed = leaving(proposal).filter(
    ({ name, deletesFirst }) => deletesFirst && others(name) * 2 <= masters.length + joining,
  );
  if (exposed.length === 0) return undefined;
  return (
    `Machine ${namesOf(exposed)} would be terminated before it has a successor, which needs its networkInterfaces, ` +
    'and the rest of the control plane would have no quorum. Add masters first, to make three that run, or give the successor other interfaces.'
  );
}

function broughtBack(proposal: Proposal): string | undefined {
  const back = added(proposal).filter(({ name }) => proposal.deletedOnPurpose.includes(name));
  if (back.length === 0) return undefined;
  return `Control-plane machine ${namesOf(back)} was deleted on purpose, and this would make it again. Take it out of the files, or create or replace it by name.`;
}

function leftOutBalancers({ cluster, intents, formerFields }: Proposal): string | undefined {
  const had = (['controlPlaneTargetGroups', 'controlPlaneClassicLoadBalancers'] as const).find((field) =>
    formerFields.includes(`cluster.${field}`),
  );
  const isGiven = cluster.controlPlaneTargetGroups ?? cluster.controlPlaneClassicLoadBalancers;
  if (!had || isGiven || !intents.some(({ role }) => role === 'control-plane')) return undefined;
  return (
    `The request leaves out cluster.${had}, so the control plane would be in no balancer. ` +
    `Give it again (--target-group), or write out an empty list: ${had}: [].`
  );
}

function leftOutGroups({ cluster, intents, formerFields }: Proposal): string | undefined {
  const had = formerFields.some((path) => path.startsWith('cluster.securityGroups.'));
  if (!had || cluster.securityGroups || !intents.some(({ role }) => role)) return undefined;
  return (
    "The request leaves out cluster.securityGroups, so its machines would not be in the cluster's groups. " +
    'Give them again (--security-group), or write out that the list is empty: securityGroups: {}.'
  );
}

const FIXED_IN_A_SPEC = /^bootstrap\.clusterConfiguration\.(certificatesDir|caCertificateValidityPeriodDays)$/;

function changedForGood({ cluster, masters, intents, kubernetes = {} }: Proposal): string | undefined {
  if (masters.length === 0) return undefined;
  const ofCluster = fieldChanges(kubernetes, cluster.kubernetes ?? {})
    .filter(({ from, to }) => from !== undefined && to !== undefined)
    .map((change) => ({ ...change, path: `cluster.kubernetes.${change.path}` }));
  const ofMasters = intents.flatMap(({ action, fields = [] }) => (action === 'replace' ? fields : []));
  const fixed = [...ofCluster, ...ofMasters.filter(({ path }) => FIXED_IN_A_SPEC.test(path)).slice(0, 1)];
  if (fixed.length === 0) return undefined;
  return `${pathsOf(fixed)} cannot change once a cluster has started. Put it back as it was, or make a new cluster.`;
}
