import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { isolatedEnvironment } from '../../testing/servers/environment.js';
import { pool } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import { CLI } from '../support/worker.js';
import { round, sized, SMALL_CONFIG } from './figures.js';
import { onFreshStage, type Stage } from './stage.js';

/** A twentieth are named machines, and the rest are in three pools of unequal size. */
function clusterOf(stage: Stage, count: number) {
  const named = Math.ceil(count / 20);
  const options = { store: 'ignition-s3', bootstrap: { text: SMALL_CONFIG } } as const;
  const [large, small] = [0.7, 0.2].map((share) => Math.floor((count - named) * share));
  return {
    cluster: stage.cluster(),
    machines: Array.from({ length: named }, (_, index) => machine({ name: `m${index}`, ...options })),
    pools: [large, small, count - named - large - small].map((replicas, index) =>
      pool({ name: `p${index}`, replicas, ...options }),
    ),
  };
}

function readsOf({ millwright, settings }: Stage, desired: ReturnType<typeof clusterOf>, file: string) {
  const { cluster } = desired;
  const named = `--cluster ${cluster.name} --region ${cluster.region}`;
  const commands = [
    '--help',
    ...['validate', 'iam-policy', 'plan'].map((command) => `${command} -f ${file}`),
    ...['list', 'get m0', 'describe m0', 'await-healthy', 'audit', 'history'].map((command) => `${command} ${named}`),
    ...['clusters', 'operations'],
  ];
  const options = { env: isolatedEnvironment(settings), maxBuffer: Infinity };
  return {
    listMachines: () => millwright.listMachines({ cluster }),
    'listMachines, one': () => millwright.listMachines({ cluster, names: ['m0'] }),
    describeMachine: () => millwright.describeMachine({ cluster, name: 'm0' }),
    planCluster: () => millwright.planCluster(desired),
    auditCluster: () => millwright.auditCluster({ cluster }),
    awaitHealthy: () => millwright.awaitHealthy({ cluster }),
    ...Object.fromEntries(
      commands.map((command) => [
        `millwright ${command.split(' ')[0]}`,
        () => promisify(execFile)(process.execPath, [CLI, ...command.split(' ')], options),
      ]),
    ),
  };
}

/** Seconds for each call and command that only reads, with moto's share in brackets. */
export async function reads() {
  const table: Record<string, Record<number, string>> = {};
  const folder = mkdtempSync(join(tmpdir(), 'millwright-reads-'));
  for (const count of [10, 1000, 5000].map(sized)) {
    await onFreshStage({ settings: { MILLWRIGHT_RATE_LIMITS: 'off' } }, async (stage) => {
      const desired = clusterOf(stage, count);
      const file = join(folder, 'cluster.json');
      writeFileSync(file, JSON.stringify(desired));
      await stage.millwright.applyCluster(desired);
      assert.equal(stage.proxy.launches.length, count);
      for (const [name, read] of Object.entries(readsOf(stage, desired, file))) {
        const { seconds, emulatorSeconds, cpuSeconds, calls } = await stage.measure(read);
        (table[name] ??= {})[count] = `${round(seconds)} (${round(emulatorSeconds)})`;
        if (process.env.VERBOSE) console.log(count, name, round(seconds), `${calls} calls`, JSON.stringify(cpuSeconds));
      }
    });
  }
  rmSync(folder, { recursive: true });
  console.table(table);
}
