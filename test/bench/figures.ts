import assert from 'node:assert/strict';
import { ignition, noise } from '../support/requests.js';
import type { Measurement, Stage } from './stage.js';

export const PACED = { rateLimits: true, pendingMs: 10_000, shuttingDownMs: 10_000 };

export const SMALL_CONFIG = ignition(noise(2000));

/** `BENCH_SCALE=0.02` shrinks every count, to try the benchmark itself. Its figures then mean nothing. */
export const sized = (count: number) => Math.ceil(count * (Number(process.env.BENCH_SCALE) || 1));

export const round = (value: number, digits = 1) => Number(value.toFixed(digits));
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export interface Run {
  count: number;
  create: Measurement;
  delete: Measurement;
  megabytes: number;
}

/** Times both steps, and checks by the emulator's own count that each did its work. */
export async function createThenDelete(stage: Stage, count: number, steps): Promise<Run> {
  const live = () => stage.proxy.launches.filter(({ terminatedAt }) => !terminatedAt).length;
  const created = await stage.measure(steps.create);
  assert.equal(live(), count);
  await steps.between?.();
  const deleted = await stage.measure(steps.delete);
  assert.equal(live(), 0);
  return { count, create: created, delete: deleted, megabytes: stage.workerMegabytes() };
}

export function row(count: number, measured: Measurement, floor?: number) {
  const { seconds, calls, throttled, emulatorSeconds, cpuSeconds } = measured;
  return {
    seconds: round(seconds, 2),
    ...(floor && { 'x floor': round(seconds / floor, 2) }),
    calls,
    'calls a machine': round(calls / count, 2),
    throttled,
    'in moto, s': round(emulatorSeconds),
    ...Object.fromEntries(Object.entries(cpuSeconds).map(([name, used]) => [`${name} CPU`, round(used)])),
  };
}

export function printRun(title: string, run: Run, floors: { create?: number; delete?: number } = {}): void {
  console.log(`${title} (the worker's peak memory: ${round(run.megabytes, 0)} MB)`);
  console.table({
    create: row(run.count, run.create, floors.create),
    delete: row(run.count, run.delete, floors.delete),
  });
}

/** Temporal actions for each machine, over its create and its delete. */
export function actionsEach(run: Run): number {
  const total = sum([run.create, run.delete].flatMap(({ actions }) => Object.values(actions)));
  assert.ok(total > 0, "Temporal's metrics show no actions");
  return total / run.count;
}

export function printActions(run: Run): void {
  const rows = Object.keys(run.delete.actions).map((type) => {
    const [create = 0, remove] = [run.create.actions[type], run.delete.actions[type]];
    return [type, { create, delete: remove, 'a machine': round((create + remove) / run.count, 2) }];
  });
  const used = rows.filter(([, counts]) => counts.create + counts.delete > 0);
  console.table(Object.fromEntries(used.sort(([, a], [, b]) => b['a machine'] - a['a machine'])));
}

/** Each figure beside the most that it should be. */
export function printTargets(targets: Record<string, [measured: number, most: number]>): void {
  const rows = Object.entries(targets).map(([name, [measured, most]]) => [
    name,
    { measured: round(measured, 2), 'at most': most, met: measured <= most },
  ]);
  console.table(Object.fromEntries(rows));
}
