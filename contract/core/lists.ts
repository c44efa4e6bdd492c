export function inGroupsOf<T>(size: number, items: readonly T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, group) =>
    items.slice(group * size, (group + 1) * size),
  );
}

/** Keeps the last item for each key, in the place of the first. */
export function uniqueBy<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  return [...new Map(items.map((item) => [keyOf(item), item])).values()];
}

/** The first few, and how many more there are. */
export function someOf(texts: readonly string[], most: number, separator = '; '): string {
  const hidden = texts.length - most;
  return [...texts.slice(0, most), ...(hidden > 0 ? [`and ${hidden} more`] : [])].join(separator);
}

export function namesOf(named: readonly { name: string }[], most = 5): string {
  return someOf(
    named.map(({ name }) => name),
    most,
    ', ',
  );
}

/** The first items, as many as take up about `bytes` in JSON. */
export function firstThatFit<T>(items: readonly T[], bytes: number): T[] {
  let room = bytes;
  return items.filter((item) => room >= 0 && (room -= jsonBytes(item) + 1) >= 0);
}

export function jsonBytes(value: unknown): number {
  return new TextEncoder().encode(JSON.stringify(value)).length;
}

export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string | undefined): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (key !== undefined && !groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
