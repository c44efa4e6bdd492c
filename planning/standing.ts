import { formatDuration } from '../contract/core/duration.js';
import type { Cluster } from '../contract/schemas/cluster.js';
import type { Pool } from '../contract/schemas/requests.js';
import type { FieldChange } from '../contract/schemas/results.js';
import { fieldChanges, type Fields } from '../model/fields.js';
import { healSettingsOf } from './disruptions.js';

// The parts of a request that change no instance, and that healing goes by later. A plan must show them too.

type Standing = Pick<Pool, 'heal' | 'fallbacks' | 'timeouts' | 'rollout'> & { cluster: Cluster };

/** An absent `heal` is off here, so a pool's default must have been filled in. */
export function standingChanges(from: Standing, to: Standing): FieldChange[] {
  const details = from.heal && to.heal ? fieldChanges(healFields(from.heal), healFields(to.heal)) : [];
  return [...fieldChanges(standingFields(from), standingFields(to)), ...details];
}

function standingFields({ cluster, heal, fallbacks, timeouts, rollout }: Standing): Fields {
  const under = (path: string, values: object = {}): Fields =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [`${path}.${key}`, value]));
  return {
    'cluster.watch': cluster.watch ?? true,
    heal: Boolean(heal),
    fallbacks: fallbacks?.length
      ? fallbacks.map(({ instanceType, marketType, subnet }) => ({ instanceType, marketType, subnet }))
      : undefined,
    ...under('timeouts', timeouts),
    ...under('rollout', rollout),
  };
}

function healFields(heal: Exclude<Pool['heal'], false | undefined>): Fields {
  const { everyMs, afterMs, maxUnhealthy, conditions, startupMs = 0 } = healSettingsOf(heal);
  return {
    'heal.every': formatDuration(everyMs),
    'heal.after': formatDuration(afterMs),
    'heal.maxUnhealthy': maxUnhealthy,
    'heal.conditions': conditions
      ?.map((one) => `${one.type}=${one.status} for ${formatDuration(one.timeoutMs)}`)
      .sort(),
    'heal.startup': formatDuration(startupMs),
  };
}
