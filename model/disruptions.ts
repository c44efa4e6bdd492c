// The shapes in this file are stored in records.

/** Something that is wrong with an instance, and that its state in EC2 does not show. */
export interface Disruption {
  instanceId: string;
  /** What the instance is said to be, such as `impaired`. Each source has a reason of its own. */
  reason: string;
  since: number;
}

/** Anyone may send this to a machine's or a pool's record, whoever holds its lock. */
export interface DisruptionChange {
  add?: Disruption[];
  clear?: Disruption[];
}

/** A disruption that is reported again keeps its first `since`. */
export function changeDisruptions(listed: Disruption[], { add = [], clear = [] }: DisruptionChange): Disruption[] {
  const keyOf = ({ instanceId, reason }: Disruption): string => `${instanceId} ${reason}`;
  const byKey = new Map(listed.map((disruption) => [keyOf(disruption), disruption]));
  for (const disruption of clear) byKey.delete(keyOf(disruption));
  for (const disruption of add) if (!byKey.has(keyOf(disruption))) byKey.set(keyOf(disruption), disruption);
  return [...byKey.values()];
}
