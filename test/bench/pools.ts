import assert from 'node:assert/strict';
import { pool } from '../support/fleets.js';
import { until } from '../support/waiting.js';
import {
  actionsEach,
  createThenDelete,
  PACED,
  printActions,
  printRun,
  printTargets,
  round,
  type Run,
  sized,
  SMALL_CONFIG,
} from './figures.js';
import { runOpenTofu } from './opentofu.js';
import { onFreshStage, type Stage } from './stage.js';

const EVERY_SECONDS = 10;

async function runPool(
  size: number,
  { withLoss = false, isRelease = false } = {},
): Promise<Run & { healSeconds?: number }> {
  const replicas = sized(size);
  return onFreshStage({ isRelease }, async (stage) => {
    const { millwright, proxy } = stage;
    const cluster = stage.cluster();
    const heal = { every: `${EVERY_SECONDS}s` };
    const workers = pool({ replicas, heal, store: 'ignition-s3', bootstrap: { text: SMALL_CONFIG } });
    let healSeconds;
    proxy.configure(PACED);
    const run = await createThenDelete(stage, replicas, {
      async create() {
        const began = Date.now();
        await millwright.applyCluster({ cluster, pools: [workers] });
        const [first, last] = [
          proxy.calls.find(({ action }) => action === 'RunInstances').at,
          proxy.launches.at(-1).launchedAt,
        ];
        const moments = [began, first, last, last + PACED.pendingMs, Date.now()];
        const [checks, launches, starting, reads] = moments
          .slice(1)
          .map((at, index) => round((at - moments[index]) / 1000));
        console.table({
          seconds: { 'before the first launch': checks, launches, starting, 'after the last runs': reads },
        });
      },
      between: async () => withLoss && (healSeconds = await loseMember(stage)),
      delete: () => millwright.deletePool({ cluster, name: workers.name }),
    });
    assert.equal(proxy.launches.length, replicas + Number(withLoss));
    assert.equal(new Set(proxy.launches.map(({ zone }) => zone)).size, Math.min(3, replicas));
    printRun(`A pool of ${replicas}`, run);
    return { ...run, healSeconds };
  });
}

/** The worst case: the member goes just after a check has seen it. Returns the seconds until another is launched. */
async function loseMember({ proxy }: Stage): Promise<number> {
  const { length: count, 0: member } = proxy.launches;
  let lostAt;
  proxy.inject({
    action: 'DescribeInstances',
    fault: { after: () => proxy.interrupt(member.instanceId).then(() => (lostAt = Date.now())) },
  });
  const { launchedAt } = await until(() => proxy.launches[count], 120_000);
  await until(() => proxy.launches[count].state === 'running');
  return (launchedAt - lostAt) / 1000;
}

export async function pools({ isRelease = false } = {}) {
  const [hundred, thousand] = [await runPool(100, { isRelease }), await runPool(1000, { withLoss: true, isRelease })];
  const { create } = thousand;
  const workerSeconds = (run: Run) => run.create.cpuSeconds.worker + run.delete.cpuSeconds.worker;
  printActions(thousand);
  printTargets({
    'create, s': [create.seconds, 60],
    'its AWS calls': [create.calls, 100],
    'its throttled calls': [create.throttled, 0],
    'Temporal actions a member': [actionsEach(thousand), 1],
    'delete, s': [thousand.delete.seconds, 40],
    "the worker's peak memory, MB": [thousand.megabytes, 400],
    "the worker's processor time against 100": [workerSeconds(thousand) / workerSeconds(hundred), 10],
    [`a lost member is launched again, s (every: ${EVERY_SECONDS}s)`]: [thousand.healSeconds, EVERY_SECONDS + 5],
  });
  console.log(`No create could take under 10 s plus moto's own ${round(create.emulatorSeconds)} s.`);
}

export async function poolBesideOpenTofu() {
  const ours = await runPool(300);
  const theirs = await runOpenTofu(ours.count, { parallelism: 60, asPool: true });
  if (!theirs) return;
  printRun(`OpenTofu, ${ours.count} instances, parallelism 60`, theirs);
  const times = (step: string) => round(theirs[step].seconds / ours[step].seconds);
  console.log(`OpenTofu takes ${times('create')} times as long to create, and ${times('delete')} times to delete.`);
}
