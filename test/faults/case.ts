import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeInstance } from '../support/account.js';
import { checkNothingUnnamed, checkNoTwins, type Ending, endingOf } from './checker.js';
import type { Lane } from './lanes.js';
import { aimAt, type Position, positionsIn } from './positions.js';
import { stepsOf } from './scenarios.js';

export interface Case {
  scenario: string;
  step: string;
  position: Position;
  fault: string;
}

/** Each fault, with the endings that the step may then have. What passes by itself must not fail anything. */
export const FAULTS = {
  500: ['success'],
  throttle: ['success'],
  hang: ['success'],
  'lose-reply': ['success'],
  denied: ['success', 'AccessDenied', 'CleanupIncomplete'],
  cancel: ['success', 'Canceled'],
  'competing delete': ['success', 'Aborted'],
  'kill -9': ['success'],
};

const DELAYS = { pendingMs: 200, shuttingDownMs: 200 };
const LAG_MS = 1000;

/** Keeps the call in flight while the other party's first steps land. */
const HOLD_MS = 400;

/** The calls of each step of a clean run. */
export async function record({ rig }: Lane, scenario: string): Promise<[step: string, Position[]][]> {
  const recording = [];
  for (const [step, input] of Object.entries(stepsOf(rig, scenario).steps)) {
    await rig.proxy.reset();
    rig.proxy.configure(DELAYS);
    await rig.millwright[step](input);
    recording.push([step, positionsIn(rig.proxy.calls)]);
  }
  return recording;
}

export async function runCase(lane: Lane, faulty: Case): Promise<void> {
  const { rig } = lane;
  const { cluster, steps } = stepsOf(rig, faulty.scenario);
  await rig.proxy.reset();
  const checkBystanders = await lane.standBeside(cluster.name, 'm0');
  await rig.markBaseline();
  rig.proxy.configure({ ...DELAYS, lagMs: LAG_MS });

  const runCleanly = async (step: string) => {
    const ending = await endingOf(await rig.millwright.start(step, steps[step]));
    assert.equal(ending.type, 'success', `${step}, with no fault: ${ending.message}`);
    return ending;
  };
  for (const step of Object.keys(steps)) {
    const isFaulty = step === faulty.step;
    const ending = await (isFaulty ? runWithFault(lane, steps, faulty) : runCleanly(step));
    checkNoTwins(rig, cluster);
    await checkClaims(lane, step, ending, isFaulty && faulty.fault === 'competing delete');
    const leftSomething = ending.report?.resources.some(({ outcome }) => outcome === 'left-behind');
    if (step !== 'createMachine' && (ending.type !== 'success' || leftSomething)) await runCleanly(step);
  }

  checkNoTwins(rig, cluster);
  assert.deepEqual(await rig.holdings(), [], 'once the fault is over, the last delete leaves nothing');
  await checkBystanders();
}

/** What a step says of itself has to be so in AWS at the moment that it ends. */
async function checkClaims({ rig }: Lane, step: string, ending: Ending, hadRival: boolean): Promise<void> {
  if (step === 'createMachine' && ending.type === 'success' && !hadRival) {
    assert.equal((await describeInstance(rig.aws, ending.value.instanceId)).State.Name, 'running');
  } else if (step === 'createMachine' || ending.report) {
    await checkNothingUnnamed(rig, ending, { withBucket: step === 'deleteBootstrapBucket' });
  }
}

async function runWithFault({ rig }: Lane, steps, { step, position, fault }: Case): Promise<Ending> {
  const { millwright, proxy } = rig;
  const rivalStep = step === 'createMachine' ? 'deleteMachine' : step;
  let rival, nextWorker;
  const hooks = {
    cancel: { before: async () => (await operation).cancel().then(() => sleep(HOLD_MS)) },
    'competing delete': {
      before: () => (rival = millwright.start(rivalStep, steps[rivalStep])).then(() => sleep(HOLD_MS)),
    },
    'kill -9': { after: () => (nextWorker = rig.replaceWorker()) },
  };

  const firstCall = proxy.calls.length;
  const injected = proxy.inject({
    ...aimAt(position, () => proxy.calls.slice(firstCall)),
    fault: hooks[fault] ?? fault,
  });
  const operation = millwright.start(step, steps[step]);
  const ending = await endingOf(await operation);
  injected.remove();
  await nextWorker;

  assert.equal(injected.hits, 1, 'the run never made the recorded call');
  assert.ok(FAULTS[fault].includes(ending.type), `${step} ended as ${ending.type}: ${ending.message}`);
  if (rival) assert.equal((await endingOf(await rival)).type, 'success');
  return ending;
}
