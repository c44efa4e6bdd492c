import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { ignition, machine, noise, request } from '../support/requests.js';
import { findOpenTofu, prepareOpenTofu } from './opentofu.js';
import { type Measurement, onFreshStage, type Stage } from './stage.js';

const PACED = { rateLimits: true, pendingMs: 10_000, shuttingDownMs: 10_000 };
const PACED_COUNT = 60;
const INDEXED_TAGS = {
  PYTHONPATH: fileURLToPath(new URL('indexed-tags', import.meta.url)),
  PYTHONDONTWRITEBYTECODE: '1',
};
const UNPACED = { MILLWRIGHT_RATE_LIMITS: 'off' };

/** EC2 takes five launches at once and then two a second. The last machine still has to start. */
const FLOORS = { create: (PACED_COUNT - 5) / 2 + 10, delete: 10 };

const SMALL_CONFIG = ignition(noise(2000));
const LARGE_CONFIG = ignition(noise(300_000));

const round = (value: number, digits = 1) => Number(value.toFixed(digits));
const namesFor = (count: number) => Array.from({ length: count }, (_, index) => `m${index}`);
const live = ({ proxy }: Stage) => proxy.launches.filter(({ terminatedAt }) => !terminatedAt).length;

function row(count: number, { seconds, calls, throttled, emulatorSeconds, cpuSeconds }: Measurement, floor?: number) {
  return {
    seconds: round(seconds, 2),
    ...(floor && { 'x floor': round(seconds / floor, 2), throttled }),
    'calls a machine': round(calls / count),
    'in moto, s': round(emulatorSeconds),
    ...Object.fromEntries(Object.entries(cpuSeconds).map(([name, used]) => [`${name} CPU`, round(used)])),
  };
}

/** Times both steps, and checks by the emulator's own count that each did its work. */
async function createThenDelete(stage: Stage, count: number, steps, floors = {}) {
  const created = await stage.measure(steps.create);
  assert.equal(live(stage), count);
  const deleted = await stage.measure(steps.delete);
  assert.equal(live(stage), 0);
  return { create: row(count, created, floors.create), delete: row(count, deleted, floors.delete) };
}

function asBatch({ millwright, cluster: newCluster }: Stage, count: number, text: string) {
  const cluster = newCluster();
  const machines = namesFor(count).map((name) => ({ ...machine({ name }), bootstrap: undefined }));
  return {
    create: () => millwright.createMachines({ cluster, machines, bootstrap: { format: 'ignition', text } }),
    delete: () => millwright.deleteCluster({ cluster }),
  };
}

function oneByOne({ millwright, cluster: newCluster }: Stage, count: number, text: string) {
  const cluster = newCluster();
  const forEachName = (work) => () => Promise.all(namesFor(count).map(work));
  return {
    create: forEachName((name) => millwright.createMachine(request(cluster, { name, bootstrap: { text } }))),
    delete: forEachName((name) => millwright.deleteMachine({ cluster, name })),
  };
}

function paced(stepsFor) {
  return onFreshStage({}, (stage) => {
    stage.proxy.configure(PACED);
    return createThenDelete(stage, PACED_COUNT, stepsFor(stage, PACED_COUNT, SMALL_CONFIG), FLOORS);
  });
}

async function pacedOpenTofu(parallelism: number) {
  if (!findOpenTofu())
    return "not run: put the bin folder of conda-forge's opentofu and terraform-provider-aws on PATH";
  return onFreshStage({}, async (stage) => {
    const { tofu, remove } = await prepareOpenTofu(stage, PACED_COUNT, SMALL_CONFIG);
    const step = (verb: string) => () => tofu(verb, '-auto-approve', `-parallelism=${parallelism}`);
    stage.proxy.configure(PACED);
    return createThenDelete(stage, PACED_COUNT, { create: step('apply'), delete: step('destroy') }, FLOORS).finally(
      remove,
    );
  });
}

function single() {
  return onFreshStage(UNPACED, async (stage) => {
    const cluster = stage.cluster();
    const runs = [];
    for (const name of namesFor(10)) {
      const bootstrap = { text: LARGE_CONFIG };
      runs.push(await stage.measure(() => stage.millwright.createMachine(request(cluster, { name, bootstrap }))));
    }
    const [first, ...later] = runs;
    later.sort((a, b) => a.seconds - b.seconds);
    const idle = await stage.measure(() => sleep(10_000));
    return { 'first, with its bucket': row(1, first), 'median of 9 more': row(1, later[4]), idle: row(10, idle) };
  });
}

function scale(count: number) {
  return onFreshStage(
    UNPACED,
    async (stage) => {
      const rows = await createThenDelete(stage, count, asBatch(stage, count, LARGE_CONFIG));
      const largest = { events: 0, bytes: 0 };
      for await (const { historyLength, historySize = 0 } of stage.temporal.workflow.list()) {
        largest.events = Math.max(largest.events, historyLength);
        largest.bytes = Math.max(largest.bytes, historySize);
      }
      console.log(`worker's peak memory: ${round(stage.workerMegabytes(), 0)} MB`);
      console.log(`longest history: ${largest.events} events; largest: ${round(largest.bytes / 1e6)} MB`);
      // Temporal warns at these, a fifth of its limits.
      assert.ok(largest.events < 10_240 && largest.bytes < 10e6);
      return rows;
    },
    INDEXED_TAGS,
  );
}

export const SCENARIOS = {
  batch: ['60 machines under limits: createMachines and deleteCluster', () => paced(asBatch)],
  separate: ['60 machines under limits: a createMachine and a deleteMachine each', () => paced(oneByOne)],
  'tofu-10': ['60 machines under limits: OpenTofu, parallelism 10', () => pacedOpenTofu(10)],
  'tofu-60': ['60 machines under limits: OpenTofu, parallelism 60', () => pacedOpenTofu(60)],
  single: ['One machine at a time, no limits or delays', single],
  100: ['100 machines, no limits or delays', () => scale(100)],
  1000: ['1,000 machines, no limits or delays', () => scale(1000)],
};
