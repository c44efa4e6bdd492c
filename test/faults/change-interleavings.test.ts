import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, inject, test } from 'vitest';
import { Millwright } from '../../client/index.js';
import { idsOf, newGroup } from '../support/fleets.js';
import { launchesOf } from '../support/outcomes.js';
import { machine } from '../support/requests.js';
import type { Rig } from '../support/rig.js';
import { buildRelease, RELEASES } from '../upgrade/release.js';
import { LAG_MS, RULES, type Story } from './change-model.js';
import { FIRST, KNOWN_TROUBLES, requestFor, scripts, watchScripts } from './change-script.js';
import { endingOf } from './checker.js';
import { type Lane, Lanes } from './lanes.js';
import { isChosen, sampleSize, seed } from './sampling.js';
import { troublesOf } from './troubles.js';
import { letHeal, WATCH_RULES } from './watch-model.js';

/** `FAULTS_RELEASE=0.2.0` plays the scripts to that release, whose faults show that the model can find them. */
const version = process.env.FAULTS_RELEASE;
const release = version && (await buildRelease(RELEASES[version]));

const lanes = new Lanes(inject('servers'), { command: release?.command });
afterAll(() => lanes.close());

/** Long enough for an accident or another request to come while a hook runs. */
const HOOK_MS = 1000;
const SLOW_MS = 4000;

async function clientOf(rig: Rig) {
  const { Millwright: Library } = release ? await import(release.library) : { Millwright };
  const { TEMPORAL_ADDRESS: address } = rig.settings;
  return Library.connect({ connection: { address }, taskQueue: rig.taskQueue, sealKeys: rig.sealKey });
}

async function timesOf({ temporal }: Rig, workflowId: string) {
  const { events } = await temporal.workflow.getHandle(workflowId).fetchHistory();
  const timeOf = ({ eventTime: { seconds, nanos } }) => Number(seconds) * 1000 + nanos / 1e6;
  return { startedAt: timeOf(events[0]), endedAt: timeOf(events.at(-1)) };
}

async function play(rig: Rig, client, script, isWatchScript: boolean): Promise<Story> {
  await rig.proxy.reset();
  await rig.markBaseline();
  const cluster = rig.cluster();
  const groups = { extra: await newGroup(rig), other: await newGroup(rig), mistyped: 'sg-0123456789abcdef0' };
  const letGoAt = new Map();
  let onHook = () => undefined;
  const takeTime = () => (onHook(), sleep(HOOK_MS));
  const hookCalls = [];
  const noting = (hook: string, work?) => (input) => {
    hookCalls.push(...input.machines.map((each) => ({ ...each, hook, at: Date.now() })));
    return work?.(input);
  };
  const { hooks } = client.serveHooks({
    afterCreate: takeTime,
    beforeDelete: noting('beforeDelete', ({ machines }) =>
      takeTime().then(() => machines.forEach(({ instanceId }) => letGoAt.set(instanceId, Date.now()))),
    ),
    ...(isWatchScript && { afterDelete: noting('afterDelete'), afterKeep: noting('afterKeep') }),
  });
  const inputOf = ({ kind, wanted, replicas }) =>
    kind === 'applyCluster'
      ? { cluster, ...requestFor(wanted, groups, isWatchScript), rollout: { hooks, healthy: '20s' } }
      : { cluster, name: 'workers', replicas };
  await client.applyCluster(inputOf({ kind: 'applyCluster', wanted: FIRST }));
  if (isWatchScript) await client.setHooks({ cluster, hooks });
  const story: Story = {
    ...{ rig, cluster, groups, letGoAt, hookCalls, firstIds: idsOf(rig, cluster) },
    ...{ lostAt: new Map(), sent: [], ailments: [], pauses: [] },
    plan: async (wanted) => (await client.planCluster(inputOf({ kind: 'applyCluster', wanted }))).changes,
    send: async ([workflow, input]) => endingOf(await client.start(workflow, input)),
  };

  async function request(step) {
    const input = inputOf(step);
    if (step.isSlow) {
      const name = 'slow';
      input.machines.push(machine({ name, store: 'cloud-init-inline' }));
      rig.proxy.inject({
        action: 'RunInstances',
        match: ({ params }) => Object.values(params).includes(name),
        fault: { before: () => sleep(SLOW_MS) },
      });
    }
    const operation = await client.start(step.kind, input);
    const cancel = step.cancelAfterMs && sleep(step.cancelAfterMs).then(operation.cancel);
    const [ending] = await Promise.all([endingOf(operation), cancel]);
    story.sent.push({ ...step, ...ending, ...(await timesOf(rig, operation.workflowId)) });
  }

  rig.proxy.configure({ lagMs: LAG_MS, pendingMs: 300, shuttingDownMs: 200 });

  const troubles = troublesOf(story, client);
  const running = [];
  for (const step of script) {
    await (step.after === 'hook'
      ? Promise.race([new Promise((resolve) => (onHook = resolve)), sleep(2 * SLOW_MS)])
      : sleep(step.after));
    running.push((troubles[step.kind] ?? request)(step));
  }
  for (const denial of await Promise.all(running)) denial?.remove();
  if (isWatchScript) await letHeal(story);
  await sleep(2 * LAG_MS);
  return story;
}

/** What a failure prints: the script, and what happened, in milliseconds from the first launch. */
function tell({ rig, cluster, sent, ailments, pauses, hookCalls }: Story, script): string {
  const launches = launchesOf(rig, cluster);
  const span = (...times) => times.map((at) => at && Math.round(at - launches[0].launchedAt)).join('..');
  const editsIn = (wanted = {}) =>
    Object.entries(wanted)
      .filter(([key, value]) => value !== FIRST[key])
      .join(' ');
  const lines = [
    ...sent.map(
      (it) =>
        `${span(it.startedAt, it.endedAt)} ${it.kind} ${editsIn(it.wanted)}${it.replicas ?? ''}: ${it.type} ${it.message ?? ''}`,
    ),
    ...launches.map((it) => `${span(it.launchedAt, it.terminatedAt)} ${it.tags.Name} ${it.instanceId} ${it.market}`),
    ...ailments.map((it) => `${span(it.from, it.until ?? it.deadline)} ${it.instanceId} ails`),
    ...pauses.map((it) => `${span(it.from, it.until)} paused`),
    ...hookCalls.map((it) => `${span(it.at)} ${it.hook} ${it.instanceId} ${it.reason}`),
  ];
  const inOrder = lines.sort((one, other) => parseInt(one) - parseInt(other));
  return [JSON.stringify(script.map(({ wanted, ...step }) => step)), ...inOrder].join('\n');
}

async function checkScript({ rig }: Lane, script, isWatchScript: boolean): Promise<string[]> {
  const client = await clientOf(rig);
  try {
    const story = await play(rig, client, script, isWatchScript);
    const broken = [];
    for (const rule of [...(isWatchScript ? WATCH_RULES : []), ...RULES])
      await Promise.resolve()
        .then(() => rule(story))
        .catch(({ message }) => broken.push(`${rule.name}: ${message}`));
    const told = tell(story, script);
    await client.deleteCluster({ cluster: story.cluster });
    assert.deepEqual(await rig.holdings(), [], 'something has outlived deleteCluster');
    return broken.length > 0 ? [...broken, told] : [];
  } finally {
    await client.close();
  }
}

const numRuns = Number(process.env.FAULTS_SCRIPTS) || (sampleSize ? 6 : 80);

const sampleOf = (arbitrary) => fc.sample(arbitrary, { seed, numRuns, unbiased: true });

function testEach(scenario: string, title: string, chosen: object[][]): void {
  const isWatchScript = scenario === 'watch-interleavings';
  for (const [index, script] of chosen.entries()) {
    test
      .runIf(isChosen(scenario) && !(isWatchScript && release))
      .concurrent(`${title} in any order agree with the model (seed ${seed}, script ${index})`, async () => {
        const broken = await lanes.use((lane) => checkScript(lane, script, isWatchScript));
        assert.ok(broken.length === 0, broken.join('\n'));
      });
  }
}

testEach('change-interleavings', 'applies, scales, prunes, cancels and lost instances', sampleOf(scripts));
testEach(
  'watch-interleavings',
  'notices, events, Node reports, pauses and requests',
  [...KNOWN_TROUBLES, ...sampleOf(watchScripts)].slice(0, sampleSize ? 4 : numRuns),
);
