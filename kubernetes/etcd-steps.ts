import { hasEnded } from '../contract/core/ec2.js';
import type { Machine } from '../contract/schemas/results.js';
import {
  describeMember,
  type EtcdMember,
  inLeavingOrder,
  memberAt,
  type Membership,
  obstacleToJoining,
  obstacleToLeaving,
} from './etcd-rules.js';
import { type Host, isUp, privateAddressesOf } from './nodes.js';

// Decides the next change to etcd's membership. The caller makes it, reads etcd again, and asks again.

export type EtcdStep =
  | { kind: 'remove'; member: EtcdMember; leaving: EtcdMember[] }
  /** With `mayBeRefused`, a voter is down. An etcd that refuses the placeholder for that refuses the master too. */
  | { kind: 'bar'; address: string; mayBeRefused: boolean }
  | { kind: 'wait'; reason: string; patienceMs: number };

/** etcd's members can look dead for a moment while one is added or removed. */
const FLICKER_MS = 60_000;

/** Longer than the Node of an instance that has ended goes on being Ready. */
const NODE_GRACE_MS = 120_000;

/** A master that goes for one of these reasons could as well stay, so etcd must not be the weaker for its going. */
const UNFORCED_REASONS = ['replaced', 'pruned'];

const wait = (reason: string, patienceMs = Infinity): EtcdStep => ({ kind: 'wait', reason, patienceMs });
const remove = (member: EtcdMember, leaving = [member]): EtcdStep => ({ kind: 'remove', member, leaving });

export function membersOf(members: EtcdMember[], hosts: Host[]): EtcdMember[] {
  return members.filter((member) => hosts.some(({ addresses }) => memberAt([member], addresses)));
}

function belongsTo(member: EtcdMember, machines: Machine[]): boolean {
  return memberAt([member], machines.flatMap(privateAddressesOf)) !== undefined;
}

function liveOf(masters: Machine[]): Machine[] {
  return masters.filter(({ state }) => !hasEnded(state));
}

/** A learner whose instance has ended, or a placeholder whose master is not up, only blocks other joins. */
function findAbandoned({ members, placeholders }: Membership, masters: Machine[]): EtcdMember | undefined {
  return (
    placeholders.find((placeholder) => !belongsTo(placeholder, masters.filter(isUp))) ??
    members.find((member) => member.isLearner && !member.isHealthy && !belongsTo(member, liveOf(masters)))
  );
}

/** The next step towards an etcd without the members of `hosts`. `masters` are all that the engine lists. */
export function stepToLeave({ members }: Membership, hosts: Host[], masters: Machine[]): EtcdStep | undefined {
  const leaving = membersOf(members, hosts);
  const [next] = inLeavingOrder(leaving);
  if (!next) return undefined;

  // The member of an instance that is shutting down still answers.
  const hasNoInstance = (member: EtcdMember): boolean => !belongsTo(member, liveOf(masters));
  const isDown = (member: EtcdMember): boolean =>
    !member.isHealthy || (hasNoInstance(member) && belongsTo(member, masters));
  const down = members.filter((member) => !leaving.includes(member) && !member.isLearner && isDown(member));
  const unforced = hosts.filter(({ machine }) => isUp(machine) && UNFORCED_REASONS.includes(machine.reason ?? ''));
  if (next.isHealthy && !next.isLearner && membersOf([next], unforced).length > 0) {
    const lost = down.find(hasNoInstance);
    const stays = `${describeMember(next)} stays, because`;
    if (lost) return wait(`${stays} ${describeMember(lost)} is down, and the cluster has no instance for it`, 0);
    if (down[0]) return wait(`${stays} ${describeMember(down[0])} is not healthy`, FLICKER_MS);
  }
  const judged = members.map((member) => (down.includes(member) ? { ...member, isHealthy: false } : member));
  const obstacle = obstacleToLeaving(judged, leaving);
  return obstacle ? wait(obstacle, FLICKER_MS) : remove(next, leaving);
}

/**
 * The next step towards an etcd that none of `hosts` can join. kubeadm joins as a learner, and etcd takes only so many
 * of those, so placeholders that fill the learners' places bar the join with no window.
 */
export function stepToBar(etcd: Membership, hosts: Host[], masters: Machine[]): EtcdStep | undefined {
  const { members, placeholders, mostLearners } = etcd;
  const joiners = hosts.filter(({ machine }) => isUp(machine));
  const unplaced = joiners.find(
    ({ machine, addresses }) => addresses.length === 0 && masters.some((one) => one.instanceId === machine.instanceId),
  );
  if (unplaced) return wait(`${unplaced.machine.name}: EC2 shows no address for it yet`);
  const [address] = joiners.flatMap(({ addresses }) => addresses);
  const own = membersOf(placeholders, joiners);
  if (!address || own.length >= mostLearners) return undefined;

  const learners = [...placeholders, ...members.filter(({ isLearner }) => isLearner)];
  const other = learners.find((learner) => !own.includes(learner));
  if (other) {
    const abandoned = findAbandoned(
      { ...etcd, placeholders: placeholders.filter((one) => !own.includes(one)) },
      masters,
    );
    return abandoned ? remove(abandoned) : wait(`${describeMember(other)} is a learner, and etcd takes one at a time`);
  }
  // With no majority in sight, it is the reading that has failed, since etcd has just answered.
  const healthy = members.filter(({ isHealthy }) => isHealthy).length;
  return { kind: 'bar', address, mayBeRefused: healthy < members.length && healthy > members.length / 2 };
}

/**
 * The next step towards an etcd that takes a new member in place of those of `replaced`. `readyAddresses` are those of
 * the Nodes that are Ready, which may include masters that the engine does not manage.
 */
export function stepToMakeRoom(
  etcd: Membership,
  replaced: Host[],
  masters: Machine[],
  readyAddresses: string[],
): EtcdStep | undefined {
  const { members, placeholders } = etcd;
  const leftover = findAbandoned(etcd, masters) ?? membersOf(placeholders, replaced)[0];
  if (leftover) return remove(leftover);
  if (placeholders[0]) return wait(`etcd takes no member until the master at ${placeholders[0].peerHosts.join()} ends`);
  const obstacle = obstacleToJoining(members);
  if (!obstacle) return undefined;

  // A dead member blocks every join. It may go if its master is being replaced, or if nothing is left of its master.
  const dead = members.filter(({ isHealthy }) => !isHealthy);
  const orphans = dead.filter((member) => !belongsTo(member, liveOf(masters)));
  const spare = [...membersOf(dead, replaced), ...orphans.filter((orphan) => !memberAt([orphan], readyAddresses))].find(
    (member) => !obstacleToLeaving(members, [member]),
  );
  if (spare) return remove(spare);
  if (members.some(({ isLearner }) => isLearner)) return wait(obstacle);
  return wait(obstacle, orphans.length > 0 ? NODE_GRACE_MS : FLICKER_MS);
}
