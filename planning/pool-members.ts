import { groupBy } from '../contract/core/lists.js';
import { atLeastOneOf, deletesFirst } from '../contract/core/pools.js';
import { deadlineIn } from '../model/disruptions.js';
import { type MemberEntry, memberIds, type PoolGoal, type PoolSettings } from '../model/pool.js';
import { dueAt, isFailure } from './disruptions.js';
import type { Member, PoolState } from './pool-state.js';

// Which of a pool's members are to be replaced, and which go first.

function isFailing({ state, disruptions }: Member): boolean {
  return state === 'stopped' || disruptions.some(isFailure);
}

export function isInterrupted({ disruptions }: Pick<Member, 'disruptions'>): boolean {
  return deadlineIn(disruptions) !== undefined;
}

/** When healing is to replace the member. */
export function replaceAt({ stoppedSince = Infinity, disruptions }: Member, { heal }: PoolSettings): number {
  return heal ? Math.min(stoppedSince + heal.afterMs, ...disruptions.map((one) => dueAt(one, heal))) : Infinity;
}

/** Whether the member is still `pending` after `timeouts.ready`, and has not been given up yet. */
export function isLate(
  { id, instance }: Member,
  { ledger }: PoolState,
  { readyMs }: PoolSettings,
  now: number,
): boolean {
  return (
    instance?.state === 'pending' && now - instance.launchedAt > readyMs && ledger.members[id]?.stage !== 'withdrawn'
  );
}

/** Many unhealthy members point to a cause that new ones would share. One that EC2 is taking back has its own. */
export function isTooUnhealthy(members: Member[], { heal, replicas }: PoolSettings): boolean {
  const unhealthy = members.filter((member) => isFailing(member) && !isInterrupted(member));
  return unhealthy.length > atLeastOneOf(heal?.maxUnhealthy ?? replicas, replicas);
}

/** Those of the members that are to have successors. */
export function staleOf(
  members: Member[],
  { ledger }: PoolState,
  settings: PoolSettings,
  goal: PoolGoal,
  now: number,
): Member[] {
  if (goal === 'scale') return [];
  const mayHeal = goal === 'heal' && !isTooUnhealthy(members, settings);
  const isRolled = ({ id, isOutdated }: Member): boolean => ledger.onlyMembers?.includes(id) ?? isOutdated;
  return members.filter(
    (member) =>
      isInterrupted(member) || (goal === 'roll' ? isRolled(member) : mayHeal && replaceAt(member, settings) <= now),
  );
}

interface Rank {
  has: (member: Member) => boolean;
  /** Members of this rank go until the pool is down to this many. */
  keeps: number;
}

/** The members to terminate. One that is to be replaced stays until another runs in its place, unless `maxSurge` is 0. */
export function excessOf(state: PoolState, settings: PoolSettings, goal: PoolGoal, now: number): string[] {
  const { ledger } = state;
  const proven = membersWhere(state, ({ stage, isLeaving }) => !stage && !isLeaving);
  const stale = new Set(staleOf(proven, state, settings, goal, now));
  const counted = proven.filter((member) => stale.size === 0 || stale.has(member) || member.state !== 'starting');

  const { replicas, maxUnavailable = 0 } = settings;
  const ofStale = TAKEN_FIRST.map((isFirst) => (member: Member) => stale.has(member) && isFirst(member));
  const ranks: Rank[] = ofStale.map((has) => ({ has, keeps: replicas }));
  if (goal === 'heal') {
    // Healing takes back only its own launches, once the members that they were for have recovered.
    const unwell = proven.filter((member) => member.state === 'stopped' || member.disruptions.length > 0);
    const has = (member: Member): boolean => ledger.members[member.id]?.isSpare === true;
    ranks.push({ has, keeps: replicas + unwell.length });
  } else {
    const mayGo = ({ id }: Member): boolean => !ledger.members[id]?.isProtected;
    const inOrder = [...TAKEN_FIRST.map((isFirst) => (member: Member) => mayGo(member) && isFirst(member)), () => true];
    ranks.push(...inOrder.map((has) => ({ has, keeps: replicas })));
  }
  if (deletesFirst(settings))
    ranks.push(...ofStale.map((has) => ({ has, keeps: replicas - atLeastOneOf(maxUnavailable, replicas) })));

  return [...memberIds(ledger, ({ isLeaving }) => isLeaving), ...take(proven, counted.length, ranks)];
}

const TAKEN_FIRST: ((member: Member) => boolean)[] = [
  isInterrupted,
  isFailing,
  ({ disruptions }) => disruptions.length > 0,
  ({ isOutdated }) => isOutdated,
  () => true,
];

/** Within each rank, takes the newest member of the fullest zone. */
function take(members: Member[], size: number, ranks: Rank[]): string[] {
  const taken = new Set<Member>();
  const zones = groupBy(
    members.toSorted((a, b) => a.launchedAt - b.launchedAt),
    ({ zone }) => zone,
  );
  for (const { has, keeps } of ranks) {
    if (taken.size >= size - keeps) continue;
    const choices = [...zones.values()].map((inZone) => {
      const left = inZone.filter((member) => !taken.has(member));
      return { size: left.length, oldestFirst: left.filter(has) };
    });
    while (taken.size < size - keeps) {
      const [fullest] = choices.filter(({ oldestFirst }) => oldestFirst.length > 0).sort((a, b) => b.size - a.size);
      const newest = fullest?.oldestFirst.pop();
      if (!fullest || !newest) break;
      fullest.size--;
      taken.add(newest);
    }
  }
  return [...taken].map(({ id }) => id);
}

export function membersWhere({ ledger, members }: PoolState, test: (entry: MemberEntry) => boolean): Member[] {
  return members.filter(({ id }) => test(ledger.members[id] ?? {}));
}
