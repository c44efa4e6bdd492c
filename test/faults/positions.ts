import type { Call } from '../../testing/proxy/index.js';
import { hookOf } from './hooks.js';

/** One call of a recorded step, described so that it can be found again in a run that polls more or less often. */
export interface Position {
  shape: string;
  write: boolean;
  /** For a write: how many of its shape come before it. */
  skip: number;
  /** For a read whose shape has been seen before: how many writes its service had taken by then. */
  afterWrites: number;
}

function shapeOf(call: Call): string {
  const filter = call.params['Filter.1.Name'];
  return hookOf(call) ?? (filter ? `${call.action} by ${filter}` : call.action);
}

const writesTo = (calls: Call[], service: string) =>
  calls.filter((call) => call.write && call.service === service && !hookOf(call));

/** Every call of the recording. Polls that follow each other are one position. */
export function positionsIn(calls: Call[]): Position[] {
  const positions = calls.map((call, index) => {
    const earlier = calls.slice(0, index);
    const shape = shapeOf(call);
    const twins = earlier.filter((other) => shapeOf(other) === shape);
    if (call.write) return { shape, write: true, skip: twins.length, afterWrites: 0 };
    const writes = writesTo(earlier, call.service);
    const followsWrite = twins.length > 0 && earlier.indexOf(writes.at(-1)) > earlier.indexOf(twins[0]);
    return { shape, write: false, skip: 0, afterWrites: followsWrite ? writes.length : 0 };
  });
  return [...new Map(positions.map((position) => [nameOf(position), position])).values()];
}

export function nameOf({ shape, skip, afterWrites }: Position): string {
  return `${shape}${skip ? ` #${skip + 1}` : ''}${afterWrites ? ` after write ${afterWrites}` : ''}`;
}

/** The part of an injection that aims it at a position. `calls` is the proxy's log for this step. */
export function aimAt({ shape, skip, afterWrites }: Position, calls: () => Call[]) {
  return {
    skip,
    match: (call: Call) => shapeOf(call) === shape && writesTo(calls(), call.service).length >= afterWrites,
  };
}
