import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, expect, inject, test } from 'vitest';
import { launchesOf } from '../support/outcomes.js';
import { request } from '../support/requests.js';
import { checkNoTwins, endingOf } from './checker.js';
import { Lanes } from './lanes.js';
import { isChosen, sampleSize, seed } from './sampling.js';

const lanes = new Lanes(inject('servers'));
afterAll(() => lanes.close());

const NAMES = ['a', 'b', 'c'];

const command = fc.record({
  workflow: fc.constantFrom('createMachine', 'createMachine', 'deleteMachine', 'completeBootstrap'),
  name: fc.constantFrom(...NAMES),
  pauseMs: fc.constantFrom(0, 30, 150, 600),
  cancelAfterMs: fc.constantFrom(undefined, undefined, undefined, 0, 200, 700),
});

/** The commands of a round overlap. Between rounds, all is at rest. */
const rounds = fc.array(fc.array(command, { minLength: 2, maxLength: 7 }), { minLength: 2, maxLength: 3 });

async function play(rig, cluster, commands) {
  const running = [];
  for (const each of commands) {
    const { workflow, name, pauseMs, cancelAfterMs } = each;
    await sleep(pauseMs);
    const input =
      workflow === 'createMachine' ? request(cluster, { name, store: 'secrets-manager' }) : { cluster, name };
    const operation = await rig.millwright.start(workflow, input);
    const cancel = cancelAfterMs === undefined ? undefined : sleep(cancelAfterMs).then(operation.cancel);
    running.push(Promise.all([endingOf(operation), cancel]).then(([ending]) => ({ ...each, ...ending })));
  }
  return Promise.all(running);
}

/** The model of one name: which states a round may leave it in, and how each of its commands may end. */
function checkRound(before, played, after) {
  const of = (workflow) => played.filter((each) => each.workflow === workflow);
  const [creates, deletes, completes] = ['createMachine', 'deleteMachine', 'completeBootstrap'].map(of);
  const succeeded = ({ type }) => type === 'success';
  for (const each of played) {
    const mayAbort = each.workflow === 'createMachine' && deletes.length > 0;
    const endings = [
      'success',
      ...(each.cancelAfterMs === undefined ? [] : ['Canceled']),
      ...(mayAbort ? ['Aborted'] : []),
    ];
    expect(endings, each.message).toContain(each.type);
  }

  const lastDelete = played.lastIndexOf(deletes.findLast(succeeded));
  const madeSince = creates.filter((each) => succeeded(each) && played.indexOf(each) > lastDelete);
  const returned = madeSince.map(({ value }) => value.instanceId);
  const survivors = [...(lastDelete < 0 && before.instanceId ? [before.instanceId] : []), ...returned];
  if (deletes.length === 0) expect([...new Set(survivors)]).toEqual(after.instanceId ? [after.instanceId] : []);
  else expect([undefined, ...survivors]).toContain(after.instanceId);

  if (!after.instanceId) expect(after.secrets).toBe(0);
  else if (after.instanceId === before.instanceId && completes.some(succeeded)) expect(after.secrets).toBe(0);
  else if (completes.length === 0)
    expect(after.secrets).toBe(after.instanceId === before.instanceId ? before.secrets : 1);
}

async function stateOf(rig, cluster, name) {
  const live = launchesOf(rig, cluster).find(({ tags, terminatedAt }) => tags.Name === name && !terminatedAt);
  const secrets = (await rig.holdings()).filter(({ id }) => id.includes(`/${cluster.name}/${name}/`));
  return { instanceId: live?.instanceId, secrets: secrets.length };
}

async function checkScript(rig, script) {
  const cluster = rig.cluster();
  const states = () => Promise.all(NAMES.map((name) => stateOf(rig, cluster, name)));
  rig.proxy.configure({ lagMs: 500, pendingMs: 200, shuttingDownMs: 200 });
  await rig.markBaseline();

  for (const commands of script) {
    const before = await states();
    const played = await play(rig, cluster, commands);
    const after = await states();
    checkNoTwins(rig, cluster);
    for (const [index, name] of NAMES.entries()) {
      checkRound(
        before[index],
        played.filter((each) => each.name === name),
        after[index],
      );
    }
  }
  await rig.millwright.deleteCluster({ cluster });
  expect(await rig.holdings()).toEqual([]);
}

test.runIf(isChosen('interleavings'))(
  `creates, deletes, cancels and completions in any order agree with the model (seed ${seed})`,
  async () => {
    const property = fc.asyncProperty(rounds, (script) => lanes.use(({ rig }) => checkScript(rig, script)));
    // A race does not shrink reliably, so the first failing script is the one shown.
    await fc.assert(property, { seed, numRuns: sampleSize ? 4 : 40, endOnFailure: true, unbiased: true });
  },
  3_600_000,
);
