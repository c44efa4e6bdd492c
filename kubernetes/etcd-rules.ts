import type { Machine } from '../contract/schemas/results.js';
import { isMaster, isUp } from './nodes.js';

// Who may join etcd, and who may leave it.

export interface EtcdMember {
  /** In hex, as commands take it. */
  id: string;
  /** Empty until the member has started. */
  name: string;
  peerHosts: string[];
  clientUrl?: string;
  isLearner: boolean;
  /** Whether the member answers, and knows a leader. */
  isHealthy: boolean;
  isLeader: boolean;
  version?: string;
  alarms: string[];
}

export interface Membership {
  members: EtcdMember[];
  /** Learners that never start. The adapter adds them, at a leaving master's address, to keep that master out. */
  placeholders: EtcdMember[];
  /** etcd's `--max-learners`. */
  mostLearners: number;
}

/** Finds a member by its peer URL, since a member that has not started has no name. */
export function memberAt(members: EtcdMember[], addresses: string[]): EtcdMember | undefined {
  return members.find(({ peerHosts }) => peerHosts.some((host) => addresses.includes(host)));
}

export function describeMember({ id, name, peerHosts }: EtcdMember): string {
  return `etcd member ${name || peerHosts.join()} (${id})`;
}

/** Why etcd would take no new member now. */
export function obstacleToJoining(members: EtcdMember[]): string | undefined {
  const alarmed = members.find(({ alarms }) => alarms.length > 0);
  if (alarmed) return `${describeMember(alarmed)} has an alarm: ${alarmed.alarms.join(', ')}`;
  const learner = members.find(({ isLearner }) => isLearner);
  if (learner) return `${describeMember(learner)} is still a learner, and etcd takes one at a time`;
  const dead = members.find(({ isHealthy }) => !isHealthy);
  return (
    dead &&
    `${describeMember(dead)} is not healthy. Mend it, replace its machine, or remove it with etcdctl if it has none`
  );
}

/** Why etcd would lose its quorum without the `leaving` members, if it would. */
export function obstacleToLeaving(members: EtcdMember[], leaving: EtcdMember[]): string | undefined {
  if (leaving.every(({ isLearner }) => isLearner)) return undefined;
  const rest = members.filter((member) => !leaving.includes(member) && !member.isLearner);
  const healthy = rest.filter(({ isHealthy }) => isHealthy).length;
  if (healthy > rest.length / 2) return undefined;
  const others = rest.length === 0 ? 'there is no other' : `only ${healthy} of the other ${rest.length} are healthy`;
  return `etcd would lose its quorum without ${leaving.map(describeMember).join(' and ')}: ${others}`;
}

/** Dead members go first, since etcd changes membership only while the rest are connected. The leader goes last. */
export function inLeavingOrder(leaving: EtcdMember[]): EtcdMember[] {
  const rank = ({ isHealthy, isLeader }: EtcdMember): number => Number(isHealthy) + Number(isLeader);
  return leaving.toSorted((a, b) => rank(a) - rank(b));
}

export function nextLeader(members: EtcdMember[], leaving: EtcdMember[]): EtcdMember | undefined {
  return members.find((member) => !leaving.includes(member) && member.isHealthy && !member.isLearner);
}

/** Explains a silent API by a lost quorum, if at least half of the masters are down. */
export function lostQuorum(machines: Machine[]): string | undefined {
  const masters = machines.filter((machine) => isMaster(machine) && machine.instanceId);
  const dead = masters.filter((master) => !isUp(master));
  if (dead.length === 0 || dead.length < masters.length / 2) return undefined;
  return (
    `the API does not answer, and ${dead.length} of ${masters.length} masters are down (${dead.map(({ name, state }) => `${name} is ${state}`).join(', ')}), ` +
    'so etcd has lost its quorum. No replacement can mend that: start those that are stopped, or else run `millwright restore`'
  );
}
