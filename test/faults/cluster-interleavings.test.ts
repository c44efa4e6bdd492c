import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { inject, onTestFinished, test } from 'vitest';
import { Refusal } from '../../testing/proxy/reply.js';
import { startTemporal } from '../../testing/servers/temporal.js';
import { ensureTools } from '../../testing/servers/tools.js';
import { bare, pool } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { machine, request } from '../support/requests.js';
import { STALLED_LISTING } from '../support/rig.js';
import { until } from '../support/waiting.js';
import { checkNoTwins, endingOf } from './checker.js';
import {
  checkDataOutlastsLaunch,
  checkDeletedIsGone,
  checkEndings,
  checkGivenStays,
  DOOMED,
  PENDING_MS,
  REPLICAS,
  type Side,
} from './cluster-model.js';
import { Lanes } from './lanes.js';
import { isChosen, sampleSize, seed } from './sampling.js';

const NAMES = ['a', 'b', 'c'];

/** The doomed launch fails late, so that others can be given the batch's machines before it rolls back. */
const REFUSAL_DELAY_MS = 2500;

const oneName = fc.constantFrom(...NAMES).map((name) => [name]);
const kind = (weight: number, workflow: string, fields = {}) => ({
  weight,
  arbitrary: fc.record({ workflow: fc.constant(workflow), names: fc.constant([]), ...fields }),
});
const command = fc
  .tuple(
    fc.oneof(
      kind(4, 'createMachine', { names: oneName }),
      kind(4, 'createMachines', {
        names: fc.constantFrom(['a', 'b'], ['b', 'c'], ['a', 'b', DOOMED], [...NAMES, DOOMED]),
        onFailure: fc.constantFrom('rollback', 'rollback', 'keep'),
      }),
      kind(1, 'applyCluster'),
      kind(1, 'deleteMachine', { names: oneName }),
      kind(2, 'deleteBootstrapBucket'),
      kind(2, 'deleteCluster'),
    ),
    fc.record({
      account: fc.constantFrom(0, 0, 0, 1),
      pauseMs: fc.constantFrom(0, 30, 150, 600, 1500),
      cancelAfterMs: fc.constantFrom(undefined, undefined, undefined, undefined, undefined, 200, 1500),
    }),
  )
  .map(([what, how]) => ({ ...what, ...how }));

/** The commands of a round overlap. Between rounds, all is at rest. */
const rounds = fc.array(fc.array(command, { minLength: 4, maxLength: 8 }), { minLength: 2, maxLength: 2 });

const at = (pauseMs: number, workflow: string, names = [], rest = {}) => ({
  pauseMs,
  workflow,
  names,
  account: 0,
  ...rest,
});

/** Played first, so that even the smallest sample has the races that matter most. */
const KNOWN_RACES = [
  [
    at(0, 'createMachines', ['a', 'b', DOOMED], { onFailure: 'rollback' }),
    at(0, 'createMachine', ['a'], { afterLaunchOf: 'a' }),
    at(0, 'deleteBootstrapBucket'),
  ],
  [
    at(0, 'applyCluster'),
    at(0, 'createMachine', ['b'], { account: 1 }),
    at(600, 'deleteCluster'),
    ...['b', 'c', 'a'].map((name) => at(600, 'createMachine', [name])),
  ],
];

const INPUTS = {
  createMachine: (cluster, { names: [name] }) => request(cluster, { name }),
  createMachines: (cluster, { names, onFailure }) => ({
    cluster,
    onFailure,
    machines: names.map((name) => machine({ name })),
  }),
  applyCluster: (cluster) => ({ cluster, pools: [pool({ replicas: REPLICAS, heal: { every: '1s' } })] }),
  deleteMachine: (cluster, { names: [name] }) => ({ cluster, name }),
  deleteBootstrapBucket: (cluster) => ({ cluster }),
  deleteCluster: (cluster) => ({ cluster: bare(cluster) }),
};

async function play(sides: Side[], commands) {
  const running = [];
  for (const each of commands) {
    const { workflow, account, pauseMs = 0, afterLaunchOf, cancelAfterMs } = each;
    const { rig, cluster, played } = sides[account];
    const isLaunched = () => launchesOf(rig, cluster).some(({ tags }) => tags.Name === afterLaunchOf);
    if (afterLaunchOf) await until(isLaunched, 120_000);
    await sleep(pauseMs);
    const operation = await rig.millwright.start(workflow, INPUTS[workflow](cluster, each));
    const cancel = cancelAfterMs === undefined ? undefined : sleep(cancelAfterMs).then(operation.cancel);
    const note = async ([ending]) => {
      const { startTime, closeTime } = await rig.temporal.workflow.getHandle(operation.workflowId).describe();
      played.push({ ...each, ...ending, isCanceled: Boolean(cancel), startedAt: +startTime, endedAt: +closeTime });
    };
    running.push(Promise.all([endingOf(operation), cancel]).then(note));
  }
  await Promise.all(running);
}

async function prepare(rig, name: string): Promise<Side> {
  await rig.proxy.reset();
  await rig.markBaseline();
  rig.proxy.configure({ lagMs: 1000, pendingMs: PENDING_MS, shuttingDownMs: 200 });
  rig.proxy.inject({
    match: ({ action, params }) => action === 'RunInstances' && Object.values(params).includes(DOOMED),
    times: Infinity,
    fault: { before: () => sleep(REFUSAL_DELAY_MS).then(() => Promise.reject(new Refusal('VcpuLimitExceeded'))) },
  });
  return { rig, cluster: rig.cluster({ name }), played: [] };
}

async function check(side: Side) {
  checkNoTwins(side.rig, side.cluster);
  checkGivenStays(side);
  checkDataOutlastsLaunch(side);
  await checkDeletedIsGone(side);
  checkEndings(side);
}

/** What a failure prints: each account's commands and instances, in milliseconds from the first command. */
function storyOf(sides: Side[]): string {
  const zero = Math.min(...sides.flatMap(({ played }) => played.map(({ startedAt }) => startedAt)));
  const span = (from, to) => `${from - zero}..${to ? to - zero : ''}`;
  const lines = sides.flatMap(({ rig, played }, account) => [
    `account ${account}:`,
    ...played.map(
      (it) => `  ${span(it.startedAt, it.endedAt)} ${it.workflow} ${it.names} ${it.onFailure ?? ''}: ${it.type}`,
    ),
    ...rig.proxy.launches
      .filter(({ launchedAt }) => launchedAt >= zero)
      .map((it) => `  ${span(it.launchedAt, it.terminatedAt)} ${it.tags.Name} ${it.instanceId}`),
  ]);
  return lines.join('\n');
}

/** The two accounts share a namespace and a cluster's name. Each has its own worker and task queue. */
async function checkScript(rigs, script) {
  const { name } = rigs[0].cluster();
  const sides = await Promise.all(rigs.map((rig) => prepare(rig, name)));
  const lastDeletes = sides.map((_, account) => [{ workflow: 'deleteCluster', names: [], account }]);
  for (const commands of [...script, ...lastDeletes]) {
    await play(sides, commands);
    await Promise.all(sides.map(check)).catch((cause) => {
      throw new Error(`${cause.message}\n${storyOf(sides)}`);
    });
  }
}

test.runIf(isChosen('cluster-interleavings')).for(['stalled', 'working'])(
  `whole clusters in two accounts keep their guarantees in any order, with Temporal's listing %s (seed ${seed})`,
  { timeout: 3_600_000 },
  async (listing) => {
    const isStalled = listing === 'stalled';
    const server = isStalled && (await startTemporal(await ensureTools(), { dynamicConfig: STALLED_LISTING }));
    const lanes = new Lanes({ ...inject('servers'), ...(server && { temporalAddress: server.address }) });
    onTestFinished(() => lanes.close().then(() => server && server.kill()));

    const property = fc.asyncProperty(rounds, (script) =>
      lanes.use((first) => lanes.use((second) => checkScript([first.rig, second.rig], script))),
    );
    // A race does not shrink reliably, so the first failing script is the one shown.
    const examples = isStalled ? [[KNOWN_RACES]] : [];
    const numRuns = examples.length + (sampleSize ? Math.ceil(sampleSize / 40) : 20);
    await fc.assert(property, {
      seed: seed + Number(isStalled),
      numRuns,
      examples,
      endOnFailure: true,
      unbiased: true,
    });
  },
);
