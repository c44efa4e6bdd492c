import { LATE_CAPACITY_REFUSAL } from '../model/instance.js';
import { STALE_LAUNCH } from '../model/launch.js';
import type { Failure, Sent } from '../model/messages.js';
import { type LaunchOption, optionKey, type PoolLaunch, type PoolLedger } from '../model/pool.js';
import { DEFAULT_TTL_MS } from '../model/requests.js';

// How the outcome of a launch changes a pool's ledger.

export function addMembers(ledger: PoolLedger, launch: PoolLaunch, ids: string[]): void {
  const stage = launch.isSuccessor ? 'successor' : launch.awaitsAfterCreate ? 'joining' : undefined;
  const { candidate, isSpare } = launch;
  launch.ids.push(...ids);
  for (const id of ids) ledger.members[id] = { stage, candidate: candidate || undefined, isSpare };
}

/** Records the outcome of a launch. Fewer instances than were asked for mean that EC2 has no more of that kind. */
export function settle(ledger: PoolLedger, launch: PoolLaunch, sent: Sent<string[]>, now: number): void {
  const wentStale = now >= (launch.unsettled?.usableUntil ?? Infinity);
  Object.assign(launch, { unsettled: undefined, at: now });
  if (sent.outcome === 'made') addMembers(ledger, launch, sent.value);
  const copy = ledger.copies.find(({ incarnation }) => launch.token.startsWith(incarnation));
  // The ttl runs from the launch, however long a crash has put that off.
  if (copy && sent.outcome === 'made') copy.expiresAt = now + (copy.ttlMs ?? DEFAULT_TTL_MS);
  if (launch.ids.length === launch.count) {
    const { backoff } = ledger;
    // A launch that is met in full restarts the wait for capacity, unless EC2 has been ending instances for lack of it.
    const isOver = backoff?.failure.type === 'NoCapacity' && backoff.failure.details.awsCode !== LATE_CAPACITY_REFUSAL;
    if (isOver) backoff.since = now;
    return;
  }
  if (sent.outcome === 'not-sent') {
    if (wentStale)
      backOff(ledger, { type: 'Timeout', message: `Launches are paused: ${STALE_LAUNCH}.`, details: {} }, now);
    return;
  }
  // EC2 gives what it has of its capacity, but a quota of vCPUs refuses the whole call.
  launch.isOverQuota = sent.outcome === 'refused' && sent.refusal.type === 'QuotaExceeded' && launch.count > 1;
  if (launch.isOverQuota) return;

  const message = `EC2 started ${launch.ids.length} of ${launch.count} instances in ${launch.zone}.`;
  refuse(ledger, launch, sent.outcome === 'refused' ? sent.refusal : { type: 'NoCapacity', message, details: {} }, now);
}

/** Records a refusal. A lack of capacity, quota or subnet rules out this option alone. Any other failure pauses them all. */
export function refuse(ledger: PoolLedger, option: LaunchOption, failure: Failure, now: number): void {
  const lacksSubnet = failure.details.problems?.some(({ path }) => path.startsWith('spec.subnet'));
  if (failure.type !== 'NoCapacity' && failure.type !== 'QuotaExceeded' && !lacksSubnet) {
    backOff(ledger, failure, now);
    return;
  }
  ledger.refused[optionKey(option)] = now;
  // A lack of capacity is worth waiting for, so it outweighs another option's quota.
  if (failure.type === 'NoCapacity' || !ledger.refusal) ledger.refusal = failure;
  if (ledger.settings?.options.every((each) => optionKey(each) in ledger.refused)) backOff(ledger, ledger.refusal, now);
}

/** Past this many recent launches with no member left, reclaims with no other option slow launches down as deaths do. */
const FRUITLESS_LAUNCHES = 3;

/**
 * EC2 takes spot instances back for lack of capacity, so their type is passed over in that zone, if anything else is left.
 * Returns whether the reclaim also counts as a failed launch.
 */
export function noteReclaim(ledger: PoolLedger, id: string, zone: string, at: number): boolean {
  const { options = [] } = ledger.settings ?? {};
  const { candidate = 0 } = ledger.members[id] ?? {};
  const open = options.filter((option) => !(optionKey(option) in ledger.refused));
  const reclaimed = open.filter((option) => option.candidate === candidate && option.zone === zone);
  if (reclaimed.length < open.length) {
    for (const option of reclaimed) ledger.refused[optionKey(option)] = at;
    return false;
  }
  const fruitless = ledger.launches.filter(({ ids }) => ids.length > 0 && !ids.some((one) => one in ledger.members));
  return fruitless.length >= FRUITLESS_LAUNCHES;
}

export function clearRefusals(ledger: PoolLedger): void {
  Object.assign(ledger, { refused: {}, refusal: undefined });
  for (const launch of ledger.launches) launch.isOverQuota = undefined;
}

/** Half of the smallest launch of this kind that a quota has lately refused. */
export function mostWithinQuota({ launches }: PoolLedger, { candidate }: LaunchOption): number {
  const refused = launches.filter((launch) => launch.isOverQuota && launch.candidate === candidate);
  return Math.min(...refused.map(({ count }) => Math.floor(count / 2)));
}

const FIRST_PAUSE_MS = 1000;

const LONGEST_PAUSE_MS = 10 * 60_000;

/** Failures this far apart still count as in a row, because a member can take its whole gate to fail. */
export const IN_A_ROW_MS = 60 * 60_000;
const LONGEST_PAUSE_FOR_CAPACITY_MS = 30_000;

/** Pauses launches, for twice as long as last time. Another failure during the pause does not lengthen it. */
export function backOff(ledger: PoolLedger, failure: Failure, now: number): void {
  const inARowMs = ledger.backoff?.failure.type === 'NoCapacity' ? LONGEST_PAUSE_MS : IN_A_ROW_MS;
  const last = ledger.backoff && now - ledger.backoff.until < inARowMs ? ledger.backoff : undefined;
  clearRefusals(ledger);
  if (last && now < last.until) return;
  const count = (last?.count ?? 0) + 1;
  const longestMs = failure.type === 'NoCapacity' ? LONGEST_PAUSE_FOR_CAPACITY_MS : LONGEST_PAUSE_MS;
  ledger.backoff = {
    failure,
    count,
    since: last?.since ?? now,
    until: now + Math.min(longestMs, FIRST_PAUSE_MS * 2 ** (count - 1)),
  };
}
