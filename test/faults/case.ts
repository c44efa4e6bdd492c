import assert from 'node:assert/strict';
import { describeInstance } from '../support/account.js';
import { checkNothingUnnamed, checkNoTwins, type Ending } from './checker.js';
import type { Lane } from './lanes.js';
import { stepsOf } from './scenarios.js';
import { type Case, casesAt, FAULTS, sendCleanly, strike } from './strike.js';

const DELAYS = { pendingMs: 200, shuttingDownMs: 200 };
const LAG_MS = 1000;

/** Each fault at each call of a clean run. */
export async function casesOf({ rig }: Lane, scenario: string): Promise<Case[]> {
  const cases = [];
  for (const [step, input] of Object.entries(stepsOf(rig, scenario).steps)) {
    await rig.proxy.reset();
    rig.proxy.configure(DELAYS);
    await rig.millwright[step](input);
    cases.push(...casesAt(rig.proxy.calls, Object.keys(FAULTS), { scenario, step }));
  }
  return cases;
}

export async function runCase(lane: Lane, faulty: Case): Promise<void> {
  const { rig } = lane;
  const { cluster, steps } = stepsOf(rig, faulty.scenario);
  await rig.proxy.reset();
  const checkBystanders = await lane.standBeside(cluster.name, 'm0');
  await rig.markBaseline();
  rig.proxy.configure({ ...DELAYS, lagMs: LAG_MS });

  const runCleanly = (step: string) => sendCleanly(rig, [step, steps[step]]);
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

async function runWithFault({ rig }: Lane, steps, faulty: Case): Promise<Ending> {
  const { step, fault } = faulty;
  const rivalStep = step === 'createMachine' ? 'deleteMachine' : step;
  const rival = fault === 'competing delete' ? [rivalStep, steps[rivalStep]] : undefined;
  const { ending, rivalEnding } = await strike(rig, [step, steps[step]], faulty, rival);
  assert.ok(FAULTS[fault].includes(ending.type), `${step} ended as ${ending.type}: ${ending.message}`);
  if (rival) assert.equal(rivalEnding.type, 'success', rivalEnding.message);
  return ending;
}
