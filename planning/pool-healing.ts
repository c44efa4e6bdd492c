import { someOf } from '../contract/core/lists.js';
import { memberName } from '../contract/core/pools.js';
import { describeState } from '../model/instance.js';
import { halfRolledMessage, type PoolLedger, type PoolSettings } from '../model/pool.js';
import type { AcceptedHooks } from '../model/requests.js';
import { isEstablished } from './disruptions.js';
import type { Trouble } from './machine-healing.js';
import { IN_A_ROW_MS } from './pool-launches.js';
import { isLate, isTooUnhealthy, replaceAt } from './pool-members.js';
import type { Member, PoolState } from './pool-state.js';
import { dropNeedlessCalls, nextStep, nextStepUnserved } from './pool-steps.js';

// Whether a pool has work for a healing pass, and what a person is told of it.

export interface WatchedPool {
  name: string;
  state: PoolState;
  settings: PoolSettings;
  /** As its record has it, before `state` brought it up to date. */
  recorded: PoolLedger;
  isBusy: boolean;
}

export interface HookState {
  hooks?: AcceptedHooks;
  isUnserved?: boolean;
}

/** `reason` is absent for a pass that only brings the record up to date, or carries on what an earlier one began. */
export function passFor(
  pool: WatchedPool,
  { hooks, isUnserved }: HookState,
  now: number,
): { reason?: string } | undefined {
  const { name, settings, recorded } = pool;
  const state = { ...pool.state, ledger: structuredClone(pool.state.ledger) };
  dropNeedlessCalls(state.ledger, hooks);
  const { next } = isUnserved ? nextStepUnserved(state, settings, now) : nextStep(state, settings, 'heal', now);
  const late = state.members.filter((member) => isLate(member, state, settings, now));
  const hasStep = now >= (recorded.backoff?.until ?? 0) && next !== 'done' && next !== 'wait';
  const isBehind =
    JSON.stringify(state.ledger) !== JSON.stringify(recorded) ||
    recorded.rollbackTo !== undefined ||
    recorded.launches.some(({ unsettled }) => unsettled);
  if (!hasStep && !isBehind && late.length === 0) return undefined;

  const known = new Set(recorded.losses.map((loss) => loss.name));
  const due = hasStep ? state.members.filter((member) => replaceAt(member, settings) <= now) : [];
  const reasons = [
    ...state.ledger.losses.flatMap((loss) => (known.has(loss.name) ? [] : `${loss.name} is ${loss.reason}`)),
    ...[...late, ...due].map((member) => problemOf(name, member)),
  ];
  if (reasons.length === 0 && hasStep && next === 'launch') reasons.push(sizeOf(pool));
  return { reason: someOf(reasons, 3) || undefined };
}

function problemOf(pool: string, { id, state, instance, disruptions }: Member): string {
  const problem =
    state === 'running' ? disruptions.map(({ reason }) => reason).join(', and ') : describeState(instance);
  return `${memberName(pool, id)} is ${problem}`;
}

function sizeOf({ name, state, settings }: WatchedPool): string {
  return `pool ${name} has ${state.members.length} of ${settings.replicas} members`;
}

/** What healing is about to mend needs nobody. `hold` says why it cannot, as a next step. */
export function troubleOfPool(pool: WatchedPool, hold: string | undefined, now: number): Trouble | undefined {
  const { name, state, settings, isBusy } = pool;
  const { members, ledger } = state;
  const { heal, replicas } = settings;
  const trouble = (cause: string, nextStep: string): Trouble => ({ kind: 'pool', name, cause, nextStep });
  const failed = ledger.backoff && now - ledger.backoff.until < IN_A_ROW_MS ? ledger.backoff.failure : undefined;
  const retrying = failed && `${failed.message} ${heal ? (hold ?? 'Healing goes on trying.') : 'Then apply again.'}`;

  const unwell = members.filter(
    (member) => member.state === 'stopped' || member.disruptions.some((one) => isEstablished(one, heal, now)),
  );
  const problems = unwell.map((member) => problemOf(name, member));
  const ofMembers = `In pool ${name}, ${someOf(problems, 3)}.`;
  if (unwell.length > 0 && heal && isTooUnhealthy(members, settings))
    return trouble(ofMembers, 'That is more than heal.maxUnhealthy allows, so none is replaced. Find what they share.');

  const whyShort = retrying ?? (isBusy ? undefined : heal ? hold : 'It does not heal. Apply its files again.');
  if (members.length < replicas && whyShort) return trouble(`The ${sizeOf(pool)}.`, whyShort);

  const isLeftAlone = unwell.some((member) => replaceAt(member, settings) === Infinity);
  const whyUnwell = isLeftAlone ? 'Nothing heals that. Run `millwright replace MEMBER`.' : (hold ?? retrying);
  if (unwell.length > 0 && whyUnwell) return trouble(ofMembers, whyUnwell);

  if (!ledger.outdated || isBusy) return undefined;
  return trouble(`A roll of pool ${name} has stopped.`, halfRolledMessage(name, ledger.outdated, members.length));
}
