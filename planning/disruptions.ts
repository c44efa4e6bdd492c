import { milliseconds } from '../contract/core/duration.js';
import { type Heal, type NodeCondition, NOT_READY } from '../contract/schemas/health.js';
import { type Disruption, type DisruptionChange, type HealSettings, keyOf, type Source } from '../model/disruptions.js';

// What each disruption means, whichever source it has and whether a member or a named machine has it.

const STARTUP_MS = 10 * 60_000;

export function healSettingsOf(heal: Exclude<Heal, false>): HealSettings {
  const { every = '1m', after = '10m', maxUnhealthy = '40%', conditions, startup } = heal;
  return {
    everyMs: milliseconds(every),
    afterMs: milliseconds(after),
    maxUnhealthy,
    conditions: conditions?.map(({ timeout, ...condition }) => ({ ...condition, timeoutMs: milliseconds(timeout) })),
    startupMs: startup ? milliseconds(startup) : STARTUP_MS,
  };
}

const DEFAULT_HEAL = healSettingsOf({});

export function isSameCondition(one: NodeCondition, other: NodeCondition): boolean {
  return one.type === other.type && one.status === other.status;
}

/** Whether it says that the instance does not work now. The others say only that it is going to end. */
export function isFailure({ source }: Disruption): boolean {
  return ['gone', 'stopped', 'status', 'node'].includes(source);
}

/** Whether it says more than EC2's state does. A survey has a newer reading of that. */
export function isUnseenInState({ source }: Disruption): boolean {
  return !['gone', 'stopped', 'delete'].includes(source);
}

/** When healing is to replace the instance. */
export function dueAt({ source, since, condition }: Disruption, heal: HealSettings): number {
  const { afterMs, startupMs = STARTUP_MS } = heal;
  if (source === 'delete') return Infinity;
  if (source === 'stopped' || source === 'status') return since + afterMs;
  if (source !== 'node') return since;
  if (!condition) return since + (startupMs || Infinity);
  const rules = heal.conditions ?? NOT_READY.map((one) => ({ ...one, timeoutMs: afterMs }));
  return since + (rules.find((rule) => isSameCondition(rule, condition))?.timeoutMs ?? Infinity);
}

/** A Node is often missing or not Ready for a moment, so that counts only once its timeout is over. */
export function isEstablished(disruption: Disruption, heal: HealSettings | undefined, now: number): boolean {
  if (disruption.source !== 'node') return disruption.source !== 'delete';
  const own = dueAt(disruption, heal ?? DEFAULT_HEAL);
  return now >= (own === Infinity ? dueAt(disruption, DEFAULT_HEAL) : own);
}

/** All that some sources find in a cluster at one moment. What they no longer find is over. */
export interface Sighting {
  sources: Source[];
  found: Disruption[];
}

/** The change that brings a record's disruptions into line with a sighting of its instances. */
export function changeTo(listed: Disruption[], { sources, found }: Sighting): Required<DisruptionChange> {
  const reasons = new Map(listed.map((disruption) => [keyOf(disruption), disruption.reason]));
  const foundKeys = new Set(found.map(keyOf));
  return {
    add: found.filter((disruption) => reasons.get(keyOf(disruption)) !== disruption.reason),
    clear: listed.filter((disruption) => sources.includes(disruption.source) && !foundKeys.has(keyOf(disruption))),
  };
}
