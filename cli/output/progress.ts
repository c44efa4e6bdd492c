import type { MachineProgress, PoolSummary, Progress } from '../../client/index.js';
import { type Color, isInteractive, paint, printable, say, table } from './terminal.js';

export interface ProgressDisplay {
  update(all: Progress[]): void;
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

/** Set `isShared` if other programs write to the terminal too: a redraw would erase their output. */
export function progressDisplay(isShared = false): ProgressDisplay {
  return isInteractive(process.stderr) && !isShared ? liveDisplay(process.stderr) : lineDisplay();
}

export function progressLine({ name, phase, detail }: MachineProgress): string {
  return `${name}: ${phase}${detail ? ` (${detail})` : ''}`;
}

export function poolProgress({ name, replicas, running, outdated, detail }: PoolSummary): MachineProgress {
  const phase = `${running}/${replicas} running${outdated > 0 ? `, ${outdated} outdated` : ''}`;
  return { name: `pool ${name}`, phase, detail };
}

/** One line for each change, for logs and pipes. */
function lineDisplay(): ProgressDisplay {
  const latest = new Map<string | number, string>();
  function show(subject: string | number, line: string): void {
    if (line && latest.get(subject) !== line) say(line);
    latest.set(subject, line);
  }
  return {
    update(all) {
      for (const [index, { machines, pools = [], detail = '' }] of all.entries()) {
        show(index, detail);
        for (const row of [...machines, ...pools.map(poolProgress)]) show(row.name, progressLine(row));
      }
    },
    note: say,
    close: () => undefined,
  };
}

/** A row for each machine, redrawn in place. The rows are erased when the result is printed. */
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
    update(all) {
      const machines = all.flatMap((progress) => progress.machines);
      const pools = all.flatMap((progress) => progress.pools ?? []).map(poolProgress);
      const details = all.flatMap(({ detail }) => (detail ? [printable(detail)] : [])).slice(0, 1);
      const shown = mostImportant([...machines, ...pools], Math.max(1, (stream.rows || 24) - 2 - details.length));
      const rows = table(shown.map(({ name, phase, detail = '' }) => [name, phase, detail]));
      const status = [`${Math.floor((Date.now() - started) / 1000)}s`, ...phaseCounts(machines)].join(', ');
      const painted = rows.map((row, index) => paint(stream, SETTLED[shown[index]?.phase ?? ''], row));
      draw([...painted, ...details, ...table([[`${status}. Ctrl-C detaches.`]])]);
    },
    note(text) {
      draw([]);
      say(text, 'yellow');
    },
    close: () => draw([]),
  };
}

/** As many rows as there is room for: first the machines that failed, then the ones under way. */
export function mostImportant(machines: MachineProgress[], room: number): MachineProgress[] {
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
