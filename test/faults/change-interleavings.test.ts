import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, inject, test } from 'vitest';
import { Millwright } from '../../client/index.js';
import { idsOf, liveOf, newGroup } from '../support/fleets.js';
import { machine } from '../support/requests.js';
import type { Rig } from '../support/rig.js';
import { buildRelease, RELEASES } from '../upgrade/release.js';
import { LAG_MS, RULES, type Story } from './change-model.js';
import { FIRST, requestFor, scripts } from './change-script.js';
import { endingOf } from './checker.js';
import { type Lane, Lanes } from './lanes.js';
import { isChosen, sampleSize, seed } from './sampling.js';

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

const ACCIDENTS = {
  async lose({ rig, cluster, lostAt }: Story, { which, state }) {
    const running = liveOf(rig, cluster).filter((each) => each.state === 'running');
    const victim = which === 'newest' ? running.at(-1) : running.find(({ tags }) => tags.Name === which);
    if (!victim) return;
    await rig.proxy.interrupt(victim.instanceId, { state });
    lostAt.set(victim.instanceId, Date.now());
  },
  async 'no capacity'({ rig }: Story, { forMs }) {
    rig.faults.noCapacity();
    await sleep(forMs);
    rig.proxy.configure({ capacity: [] });
  },
  denial: ({ rig }: Story, { action }) => rig.proxy.inject({ action, fault: 'denied' }),
};

async function timesOf({ temporal }: Rig, workflowId: string) {
  const { events } = await temporal.workflow.getHandle(workflowId).fetchHistory();
  const timeOf = ({ eventTime: { seconds, nanos } }) => Number(seconds) * 1000 + nanos / 1e6;
  const planning = events.find(
    (event) => event.activityTaskScheduledEventAttributes?.activityType.name === 'planChanges',
  );
  const planned = events.find((event) =>
    planning?.eventId.equals(event.activityTaskCompletedEventAttributes?.scheduledEventId ?? 0),
  );
  return { startedAt: timeOf(events[0]), plannedAt: timeOf(planned ?? events.at(-1)), endedAt: timeOf(events.at(-1)) };
}

async function play(rig: Rig, client, script): Promise<Story> {
  await rig.proxy.reset();
  await rig.markBaseline();
  const cluster = rig.cluster();
  const groups = { extra: await newGroup(rig), other: await newGroup(rig), mistyped: 'sg-0123456789abcdef0' };
  const letGoAt = new Map();
  let onHook = () => undefined;
  const takeTime = () => (onHook(), sleep(HOOK_MS));
  const { hooks } = client.serveHooks({
    afterCreate: takeTime,
    beforeDelete: ({ machines }) =>
      takeTime().then(() => machines.forEach(({ instanceId }) => letGoAt.set(instanceId, Date.now()))),
  });
  const inputOf = ({ kind, wanted, replicas }) =>
    kind === 'applyCluster'
      ? { cluster, ...requestFor(wanted, groups), rollout: { hooks, healthy: '20s' } }
      : { cluster, name: 'workers', replicas };
  await client.applyCluster(inputOf({ kind: 'applyCluster', wanted: FIRST }));
  const story: Story = {
    ...{ rig, cluster, groups, letGoAt, lostAt: new Map(), sent: [], firstIds: idsOf(rig, cluster) },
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

  const running = [];
  for (const step of script) {
    await (step.after === 'hook'
      ? Promise.race([new Promise((resolve) => (onHook = resolve)), sleep(2 * SLOW_MS)])
      : sleep(step.after));
    running.push(step.kind in ACCIDENTS ? ACCIDENTS[step.kind](story, step) : request(step));
  }
  for (const denial of await Promise.all(running)) denial?.remove();
  await sleep(2 * LAG_MS);
  return story;
}

/** What a failure prints: the script, and how each request ended, in milliseconds from the first. */
function tell({ sent }: Story, script): string {
  const zero = Math.min(...sent.map(({ startedAt }) => startedAt));
  const editsIn = (wanted = {}) =>
    Object.entries(wanted)
      .filter(([key, value]) => value !== FIRST[key])
      .join(' ');
  const requests = sent.map(
    (it) =>
      `${Math.round(it.startedAt - zero)}..${Math.round(it.endedAt - zero)} ${it.kind} ${editsIn(it.wanted)}${it.replicas ?? ''}: ${it.type} ${it.message ?? ''}`,
  );
  return [JSON.stringify(script.map(({ wanted, ...step }) => step)), ...requests].join('\n');
}

async function checkScript({ rig }: Lane, script): Promise<string[]> {
  const client = await clientOf(rig);
  try {
    const story = await play(rig, client, script);
    const broken = [];
    for (const rule of RULES)
      await Promise.resolve()
        .then(() => rule(story))
        .catch(({ message }) => broken.push(`${rule.name}: ${message}`));
    await client.deleteCluster({ cluster: story.cluster });
    assert.deepEqual(await rig.holdings(), [], 'something has outlived deleteCluster');
    return broken.length > 0 ? [...broken, tell(story, script)] : [];
  } finally {
    await client.close();
  }
}

const numRuns = Number(process.env.FAULTS_SCRIPTS) || (sampleSize ? 6 : 80);

for (const [index, script] of fc.sample(scripts, { seed, numRuns, unbiased: true }).entries()) {
  test
    .runIf(isChosen('change-interleavings'))
    .concurrent(
      `applies, scales, prunes, cancels and lost instances in any order agree with the model (seed ${seed}, script ${index})`,
      async () => {
        const broken = await lanes.use((lane) => checkScript(lane, script));
        assert.ok(broken.length === 0, broken.join('\n'));
      },
    );
}
