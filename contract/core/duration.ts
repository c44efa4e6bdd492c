const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1, s: 1e3, m: 60e3, h: 3600e3 };
const TERM = '(\\d+(?:\\.\\d*)?|\\.\\d+)(ns|us|µs|μs|ms|s|m|h)';

/** A duration as Go writes it, and not negative. */
export const DURATION_PATTERN = new RegExp(`^\\+?(?:0|(?:${TERM})+)$`);

/** The duration in whole milliseconds, or `undefined` if the text is not one. */
export function parseDuration(text: string): number | undefined {
  if (!DURATION_PATTERN.test(text)) return undefined;
  const terms = [...text.matchAll(new RegExp(TERM, 'g'))];
  return Math.round(terms.reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0));
}

/** Converts a duration that a schema has already accepted. */
export function milliseconds(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new RangeError(`"${text}" is not a duration such as 90s or 1h30m`);
  return ms;
}

export function formatDuration(exactMs: number): string {
  const ms = Math.round(exactMs);
  const terms: [number, string][] = [
    [Math.floor(ms / 3600e3), 'h'],
    [Math.floor(ms / 60e3) % 60, 'm'],
    [(ms % 60e3) / 1e3, 's'],
  ];
  return terms.map(([amount, unit]) => (amount ? `${amount}${unit}` : '')).join('') || '0s';
}
