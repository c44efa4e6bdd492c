import type { NodeCondition } from '../contract/schemas/health.js';

// The shapes in this file are stored in records.

/**
 * Who says so.
 * - `gone` and `stopped`: EC2's state. `stopped` also stands for an instance that is stuck in `pending`, or unfit.
 * - `status`: a status check. `event`: a scheduled retirement or stop. `spot`: a spot notice.
 * - `node`: Kubernetes. `report`: a caller of `reportDisruption`.
 * - `delete`: a delete of a pool's member, whose end is therefore no loss.
 */
export type Source = 'gone' | 'stopped' | 'status' | 'event' | 'spot' | 'node' | 'report' | 'delete';

/** Something that is wrong with an instance, or is about to be. */
export interface Disruption {
  instanceId: string;
  source: Source;
  /** Completes "it is …". */
  reason: string;
  /** When it was first seen. */
  since: number;
  /** When the instance ends, whatever anyone does. */
  deadline?: number;
  /** From a Node. With none, the instance has no Node. */
  condition?: NodeCondition;
}

/** Anyone may send this to a machine's or a pool's record, whoever holds its lock. */
export interface DisruptionChange {
  add?: Disruption[];
  clear?: Disruption[];
}

export function keyOf({ instanceId, source, condition }: Disruption): string {
  return [instanceId, source, condition?.type, condition?.status].join();
}

/** A disruption that is reported again keeps its first `since`, and does not lose its deadline. */
export function changeDisruptions(listed: Disruption[], { add = [], clear = [] }: DisruptionChange): Disruption[] {
  const byKey = new Map(listed.map((disruption) => [keyOf(disruption), disruption]));
  for (const disruption of clear) byKey.delete(keyOf(disruption));
  for (const disruption of add) {
    const { since, deadline } = byKey.get(keyOf(disruption)) ?? disruption;
    byKey.set(keyOf(disruption), { ...disruption, since, deadline: disruption.deadline ?? deadline });
  }
  return [...byKey.values()];
}

export function deadlineIn(disruptions: Disruption[]): number | undefined {
  const deadlines = disruptions.flatMap(({ deadline }) => deadline ?? []);
  return deadlines.length > 0 ? Math.min(...deadlines) : undefined;
}

/** A request's `heal`, with its defaults. */
export interface HealSettings {
  everyMs: number;
  afterMs: number;
  maxUnhealthy: number | string;
  conditions?: (NodeCondition & { timeoutMs: number })[];
  startupMs?: number;
}
