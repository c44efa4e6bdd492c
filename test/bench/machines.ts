import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignition, machine, noise, request } from '../support/requests.js';
import { FOR_EVER, until } from '../support/waiting.js';
import {
  actionsEach,
  createThenDelete,
  PACED,
  printActions,
  printRun,
  printTargets,
  round,
  row,
  type Run,
  sized,
  SMALL_CONFIG,
} from './figures.js';
import { runOpenTofu } from './opentofu.js';
import { onFreshStage, type Stage } from './stage.js';

const PACED_COUNT = sized(60);
const UNPACED = { MILLWRIGHT_RATE_LIMITS: 'off' };
const LARGE_CONFIG = ignition(noise(300_000));

/** EC2 takes five launches at once and then two a second. The last machine still has to start. */
const FLOORS = { create: Math.max(0, PACED_COUNT - 5) / 2 + 10, delete: 10 };

const namesFor = (count: number) => Array.from({ length: count }, (_, index) => `m${index}`);

export function asBatch({ millwright, cluster: newCluster }: Stage, count: number, text: string) {
  const cluster = newCluster();
  const machines = namesFor(count).map((name) => ({ ...machine({ name }), bootstrap: undefined }));
  const wanted = { cluster, machines, bootstrap: { format: 'ignition', text } };
  return {
    create: () => millwright.createMachines(wanted),
    plan: () => millwright.planCluster(wanted),
    delete: () => millwright.deleteCluster({ cluster }),
  };
}

export function oneByOne({ millwright, cluster: newCluster }: Stage, count: number, text: string) {
  const cluster = newCluster();
  const forEachName = (work) => () => Promise.all(namesFor(count).map(work));
  return {
    create: forEachName((name) => millwright.createMachine(request(cluster, { name, bootstrap: { text } }))),
    delete: forEachName((name) => millwright.deleteMachine({ cluster, name })),
  };
}

export async function paced(stepsFor, { isRelease = false } = {}) {
  const run = await onFreshStage({ isRelease }, (stage) => {
    stage.proxy.configure(PACED);
    return createThenDelete(stage, PACED_COUNT, stepsFor(stage, PACED_COUNT, SMALL_CONFIG));
  });
  printRun(`${PACED_COUNT} machines`, run, FLOORS);
  printActions(run);
  printTargets({
    'create, x floor': [run.create.seconds / FLOORS.create, 1.2],
    'delete, x floor': [run.delete.seconds / FLOORS.delete, 1.8],
    'calls a machine, create': [run.create.calls / run.count, 4],
    'throttled calls, create': [run.create.throttled, 3],
    ...(stepsFor === asBatch && { 'Temporal actions a machine': [actionsEach(run), 30] }),
  });
}

export async function pacedOpenTofu(parallelism: number) {
  const run = await runOpenTofu(PACED_COUNT, { parallelism });
  if (run) printRun(`${PACED_COUNT} machines`, run, FLOORS);
}

export function single() {
  return onFreshStage({ settings: UNPACED }, async (stage) => {
    const cluster = stage.cluster();
    const runs = [];
    for (const name of namesFor(10)) {
      const bootstrap = { text: LARGE_CONFIG };
      runs.push(await stage.measure(() => stage.millwright.createMachine(request(cluster, { name, bootstrap }))));
    }
    const [first, ...later] = runs;
    later.sort((a, b) => a.seconds - b.seconds);
    const idle = await stage.measure(() => sleep(10_000));
    console.table({
      'first, with its bucket': row(1, first),
      'median of 9 more': row(1, later[4]),
      idle: row(10, idle),
    });
  });
}

/** One worker has a batch that waits for its instances. A second joins, and the first is killed. */
export function resume() {
  return onFreshStage({ settings: UNPACED }, async (stage) => {
    const { proxy, worker: busy } = stage;
    const count = sized(10);
    proxy.configure({ pendingMs: FOR_EVER });
    const created = asBatch(stage, count, SMALL_CONFIG).create();
    await until(() => proxy.launches.length === count);
    await stage.addWorker();

    await busy.kill();
    const killedAt = Date.now();
    proxy.configure({ pendingMs: 0 });
    await created;
    const endedAfter = (Date.now() - killedAt) / 1000;
    assert.equal(proxy.launches.length, count);
    // What the dead worker had sent may still be arriving.
    const resumed = proxy.calls.find(({ at }) => at > killedAt + 200);
    printTargets({ 'seconds from the kill to the next AWS call': [(resumed.at - killedAt) / 1000, 20] });
    console.log(`The batch ended ${round(endedAfter)} s after the kill.`);
  });
}

export async function unpaced(size: number, { isRelease = false } = {}): Promise<Run> {
  const count = sized(size);

  return onFreshStage({ settings: UNPACED, isRelease }, async (stage) => {
    const steps = asBatch(stage, count, LARGE_CONFIG);
    const between = () => planUnchanged(stage, count, steps.plan);
    const run = await createThenDelete(stage, count, { ...steps, between });
    printRun(`${count} machines, ${isRelease ? 'release 0.3.0' : 'this checkout'}`, run);
    console.log(`Temporal actions a machine: ${round(actionsEach(run))}`);
    await checkHistories(stage);
    return run;
  });
}

async function planUnchanged(stage: Stage, count: number, plan) {
  const planned = await stage.measure(async () => {
    const { changes } = await plan();
    assert.equal(changes.filter(({ action }) => action === 'none').length, count);
  });
  console.table({ [`plan ${count} unchanged`]: row(count, planned) });
}

async function checkHistories({ temporal }: Stage) {
  const largest = { events: 0, bytes: 0 };
  for await (const { historyLength, historySize = 0 } of temporal.workflow.list()) {
    largest.events = Math.max(largest.events, historyLength);
    largest.bytes = Math.max(largest.bytes, historySize);
  }
  console.log(`longest history: ${largest.events} events; largest: ${round(largest.bytes / 1e6)} MB\n`);
  // Temporal warns at these, a fifth of its limits.
  assert.ok(largest.events < 10_240 && largest.bytes < 10e6);
}

export async function besideRelease() {
  const [hundred, oldHundred] = [await unpaced(100), await unpaced(100, { isRelease: true })];
  const [thousand, oldThousand] = [await unpaced(1000), await unpaced(1000, { isRelease: true })];
  const ratios = (title: string, run: Run, other: Run, most: number) => ({
    [`${title}: create`]: [run.create.seconds / other.create.seconds, most],
    [`${title}: delete`]: [run.delete.seconds / other.delete.seconds, most],
    [`${title}: both`]: [
      (run.create.seconds + run.delete.seconds) / (other.create.seconds + other.delete.seconds),
      most,
    ],
  });
  printTargets({
    ...ratios('1,000 against 0.3.0', thousand, oldThousand, 1),
    ...ratios('100 against 0.3.0', hundred, oldHundred, 1),
    ...ratios('1,000 against 100', thousand, hundred, 11),
    'peak memory at 1,000, MB': [thousand.megabytes, 500],
  });
}
