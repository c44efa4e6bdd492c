import { groupBy } from '../contract/core/lists.js';
import { countOf, deletesFirst } from '../contract/core/pools.js';
import type { RemovalReason } from '../contract/core/workflows.js';
import type { Failure } from '../model/messages.js';
import {
  type LaunchBackoff,
  type LaunchOption,
  markMembers,
  membersAt,
  optionKey,
  type PoolGoal,
  type PoolLedger,
  type PoolSettings,
} from '../model/pool.js';
import type { AcceptedHooks } from '../model/requests.js';
import { mostWithinQuota } from './pool-launches.js';
import { excessOf, isInterrupted, membersWhere, staleOf } from './pool-members.js';
import type { Member, PoolState } from './pool-state.js';

export interface PlannedLaunch extends LaunchOption {
  count: number;
  isSuccessor: boolean;
  isSpare?: boolean;
}

export type PoolStep =
  | { next: 'launch'; launches: PlannedLaunch[]; replaces: Member[] }
  | { next: 'report' | 'gate' | 'check'; ids: string[] }
  | { next: 'remove'; ids: string[]; reason: RemovalReason; successors?: string[] }
  | { next: 'wait'; reason: string; isHeldUp?: boolean; failure?: Failure }
  | { next: 'done' };

/** AWS advises launching no more instances in one call. */
const INSTANCES_IN_A_CALL = 100;

/** Each call's parameters stay in the ledger until it is settled, so few are in flight at once. */
const CALLS_AT_ONCE = 6;

/** A spec that cannot boot is not worth more tries than this while a caller waits. */
const DEATHS_IN_A_ROW = 5;

/** The next step towards the pool's settings. It never takes the pool past its replicas and surge. */
export function nextStep(state: PoolState, settings: PoolSettings, goal: PoolGoal, now: number): PoolStep {
  const { ledger, members, ending } = state;
  const { replicas, maxSurge, options } = settings;
  // A lost member's Node would be in the way of a new member that gets its address.
  if (ledger.lost.length > 0) return { next: 'report', ids: ledger.lost.map(({ id }) => id) };

  const staying = membersWhere(state, ({ stage, isLeaving }) => stage !== 'withdrawn' && !isLeaving);
  const stale = staleOf(staying, state, settings, goal, now);
  const kept = without(
    staying,
    stale.map(({ id }) => id),
  );
  const unsettled = ledger.launches.reduce((sum, launch) => sum + (launch.unsettled ? launch.count : 0), 0);

  const lacking = replicas - kept.length - unsettled;
  const surge = deletesFirst(settings) ? 0 : Math.max(1, countOf(maxSurge, replicas));
  // A member with a deadline is as good as gone, so its successor needs no room.
  const room = replicas + surge - members.filter((member) => !isInterrupted(member)).length - ending - unsettled;
  const open = options.filter((option) => !(optionKey(option) in ledger.refused));
  if (lacking > 0 && room > 0 && open.length > 0 && now >= (ledger.backoff?.until ?? 0)) {
    // With no surge, the last old members have gone before their successors launch.
    const isSuccessor = goal === 'roll' && (stale.length > 0 || surge === 0);
    const purpose = { isSuccessor, isSpare: (goal === 'heal' && stale.length > 0) || undefined };
    return {
      next: 'launch',
      replaces: stale.slice(0, Math.min(lacking, room)),
      launches: spread(Math.min(lacking, room), open, kept)
        .slice(0, CALLS_AT_ONCE)
        .map((launch) => ({ ...launch, count: Math.min(launch.count, mostWithinQuota(ledger, launch)), ...purpose })),
    };
  }

  const successors = membersAt(ledger, 'successor');
  const joining = membersAt(ledger, 'joining');
  const withdrawn = membersAt(ledger, 'withdrawn');
  const ids = excessOf(state, settings, goal, now);
  if (ids.length > 0 && stale.length === 0) return { next: 'remove', ids, reason: 'scaled-in' };
  if (ids.length > 0) {
    const newest = without(kept, [...ids, ...successors, ...joining]).sort((a, b) => b.launchedAt - a.launchedAt);
    const takingOver = newest.slice(0, ids.length).map(({ id }) => id);
    return { next: 'remove', ids, reason: goal === 'heal' ? 'unhealthy' : 'replaced', successors: takingOver };
  }
  if (successors.length > 0) return { next: 'gate', ids: successors };
  if (joining.length > 0) return { next: 'check', ids: joining.slice(0, INSTANCES_IN_A_CALL) };
  if (withdrawn.length > 0) return { next: 'remove', ids: withdrawn, reason: 'withdrawn' };
  if (lacking > 0 && room > 0 && ledger.backoff) return waitOut(ledger.backoff, settings, now);

  const starting = kept.filter(({ state }) => state === 'starting');
  const late = starting.find(({ launchedAt }) => now - launchedAt > settings.readyMs);
  const message = `Member ${late?.id ?? ''} was not running within timeouts.ready. Try again, or allow longer.`;
  if (starting.length > 0)
    return {
      next: 'wait',
      reason: 'waiting for members to run',
      failure: late && { type: 'Timeout', message, details: {} },
    };
  return lacking + unsettled > 0
    ? { next: 'wait', reason: 'waiting for instances to end, to make room', isHeldUp: true }
    : { next: 'done' };
}

/** Forgets calls that are owed to hooks which do not exist, and the losses that `afterDelete` has just been told of. */
export function dropNeedlessCalls(ledger: PoolLedger, hooks: AcceptedHooks | undefined, reported: string[] = []): void {
  ledger.lost = hooks?.afterDelete ? ledger.lost.filter(({ id }) => !reported.includes(id)) : [];
  if (!hooks?.afterCreate) markMembers(ledger, membersAt(ledger, 'joining'), { stage: undefined });
}

/** Healing's next step while no worker serves the hooks. Calls to hooks wait, and only stopped members are removed. */
export function nextStepUnserved(state: PoolState, settings: PoolSettings, now: number): PoolStep {
  const ledger = structuredClone(state.ledger);
  dropNeedlessCalls(ledger, undefined);
  const step = nextStep({ ...state, ledger }, settings, 'heal', now);
  if (step.next !== 'remove') return step;
  const isStopped = (id: string): boolean =>
    state.members.some((member) => member.id === id && member.instance?.state === 'stopped');
  const ids = step.ids.filter(isStopped);
  return ids.length > 0 ? { ...step, ids } : { next: 'wait', reason: 'waiting for hook beforeDelete', isHeldUp: true };
}

/** Assigns each new member to the emptiest zone and subnet that has an open option, and to that subnet's first option. */
function spread(count: number, open: LaunchOption[], members: Member[]): (LaunchOption & { count: number })[] {
  const usual = open.filter(({ isLastResort }) => !isLastResort);
  const shares = [...groupBy(usual.length > 0 ? usual : open.slice(0, 1), ({ subnetId }) => subnetId).values()]
    .flatMap((options) => options.slice(0, 1))
    .map((option) => ({ option, had: members.filter(({ subnetId }) => subnetId === option.subnetId).length, gets: 0 }));
  const inZone = new Map([...groupBy(members, ({ zone }) => zone)].map(([zone, { length }]) => [zone, length]));
  const loadOf = ({ isSpreadByZone, zone }: LaunchOption): number => (isSpreadByZone ? (inZone.get(zone) ?? 0) : 0);
  for (let given = 0; given < count; given++) {
    const emptiest = shares.reduce((a, b) =>
      (loadOf(b.option) - loadOf(a.option) || b.had + b.gets - a.had - a.gets) < 0 ? b : a,
    );
    emptiest.gets++;
    inZone.set(emptiest.option.zone, loadOf(emptiest.option) + 1);
  }
  // The subnets alternate, so that the first calls to go are spread too.
  return Array.from({ length: Math.ceil(count / INSTANCES_IN_A_CALL) }, (_, round) =>
    shares.map(({ option, gets }) => ({
      ...option,
      count: Math.min(INSTANCES_IN_A_CALL, gets - round * INSTANCES_IN_A_CALL),
    })),
  )
    .flat()
    .filter((launch) => launch.count > 0);
}

function waitOut(
  { failure, count, since }: LaunchBackoff,
  { capacityMs, readyMs }: PoolSettings,
  now: number,
): PoolStep {
  const isWorthWaiting =
    (failure.type === 'NoCapacity' && now - since < capacityMs) ||
    (failure.type === 'Timeout' && now - since < readyMs) ||
    (failure.type === 'LaunchFailed' && now - since < readyMs && count < DEATHS_IN_A_ROW);
  const reason = `waiting to launch again after ${failure.details.awsCode ?? failure.type}`;
  return { next: 'wait', reason, isHeldUp: true, failure: isWorthWaiting ? undefined : failure };
}

function without(members: Member[], ids: string[]): Member[] {
  const left = new Set(ids);
  return members.filter(({ id }) => !left.has(id));
}
