import { NEEDS_ATTENTION } from '../../contract/core/workflows.js';
import { describeInstance } from './account.js';
import { launchesOf } from './outcomes.js';
import { machine, noise } from './requests.js';
import type { Rig } from './rig.js';

/** A pool as `applyCluster` lists it. Options are those of `machine`. */
export function pool({ name = 'workers', replicas = 3, store = 'secrets-manager', heal = false, ...options } = {}) {
  const { role, ...entry } = machine({ name, store, ...options });
  return { ...entry, replicas, heal };
}

export const masters = (options = {}, names = ['m0', 'm1', 'm2']) =>
  names.map((name) => machine({ name, role: 'control-plane', store: 'secrets-manager', ...options }));

export const balancedCluster = (rig: Rig, changes = {}) =>
  rig.cluster({ controlPlaneTargetGroups: rig.network.controlPlaneTargetGroups, ...changes });

export const liveOf = (rig: Rig, cluster) => launchesOf(rig, cluster).filter(({ terminatedAt }) => !terminatedAt);

/** The most instances that the cluster ever had at one moment. */
export function peakOf(rig: Rig, cluster) {
  const all = launchesOf(rig, cluster);
  const liveAt = (at) => all.filter(({ launchedAt, terminatedAt = Infinity }) => launchedAt <= at && at < terminatedAt);
  return Math.max(...all.map(({ launchedAt }) => liveAt(launchedAt).length));
}

export const actionsOf = ({ changes }) => changes.map(({ name, action }) => `${action} ${name}`);

export const bare = ({ name, region }) => ({ name, region });

export const idsOf = (rig: Rig, cluster) => liveOf(rig, cluster).map(({ instanceId }) => instanceId);

export async function groupsOf({ aws }: Rig, instanceId: string) {
  return (await describeInstance(aws, instanceId)).SecurityGroups.map(({ GroupId }) => GroupId);
}

export async function needsAttention({ temporal }: Rig, cluster) {
  const query = `MillwrightCluster = '${cluster.name}' AND ${NEEDS_ATTENTION}`;
  return (await temporal.workflow.count(query)).count > 0;
}

/** Returns the id of a new security group, which is none of the cluster's own. */
export async function newGroup({ aws: { ec2 }, network }: Rig): Promise<string> {
  const [{ VpcId }] = (await ec2.describeSubnets({ SubnetIds: [network.subnets[0].id] })).Subnets;
  return (await ec2.createSecurityGroup({ VpcId, GroupName: noise(12), Description: 'extra' })).GroupId;
}
