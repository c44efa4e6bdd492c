import type { MachineProgress } from '../../client/index.js';
import { type Color, isInteractive, paint, say, table } from './terminal.js';

export interface ProgressDisplay {
  update(machines: MachineProgress[]): void;
  /** Prints a line that stays. */
  note(text: string): void;
  close(): void;
}

const SETTLED: Record<string, Color | undefined> = {
  ready: 'green',
  deleted: 'green',
  'data-removed': 'green',
  'left-behind': 'yellow',
  canceled: 'yellow',
  failed: 'red',
};

export function progressDisplay(): ProgressDisplay {
  return isInteractive(process.stderr) ? liveDisplay(process.stderr) : lineDisplay();
}

/** One line for each change, for logs and pipes. */
function lineDisplay(): ProgressDisplay {
  const latest = new Map<string, string>();
  return {
    update(machines) {
      for (const { name, phase, detail } of machines) {
        const line = `${name}: ${phase}${detail ? ` (${detail})` : ''}`;
        if (latest.get(name) !== line) say(line);
        latest.set(name, line);
      }
    },
    note: say,
    close: () => undefined,
  };
}

/** A row for each machine, drawn over the last. The result takes its place. */
function liveDisplay(stream: NodeJS.WriteStream): ProgressDisplay {
  const started = Date.now();
  let height = 0;

  function draw(lines: string[]): void {
    const erase = height > 0 ? `\r\x1b[${height}A\x1b[J` : '';
    // With wrapping off, a long line takes one row, so the next draw knows how far up to go.
    stream.write(`${erase}\x1b[?7l${lines.map((line) => `${line}\n`).join('')}\x1b[?7h`);
    height = lines.length;
  }

  return {
    update(machines) {
      const shown = mostTelling(machines, Math.max(1, (stream.rows || 24) - 2));
      const rows = table(shown.map(({ name, phase, detail = '' }) => [name, phase, detail]));
      const status = [`${Math.floor((Date.now() - started) / 1000)}s`, ...phaseCounts(machines)].join(', ');
      const painted = rows.map((row, index) => paint(stream, SETTLED[shown[index]?.phase ?? ''], row));
      draw([...painted, ...table([[`${status}. Ctrl-C detaches.`]])]);
    },
    note(text) {
      draw([]);
      say(text, 'yellow');
    },
    close: () => draw([]),
  };
}

/** When they do not all fit: those that failed, then those under way. */
function mostTelling(machines: MachineProgress[], room: number): MachineProgress[] {
  if (machines.length <= room) return machines;
  const rank = ({ phase }: MachineProgress): number => {
    if (phase === 'queued') return 2;
    if (SETTLED[phase] === 'green') return 3;
    return SETTLED[phase] ? 0 : 1;
  };
  return machines.toSorted((a, b) => rank(a) - rank(b)).slice(0, room);
}

function phaseCounts(machines: MachineProgress[]): string[] {
  const counts = new Map<string, number>();
  for (const { phase } of machines) counts.set(phase, (counts.get(phase) ?? 0) + 1);
  return [...counts].map(([phase, amount]) => `${amount} ${phase}`);
}
