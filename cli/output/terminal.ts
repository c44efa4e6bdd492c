/** Control characters, and the marks that reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Escapes control characters, so that text from files, arguments or AWS cannot drive the terminal. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

const COLORS = { red: 31, green: 32, yellow: 33, bold: 1 };

export type Color = keyof typeof COLORS;

export function isInteractive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env.TERM !== 'dumb';
}

export function paint(stream: NodeJS.WriteStream, color: Color | undefined, text: string): string {
  return color && isInteractive(stream) && !process.env.NO_COLOR ? `\x1b[${COLORS[color]}m${text}\x1b[0m` : text;
}

/** Results go to standard output. */
export function print(lines: string | string[], color?: Color): void {
  write(process.stdout, lines, color);
}

/** Messages other than results go to standard error. */
export function say(lines: string | string[], color?: Color): void {
  write(process.stderr, lines, color);
}

const warned = new Set<string>();

/** Prints each warning once, although a plan and its apply give the same warnings. */
export function warn(warnings: string[]): void {
  for (const warning of warnings) {
    if (!warned.has(warning)) say(`warning: ${warning}`, 'yellow');
    warned.add(warning);
  }
}

export function printJson(value: unknown): void {
  // `print` escapes control characters. JSON has them only inside strings, where an escape means the same.
  print(JSON.stringify(value, null, 2).split('\n'));
}

/** Lines up the rows' cells. */
export function table(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

/** Puts an empty line between the sections that have any. */
export function paragraphs(sections: string[][]): string[] {
  return sections.filter((lines) => lines.length > 0).flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
}

/** A word that a POSIX shell reads back unchanged. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

const collator = new Intl.Collator('en', { numeric: true });

/** `m2` comes before `m10`. */
export function byName(a: { name: string }, b: { name: string }): number {
  return collator.compare(a.name, b.name);
}

const UNITS = { d: 86_400, h: 3600, m: 60 };

/** Such as `45s`, `90m` or `3d`. */
export function age(since: string | Date): string {
  const seconds = Math.max(0, (Date.now() - new Date(since).getTime()) / 1000);
  const [unit, size] = Object.entries(UNITS).find(([, size]) => seconds >= 2 * size) ?? ['s', 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

function write(stream: NodeJS.WriteStream, lines: string | string[], color: Color | undefined): void {
  const painted = [lines].flat().map((line) => `${paint(stream, color, printable(line))}\n`);
  stream.write(painted.join(''));
}

/** Leaves out the columns that no row fills; with no rows, there are no lines. */
export function tableOf(header: string[], rows: (string | undefined)[][]): string[] {
  const filled = header.map((_, column) => rows.some((row) => row[column]));
  const keep = (row: (string | undefined)[]): string[] =>
    filled.flatMap((isFilled, column) => (isFilled ? [row[column] || '-'] : []));
  return rows.length > 0 ? table([header, ...rows].map(keep)) : [];
}
